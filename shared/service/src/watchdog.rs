//! The queue message that follows a turn until it ends, and acts when nobody holds it.
//!
//! It never runs a turn, so it is not held up by those that are running.

use std::time::Duration;

use myelin_domain::{id::TurnKey, resource::QueueMessage, session::Phase};
use myelin_store::{Commit, queue::MAX_DELAY};

use crate::{
    Result, Service,
    claim::{held_for, reason_to_end},
};

/// For this many leases, a turn that is still queued may have lost its message. After that it is
/// more likely behind a backlog, which more messages would only lengthen; the sweeper still looks.
const LEASES_OF_RESENDING: u32 = 3;

impl Service {
    pub async fn watch_turn(&self, watched: TurnKey) -> Result<()> {
        let key = watched.session;
        // Repeated only if somebody else changed the session.
        loop {
            let Some(state) = self.store.state(key).await? else {
                return Ok(());
            };
            let Some(turn) = state.turn.as_ref().filter(|turn| turn.id == watched.turn) else {
                return Ok(());
            };
            let config = self.config().await?;
            let lease = config.limits.lease();
            let now = self.now();
            let held_for = held_for(&state, turn, now);
            let mut messages = Vec::new();
            if held_for.is_none() {
                if let Some(outcome) = reason_to_end(&state, turn, &config) {
                    match self.end_unheld(key, &state, outcome).await {
                        Ok(Commit::Done) => return Ok(()),
                        Ok(Commit::Raced | Commit::SlotTaken | Commit::Erased) => continue,
                        Err(error) => {
                            tracing::warn!(%error, "a turn was not ended, and will be looked at again")
                        }
                    }
                } else if turn.phase == Phase::Executing {
                    // Whichever queue has a free worker first takes it over.
                    messages.push((QueueMessage::Takeover(watched), Duration::ZERO));
                    messages.push((QueueMessage::Turn(watched), Duration::ZERO));
                } else if now.since(turn.queued_at) < lease * LEASES_OF_RESENDING {
                    messages.push((QueueMessage::Turn(watched), Duration::ZERO));
                }
            }
            let delay = held_for.unwrap_or(lease) + Duration::from_millis(20);
            if delay <= MAX_DELAY {
                messages.push((QueueMessage::Watchdog(watched), delay));
            }
            self.enqueue(&messages).await;
            return Ok(());
        }
    }
}
