//! Why the loop stops early, and what can stop it from outside.

use myelin_domain::{
    log::Record,
    turn::{Failure, PendingCall, StopReason},
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Why the loop stops before the model has finished.
#[derive(Debug)]
pub enum Halt {
    Cancelled,
    /// The turn goes on in another invocation.
    HandOff,
    /// A client may answer a call as soon as it sees it, so the records of each `reply` that made such calls
    /// are not staged: they must be stored together with the wait.
    Waiting {
        reply: Vec<Record>,
        calls: Vec<PendingCall>,
    },
    Limit(StopReason),
    Failed(Failure),
    /// This worker can write no more: it lost its lease, or the store.
    Lost,
}

impl Halt {
    /// How a step halts when two of its calls have.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Waiting { reply, mut calls }, Self::Waiting { calls: more, .. }) => {
                calls.extend(more);
                Self::Waiting { reply, calls }
            }
            (one, other) if one.gravity() >= other.gravity() => one,
            (_, other) => other,
        }
    }

    /// A wait outranks a hand-off, since whoever resumes the turn takes up both.
    fn gravity(&self) -> u8 {
        match self {
            Self::HandOff => 0,
            Self::Waiting { .. } => 1,
            Self::Limit(_) => 2,
            Self::Failed(_) => 3,
            Self::Cancelled => 4,
            Self::Lost => 5,
        }
    }
}

/// What can stop a step from outside.
#[derive(Clone, Default)]
pub struct Interrupt {
    pub cancel: CancellationToken,
    pub shutdown: CancellationToken,
    /// The last moment at which there is still time to hand the turn on.
    pub deadline: Option<Instant>,
}

impl Interrupt {
    /// Runs `work` unless interrupted first. Never wrap a write to the log in this: it
    /// must not be dropped half done.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let deadline = async {
            match self.deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Halt::Cancelled),
            () = self.shutdown.cancelled() => Err(Halt::HandOff),
            () = deadline => Err(Halt::HandOff),
            done = work => Ok(done),
        }
    }

    pub async fn check(&self) -> Result<(), Halt> {
        self.or(async {}).await
    }
}
