//! JSON logs, and metrics in CloudWatch's embedded format. Neither ever holds a secret or a user's text.

use std::{sync::LazyLock, time::SystemTime};

use myelin_domain::{
    id::TurnId,
    turn::{Outcome, Usage},
};
use serde_json::json;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// Logs to standard error at the level in `MYELIN_LOG`. Libraries stay silent: theirs can quote requests.
pub fn init_logs() {
    let level = std::env::var("MYELIN_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    let format = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_target(false);
    let filter = Targets::new().with_target("myelin", level);
    tracing_subscriber::registry()
        .with(format.with_writer(std::io::stderr))
        .with(filter)
        .init();
}

/// Only a deployed stack has metrics.
static STACK: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("MYELIN_STACK").ok());

/// A name that ends in `Ms` is in milliseconds; any other is a count.
pub fn metrics(values: &[(&str, u64)]) {
    let Some(stack) = &*STACK else { return };
    let unit = |name: &str| {
        if name.ends_with("Ms") {
            "Milliseconds"
        } else {
            "Count"
        }
    };
    let declared: Vec<_> = values
        .iter()
        .map(|(name, _)| json!({"Name": name, "Unit": unit(name)}))
        .collect();
    let mut line = json!({
        "_aws": {
            "Timestamp": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            "CloudWatchMetrics": [{"Namespace": "Myelin", "Dimensions": [["Stack"]], "Metrics": declared}],
        },
        "Stack": stack,
    });
    for &(name, value) in values {
        line[name] = value.into();
    }
    println!("{line}");
}

pub(crate) fn turn_ended(turn: TurnId, outcome: &Outcome, usage: Usage) {
    let (metric, name, error_type) = match outcome {
        Outcome::Completed(_) => ("TurnsCompleted", "completed", None),
        Outcome::Cancelled => ("TurnsCancelled", "cancelled", None),
        Outcome::Failed(failure) => (
            "TurnsFailed",
            "failed",
            Some(tracing::field::debug(failure.kind)),
        ),
    };

    metrics(&[
        (metric, 1),
        ("InputTokens", usage.input_tokens),
        ("OutputTokens", usage.output_tokens),
    ]);
    tracing::info!(
        turn_id = %turn,
        outcome = name,
        error_type,
        gen_ai.usage.input_tokens = usage.input_tokens,
        gen_ai.usage.output_tokens = usage.output_tokens,
        "turn ended"
    );
}
