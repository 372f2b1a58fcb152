//! Keeping the lease, and watching the state for a cancel request and for readers.

use std::time::Duration;

use myelin_agent::Interrupt;
use myelin_service::Channel;
use tokio::time::Instant;

use crate::journal::Journal;

/// With the stream's slowest poll, this keeps a cancel under half a second.
const CANCEL_POLL: Duration = Duration::from_millis(200);

/// Returns only when the lease is lost. A failed call is no proof of that: the log's fence is what keeps it safe.
pub(crate) async fn keep(
    journal: &Journal,
    lease: Duration,
    interrupt: &Interrupt,
    channel: Option<&Channel>,
) {
    let service = &journal.service;
    let key = journal.key;
    let mut beat_at = Instant::now() + lease / 3;
    loop {
        match channel {
            Some(channel) => drop(tokio::time::timeout_at(beat_at, channel.nudge.notified()).await),
            None => tokio::time::sleep_until(beat_at.min(Instant::now() + CANCEL_POLL)).await,
        }
        let is_beat = Instant::now() >= beat_at;
        let state = if is_beat {
            service
                .store
                .heartbeat(key, journal.epoch, service.now() + lease)
                .await
        } else {
            service.store.state(key).await
        };
        if is_beat {
            beat_at = Instant::now() + if state.is_ok() { lease / 3 } else { lease / 10 };
        }
        match state {
            Ok(Some(state)) if state.epoch == journal.epoch => {
                journal.watched_until(state.watched_until);
                if state.cancel_requested {
                    interrupt.cancel.cancel();
                }
            }
            Ok(_) => return,
            Err(error) => tracing::warn!(%error, "the lease could not be checked"),
        }
    }
}
