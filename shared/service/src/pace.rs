//! How long a reader that polls should pause between reads.

use std::time::Duration;

use myelin_domain::{log::Entry, time::Time};
use tokio::time::Instant;

/// Bounds how late a reader sees an entry after a silence, a cancel's among them.
const SLOWEST: Duration = Duration::from_millis(160);
const FASTEST: Duration = Duration::from_millis(2);
const WRITE_TAKES: Duration = Duration::from_millis(12);

pub(crate) struct Pace {
    delta_interval: Duration,
    /// When something last happened that is likely to be followed soon: a step, or a first delta.
    last_activity: Instant,
    last_delta_at: Option<Time>,
}

impl Pace {
    pub fn new(delta_interval: Duration) -> Self {
        Self {
            delta_interval,
            last_activity: Instant::now(),
            last_delta_at: None,
        }
    }

    pub fn note(&mut self, entry: &Entry) {
        if entry.is_permanent() || self.last_delta_at.is_none() {
            self.last_activity = Instant::now();
        }
        self.last_delta_at = (!entry.is_permanent()).then_some(entry.at);
    }

    /// Short just after something happened, then in step with the writer's deltas, then longer the
    /// longer it is silent.
    pub fn pause(&self, now: Time) -> Duration {
        let eager = (self.last_activity.elapsed() / 4).clamp(FASTEST, SLOWEST);
        let Some(last) = self.last_delta_at else {
            return eager;
        };
        let due = last + self.delta_interval + WRITE_TAKES;
        eager.min(if now < due {
            due.since(now)
        } else {
            (now.since(due) / 2).max(WRITE_TAKES)
        })
    }
}
