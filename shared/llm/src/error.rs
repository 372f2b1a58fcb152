//! What went wrong with a model call, named for what the caller does next.

use std::time::Duration;

use myelin_domain::{
    text::clip,
    turn::{Failure, FailureKind},
};
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Error {
    /// Make the prompt shorter.
    Overflow,
    /// Try again, after this long if the provider said so. The failure is what to report if it never works.
    Retry(Failure, Option<Duration>),
    /// End the turn.
    Fatal(Failure),
}

const OVERFLOW: [&str; 9] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "too many tokens",
];
const OUT_OF_CREDIT: [&str; 3] = [
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
];

impl Error {
    pub(crate) fn broken(what: impl std::fmt::Display) -> Self {
        Self::Retry(
            Failure::new(
                FailureKind::ModelError,
                format!("The model's provider {what}."),
            ),
            None,
        )
    }

    pub(crate) fn from_status(status: u16, body: &str, retry_after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let said = [&json["error"]["message"], &json["error"], &json["message"]]
            .into_iter()
            .find_map(Value::as_str);
        let said = clip(said.unwrap_or(body).trim(), 1000);
        let lower = body.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let failure = |kind, message| Failure {
            kind,
            message,
            provider_status: Some(status),
        };
        let quoted = |kind| {
            failure(
                kind,
                format!("The model's provider answered {status}: {said}"),
            )
        };
        match status {
            // The provider's own words can quote the key.
            401 | 403 => Self::Fatal(failure(
                FailureKind::ModelAuth,
                format!(
                    "The model's provider answered {status}: the operator must check its API key and its access."
                ),
            )),
            _ if status == 402 || mentions(&OUT_OF_CREDIT) => {
                Self::Fatal(quoted(FailureKind::ModelQuota))
            }
            429 => Self::Retry(quoted(FailureKind::ModelQuota), retry_after),
            _ if status == 413 || mentions(&OVERFLOW) => Self::Overflow,
            408 | 409 | 500.. => Self::Retry(quoted(FailureKind::ModelError), retry_after),
            _ => Self::Fatal(quoted(FailureKind::ModelRejected)),
        }
    }

    /// An error that arrived inside a 200 stream.
    pub(crate) fn from_event(error: &Value) -> Self {
        let status = match error["type"].as_str() {
            Some("invalid_request_error") => 400,
            Some("authentication_error" | "permission_error") => 401,
            Some("rate_limit_error") => 429,
            _ => error["code"]
                .as_u64()
                .filter(|code| (400..600).contains(code))
                .unwrap_or(500) as u16,
        };
        Self::from_status(
            status,
            &serde_json::json!({ "error": error }).to_string(),
            None,
        )
    }
}
