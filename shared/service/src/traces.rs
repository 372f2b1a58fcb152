//! Trying again to export a turn's trace.

use std::time::Duration;

use myelin_domain::{id::TurnKey, resource::QueueMessage};

use crate::{Service, telemetry::metrics};

const RETRIES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];

impl Service {
    /// `failures` are those before this one.
    pub async fn trace_failed(&self, turn: TurnKey, failures: usize, error: &str) {
        let Some(&wait) = RETRIES.get(failures) else {
            tracing::warn!(turn_id = %turn.turn, error, "a turn's trace was not exported");
            return metrics(&[("TraceFailures", 1)]);
        };
        let failures = failures + 1;
        self.enqueue(&[(QueueMessage::Trace { turn, failures }, wait)])
            .await;
    }
}
