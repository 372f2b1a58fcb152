//! Deciding what a queue message means, and taking a turn's lease.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Either, ready, select},
};
use myelin_domain::{
    config::Config,
    fold::Fold,
    id::{SessionKey, TurnId},
    log::{Body, Head, Record},
    resource::QueueMessage,
    session::{OpenTurn, Phase, State},
    settings::Settings,
    time::Time,
    turn::{Failure, FailureKind, Outcome, RetryReason},
};
use myelin_store::{Commit, Session, queue::MAX_DELAY};

use crate::{Lease, Result, Service, settle::wait_expired, telemetry::metrics};

/// A turn that this worker now holds.
pub struct Claim {
    pub lease: Lease,
    pub config: Arc<Config>,
    /// Begun with the claim. It may take longer than a lease, so await it while renewing that.
    pub context: BoxFuture<'static, Result<TurnContext>>,
}

pub struct TurnContext {
    pub settings: Settings,
    pub fold: Fold,
    /// How much log was read after the snapshot.
    pub log_bytes: usize,
}

/// How much longer somebody else has the turn: a live worker, or the client that it waits for.
fn held_for(state: &State, turn: &OpenTurn, now: Time) -> Option<Duration> {
    let until = match turn.phase {
        Phase::Queued => return None,
        Phase::Executing => state.lease_until,
        Phase::Waiting { until, .. } => until,
    };
    (until > now).then(|| until.since(now))
}

/// Why a turn that nobody holds should be ended rather than taken up.
fn reason_to_end(state: &State, turn: &OpenTurn, config: &Config) -> Option<Outcome> {
    let failed = |kind, message: String| Some(Outcome::Failed(Failure::new(kind, message)));
    let limits = &config.limits;
    if matches!(turn.phase, Phase::Waiting { .. }) {
        Some(wait_expired())
    } else if state.cancel_requested {
        Some(Outcome::Cancelled)
    } else if turn.phase == Phase::Executing && turn.lost_workers + 1 >= limits.worker_attempts {
        failed(
            FailureKind::WorkerLost,
            format!(
                "{} workers were lost during this turn. Send a new message to go on.",
                limits.worker_attempts
            ),
        )
    } else if turn.handoffs > limits.max_handoffs {
        failed(
            FailureKind::TurnTooLong,
            format!(
                "The turn outlasted {} invocations. Send a new message to go on.",
                turn.handoffs
            ),
        )
    } else {
        None
    }
}

impl Service {
    /// Sends the watchdog again for as long as its turn is open. True if nobody holds the turn.
    ///
    /// Call it before any claim, so that the claiming worker's own death is watched for too.
    pub async fn watch_turn(&self, key: SessionKey, id: TurnId) -> Result<bool> {
        let state = self.state(key).await?;
        let Some(turn) = state.turn.as_ref().filter(|turn| turn.id == id) else {
            return Ok(false);
        };
        let lease = self.config().await?.limits.lease();
        let held_for = held_for(&state, turn, self.now());
        let delay = held_for.unwrap_or(lease) + Duration::from_millis(20);
        if delay <= MAX_DELAY {
            self.enqueue(&[(QueueMessage::watchdog(key, id), delay)])
                .await;
        }
        Ok(held_for.is_none())
    }

    /// Claims the turn, unless it is over, is held, or has to be ended instead.
    pub async fn claim_turn(
        self: &Arc<Self>,
        key: SessionKey,
        id: TurnId,
    ) -> Result<Option<Claim>> {
        // Each pass reads the session afresh, and is repeated only if somebody else changed it.
        loop {
            let session = self.session(key).await?;
            let state = &session.state;
            let Some(turn) = state.turn.as_ref().filter(|turn| turn.id == id) else {
                return Ok(None);
            };
            let config = self.config_with(&state.model_id).await?;
            if held_for(state, turn, self.now()).is_some() || self.stopping.is_cancelled() {
                return Ok(None);
            }
            if let Some(outcome) = reason_to_end(state, turn, &config) {
                if self.end_unheld(key, state, outcome).await? == Commit::Done {
                    return Ok(None);
                }
            } else if let Some(claim) = self.try_claim(&session, turn, config).await? {
                return Ok(Some(claim));
            }
        }
    }

    /// The lease and an entry of the new epoch commit together. That entry takes the place of the
    /// old worker's next append, so from here on the old worker can write nothing.
    async fn try_claim(
        self: &Arc<Self>,
        session: &Session,
        turn: &OpenTurn,
        config: Arc<Config>,
    ) -> Result<Option<Claim>> {
        let key = session.key;
        let before = &session.state;
        let is_takeover = turn.phase == Phase::Executing;
        let head = if is_takeover {
            self.store.head(key, before).await?
        } else {
            Head::after_permanent(before.tail)
        };
        let lost_workers = turn.lost_workers + u32::from(is_takeover);
        let body = match (is_takeover, turn.started) {
            (true, _) => Body::Retrying {
                reason: RetryReason::WorkerLost,
                attempt: lost_workers + 1,
            },
            (false, true) => Body::Resumed,
            (false, false) => Body::Started,
        };
        let now = self.now();
        let after = State {
            epoch: before.epoch + 1,
            tail: head.seq,
            lease_until: now + config.limits.lease(),
            turn: Some(OpenTurn {
                phase: Phase::Executing,
                started: true,
                lost_workers,
                ..turn.clone()
            }),
            ..before.next()
        };
        let entry = head.entry(after.epoch, turn.id, now, vec![Record::new(body)]);
        let change = self
            .store
            .change(key, before, &after)
            .append(&entry)
            .unless_cancel_requested()
            .unless_lease_renewed();

        // The log is read while the claim is written. If the claim commits, nothing was appended
        // meanwhile, so what was read is complete.
        let loading = self
            .clone()
            .load_context(session.clone(), head.prev)
            .boxed();
        let (commit, context) = match select(pin!(change.commit()), loading).await {
            Either::Left(committed_first) => committed_first,
            Either::Right((context, commit)) => (commit.await, ready(context).boxed()),
        };
        if commit? != Commit::Done {
            return Ok(None);
        }
        if is_takeover {
            tracing::warn!(lost_workers, "took over a turn whose worker was lost");
            metrics(&[("Takeovers", 1)]);
        } else {
            metrics(&[("QueueWaitMs", now.since(turn.queued_at).as_millis() as u64)]);
        }
        let lease = Lease::new(self.clone(), key, after, &entry, config.limits.lease());
        self.signals.announce(key, entry);
        Ok(Some(Claim {
            lease,
            config,
            context,
        }))
    }

    async fn load_context(self: Arc<Self>, session: Session, last: u64) -> Result<TurnContext> {
        let fold = self.load_fold(session.key, &session.state, last);
        let (settings, (fold, log_bytes)) = tokio::try_join!(self.settings(&session), fold)?;
        Ok(TurnContext {
            settings,
            fold,
            log_bytes,
        })
    }
}
