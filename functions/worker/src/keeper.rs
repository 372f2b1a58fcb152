//! Keeping the lease, and watching the state for a request to stop, for pending messages and for readers.

use std::time::Duration;

use myelin_agent::Interrupt;
use myelin_service::Lease;
use tokio::time::{Instant, sleep_until};

use crate::deltas::Deltas;

/// With the stream's slowest poll, this keeps a cancel under half a second.
const CANCEL_POLL: Duration = Duration::from_millis(200);

/// Returns only when the lease is lost. A failed call is no proof of that, and needs no caution: the
/// log's fence stops a worker that has been replaced.
pub(crate) async fn keep(lease: &Lease, deltas: &Deltas<'_>, interrupt: &Interrupt) {
    let mut renew_at = Instant::now() + lease.duration / 3;
    loop {
        match lease.state_changed() {
            Some(changed) => tokio::select! {
                () = changed.notified() => {}
                () = sleep_until(renew_at) => {}
            },
            None => sleep_until(renew_at.min(Instant::now() + CANCEL_POLL)).await,
        }
        let state = if Instant::now() >= renew_at {
            let renewed = lease.renew().await;
            renew_at = Instant::now() + lease.duration / if renewed.is_ok() { 3 } else { 10 };
            renewed
        } else {
            lease.check().await
        };
        match state {
            Ok(Some(state)) => {
                deltas.watched_until(state.watched_until);
                if state.must_stop() {
                    interrupt.cancel.cancel();
                }
            }
            Ok(None) => return,
            Err(error) => tracing::warn!(%error, "the lease could not be checked"),
        }
    }
}
