//! What went wrong with a model call, named for what the caller does next.

use std::time::Duration;

use myelin_domain::{
    providers::Profile,
    text::{clip, quote},
    turn::{Failure, FailureKind},
};
use serde_json::{Value, json};

#[derive(Debug, PartialEq)]
pub enum Error {
    /// Make the prompt shorter.
    Overflow,
    /// Try again, after this long if the provider said so. The failure is what to report if it never works.
    Retry(Failure, Option<Duration>),
    /// End the turn.
    Fatal(Failure),
}

/// A denial's own words can quote a key or name an account, so tenants get these instead. Bedrock
/// gives all of them one status.
const DENIALS: [(&str, &str); 5] = [
    ("marketplace", "accept the model's terms in AWS Marketplace"),
    (
        "service control policy",
        "lift a service control policy that denies the call",
    ),
    (
        "is not authorized to perform",
        "allow the worker's role to call this model",
    ),
    ("signature", "check the region that requests are signed for"),
    ("security token", "check the AWS credentials"),
];

/// The message in an error's body, however the provider has wrapped it.
fn words_in(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    let places = [
        &json["error"]["message"],
        &json["error"],
        &json["message"],
        &json["detail"],
    ];
    let said = places
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(body)
        .trim();
    match json["error"]["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{said}: {}", words_in(upstream)),
        None => said.to_owned(),
    }
}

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

    pub(crate) fn silent(stall: Duration) -> Self {
        Self::broken(format!("sent nothing for {} s", stall.as_secs()))
    }

    /// A finish reason that is not known to mean a whole reply.
    pub(crate) fn unfinished(reason: &str) -> Self {
        Self::broken(format!(
            "gave up on its reply, with the reason {}",
            quote(&clip(reason, 200))
        ))
    }

    /// An event that is not in the format's shape. Gemini sends errors so.
    pub(crate) fn unreadable(profile: &Profile, data: &str) -> Self {
        Self::in_body(profile, data)
            .unwrap_or_else(|| Self::broken("sent an event that cannot be read"))
    }

    /// The error that a JSON document holds, though it came with a 200.
    pub(crate) fn in_body(profile: &Profile, body: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(body).ok()?;
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").filter(|error| !error.is_null());
        let error = error.or(json["message"].is_string().then_some(json))?;
        Some(Self::from_event(profile, error))
    }

    pub(crate) fn from_status(
        profile: &Profile,
        status: u16,
        body: &str,
        retry_after: Option<Duration>,
    ) -> Self {
        let lower = body.to_lowercase();
        let mentions = |phrases: &[String]| {
            phrases
                .iter()
                .any(|phrase| lower.contains(&phrase.to_lowercase()))
        };
        let failure = |kind, words: &str| Failure {
            kind,
            message: format!("The model's provider answered {status}: {words}"),
            provider_status: Some(status),
        };
        let quoted = |kind| failure(kind, &clip(&words_in(body), 1000));
        match status {
            403 if mentions(&profile.moderation_words) => {
                Self::Fatal(quoted(FailureKind::ModelRejected))
            }
            _ if status != 401 && mentions(&profile.credit_words) => {
                Self::Fatal(quoted(FailureKind::ModelQuota))
            }
            _ if matches!(status, 401 | 403) || (status == 400 && mentions(&profile.key_words)) => {
                let cause = DENIALS.iter().find(|(phrase, _)| lower.contains(phrase));
                let remedy = cause.map_or("check its API key and its access", |(_, remedy)| remedy);
                Self::Fatal(failure(
                    FailureKind::ModelAuth,
                    &format!("the operator must {remedy}."),
                ))
            }
            402 => Self::Fatal(quoted(FailureKind::ModelQuota)),
            429 => Self::Retry(quoted(FailureKind::ModelQuota), retry_after),
            _ if mentions(&profile.retry_words) => {
                Self::Retry(quoted(FailureKind::ModelError), retry_after)
            }
            _ if status == 413 || mentions(&profile.overflow_words) => Self::Overflow,
            408 | 409 | 500.. => Self::Retry(quoted(FailureKind::ModelError), retry_after),
            _ => Self::Fatal(quoted(FailureKind::ModelRejected)),
        }
    }

    /// An error that arrived inside a 200. Its code is more exact than its type.
    pub(crate) fn from_event(profile: &Profile, error: &Value) -> Self {
        let status_of = |name: &Value| match name.as_str() {
            Some("authentication_error" | "permission_error" | "invalid_api_key") => Some(401),
            Some("rate_limit_error" | "rate_limit_exceeded") => Some(429),
            Some("server_error") => Some(500),
            Some(name) => ["invalid_", "image", "policy"]
                .iter()
                .any(|part| name.contains(part))
                .then_some(400),
            None => name
                .as_u64()
                .filter(|code| (400..600).contains(code))
                .map(|code| code as u16),
        };
        let status = status_of(&error["code"])
            .or(status_of(&error["type"]))
            .unwrap_or(500);
        Self::from_status(profile, status, &json!({"error": error}).to_string(), None)
    }
}

#[cfg(test)]
mod tests {
    use myelin_domain::model::Model;

    use super::*;

    #[test]
    fn a_cause_is_found_however_it_is_wrapped() {
        use FailureKind::{ModelAuth, ModelQuota, ModelRejected};
        let upstream = json!({"error": {"message": "Bad schema."}}).to_string();
        let cases = [
            (
                400,
                json!([{"error": {"message": "API key not valid: AIza1"}}]),
                ModelAuth,
                "its access.",
            ),
            (
                400,
                json!([{"error": {"message": "Unknown name."}}]),
                ModelRejected,
                "400: Unknown name.",
            ),
            (
                400,
                json!({"error": {"message": "Failed", "metadata": {"raw": upstream}}}),
                ModelRejected,
                "Failed: Bad schema.",
            ),
            (
                403,
                json!({"error": {"message": "Flagged by moderation."}}),
                ModelRejected,
                "moderation.",
            ),
            (
                403,
                json!({"error": "You have used all available credits."}),
                ModelQuota,
                "credits.",
            ),
            (
                403,
                json!({"message": "arn:aws:sts::1 is not authorized to perform x"}),
                ModelAuth,
                "call this model.",
            ),
        ];
        for (status, body, kind, ending) in cases {
            let error =
                Error::from_status(&Model::scripted().profile, status, &body.to_string(), None);
            assert!(
                matches!(&error, Error::Fatal(failure) if failure.kind == kind && failure.message.ends_with(ending)),
                "{error:?}"
            );
        }
    }
}
