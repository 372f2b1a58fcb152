//! Deciding what a queue message means, and taking a turn's lease.

use std::time::Duration;

use myelin_domain::{
    config::Config,
    id::{SessionKey, TurnId},
    log::{Body, Entry, Head, Record},
    session::{OpenTurn, Phase, Setup, State},
    turn::{Failure, FailureKind, Outcome, RetryReason},
};
use myelin_service::{Result, telemetry::metrics, turn_message};
use myelin_store::{Commit, Session, queue::MAX_DELAY};
use tokio::time::Instant;

use crate::Worker;

/// A turn that this worker now holds.
pub(crate) struct Claimed {
    pub key: SessionKey,
    pub turn: TurnId,
    pub state: State,
    pub setup: Setup,
    /// From the start of the prompt's context to the claim's own entry.
    pub entries: Vec<Entry>,
}

/// Why a turn that nobody holds should be ended rather than taken up.
fn reason_to_end(state: &State, turn: &OpenTurn, config: &Config) -> Option<Outcome> {
    let failed = |kind, message: String| Some(Outcome::Failed(Failure::new(kind, message)));
    let limits = &config.limits;
    if state.cancel_requested {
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

impl Worker {
    pub(crate) async fn take_up_turn(
        &self,
        key: SessionKey,
        id: TurnId,
        watchdog: bool,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let service = &self.service;
        let mut to_rearm = watchdog;
        loop {
            // A watchdog nearly always finds nothing to do, and the state alone tells it so.
            let session = if to_rearm {
                None
            } else {
                Some(service.session(key).await?)
            };
            let state = match &session {
                Some(session) => session.state.clone(),
                None => service.state(key).await?,
            };
            let Some(turn) = state.turn.as_ref().filter(|turn| turn.id == id) else {
                return Ok(());
            };
            let config = service.config_with(&state.model_id).await?;
            let now = service.now();
            let look_again_in = match turn.phase {
                Phase::Waiting { until, .. } if until > now => Some(until.since(now)),
                Phase::Executing if state.lease_until > now => Some(state.lease_until.since(now)),
                _ => None,
            };
            if std::mem::take(&mut to_rearm) {
                // Before any claim, so that this worker's own death is watched for too.
                let delay =
                    look_again_in.unwrap_or(config.limits.lease()) + Duration::from_millis(20);
                if delay <= MAX_DELAY {
                    service
                        .enqueue(&[(turn_message(key, id, true), delay)])
                        .await;
                }
            }
            if look_again_in.is_some() || service.stopping.is_cancelled() {
                return Ok(());
            }
            let commit = if matches!(turn.phase, Phase::Waiting { .. }) {
                service.expire_wait(key, &state).await?
            } else if let Some(outcome) = reason_to_end(&state, turn, &config) {
                service.end_unheld(key, &state, outcome).await?
            } else if let Some(session) = &session
                && let Some(claimed) = self.claim(session, turn, &config).await?
            {
                self.run(claimed, &config, deadline).await;
                Commit::Done
            } else {
                Commit::Raced
            };
            if commit == Commit::Done {
                return Ok(());
            }
        }
    }

    /// The lease and an entry of the new epoch commit together. That entry takes the place of the old worker's next
    /// append, so from here on the old worker can write nothing.
    async fn claim(
        &self,
        session: &Session,
        turn: &OpenTurn,
        config: &Config,
    ) -> Result<Option<Claimed>> {
        let service = &self.service;
        let key = session.key;
        let before = &session.state;
        let is_takeover = turn.phase == Phase::Executing;
        let head = if is_takeover {
            service.store.head(key, before).await?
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
        let now = service.now();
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
        let change = service
            .store
            .change(key, before, &after)
            .append(&entry)
            .unless_cancel_requested()
            .unless_lease_renewed();
        // If the claim commits, nothing lies between these entries and its own, so they can be read meanwhile.
        let history = service.load(key, before, before.context_from..=head.prev);
        let (commit, entries, setup) =
            tokio::join!(change.commit(), history, service.store.setup(session));
        if commit? != Commit::Done {
            return Ok(None);
        }
        service.announce(key, entry.clone());
        if is_takeover {
            tracing::warn!(lost_workers, "took over a turn whose worker was lost");
            metrics(&[("Takeovers", 1)]);
        } else {
            metrics(&[("QueueWaitMs", now.since(turn.queued_at).as_millis() as u64)]);
        }
        let mut entries = entries?;
        entries.push(entry);
        Ok(Some(Claimed {
            key,
            turn: turn.id,
            state: after,
            setup: setup?,
            entries,
        }))
    }
}
