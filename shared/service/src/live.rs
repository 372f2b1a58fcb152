//! Running a turn in the process that accepted it, so that its sender is shown text from memory.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use myelin_domain::{config::Config, id::TurnKey, logged::Logged, resource::QueueMessage};
use tokio::time::Instant;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::{Claim, Service, signals::Listener};

/// A turn that ends sooner moves its session up the listing only then, which saves a write.
const LISTED_AFTER: Duration = Duration::from_secs(1);

type RunClaim = dyn Fn(Claim, Option<Instant>) -> BoxFuture<'static, ()> + Send + Sync;

/// What a process that can run turns gives to its requests.
pub struct Runner {
    /// The worker's code. It also takes the time at which the process will be ended.
    pub run: Box<RunClaim>,
    /// What holds if the configuration has no `live_turns`.
    pub is_on_by_default: bool,
    /// The process must not stop or freeze while any of these is running.
    pub tasks: TaskTracker,
}

/// One request's offer to run the turn that it starts.
#[derive(Clone)]
pub struct Here {
    pub runner: Arc<Runner>,
    /// When its invocation will be ended from outside.
    pub deadline: Option<Instant>,
}

/// A turn that this request has set running. It goes on whatever becomes of the request.
pub struct Run {
    pub(crate) listener: Listener,
    /// Cancelled once the turn has ended, waits, or is no longer this process's.
    pub(crate) over: CancellationToken,
}

impl Service {
    pub(crate) fn may_run(&self, here: &Here, config: &Config) -> bool {
        config.live_turns.unwrap_or(here.runner.is_on_by_default) && !self.stopping.is_cancelled()
    }

    /// The queue messages go out meanwhile.
    pub(crate) fn run_here(
        self: &Arc<Self>,
        here: &Here,
        key: TurnKey,
        claim: Claim,
        messages: Vec<(QueueMessage, Duration)>,
    ) -> Run {
        let run = Run {
            listener: self.signals.listen(key.session),
            over: CancellationToken::new(),
        };
        let service = self.clone();
        let state = claim.lease.claimed_state.clone();
        let running = (here.runner.run)(claim, here.deadline);
        let over = run.over.clone().drop_guard();
        let is_over = run.over.clone();
        let task = async move {
            let running = async {
                running.await;
                drop(over);
            };
            let listing = async {
                if tokio::time::timeout(LISTED_AFTER, is_over.cancelled())
                    .await
                    .is_err()
                {
                    let touched = service.store.touch(key.session, &state).await;
                    touched.or_log("a session moves up the listing only when its turn ends");
                }
            };
            tokio::join!(biased; running, service.enqueue(&messages), listing);
        };
        here.runner.tasks.spawn(task.in_current_span());
        run
    }
}
