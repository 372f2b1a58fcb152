//! Errors as `/v1` puts them on the wire.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use myelin_domain::{limits::PENDING_MESSAGES, text::clip};
use myelin_service::{Error, StoreError};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

pub type Result<T> = std::result::Result<T, ApiError>;

pub enum ApiError {
    Service(Error),
    NoRoute,
    WrongMethod,
}

impl<E: Into<Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self::Service(error.into())
    }
}

#[derive(Serialize, ToSchema)]
pub struct ErrorOut {
    pub error: ErrorBody,
}

#[derive(Serialize, ToSchema)]
pub struct ErrorBody {
    /// A stable name to branch on, such as `session_running`.
    pub r#type: String,
    /// The cause, and what to do about it.
    pub message: String,
    #[schema(value_type = Object)]
    pub details: Value,
    pub request_id: String,
}

impl ApiError {
    /// The status, the body, and how many seconds to put in `Retry-After`.
    pub fn describe(&self) -> (StatusCode, ErrorBody, Option<u64>) {
        let none = || json!({});
        let (status, kind, details, message) = match self {
            Self::NoRoute => (
                404,
                "not_found".into(),
                none(),
                "No such route. GET /v1/openapi.json lists them.".into(),
            ),
            Self::WrongMethod => (
                405,
                "method_not_allowed".into(),
                none(),
                "This route does not take this method.".into(),
            ),
            Self::Service(Error::Store(error)) => {
                tracing::error!(%error, "a request failed");
                match error {
                    StoreError::Unavailable(_) => {
                        let message = "The store is unavailable. Try again; with an Idempotency-Key that is always safe.";
                        (503, "unavailable".into(), none(), message.into())
                    }
                    StoreError::Unreadable(_) => (
                        500,
                        "internal_error".into(),
                        none(),
                        "Stored data cannot be read. The operator's logs say why.".into(),
                    ),
                }
            }
            Self::Service(error) => {
                let (status, kind, details) = classify(error);
                (status, kind, details, clip(&error.to_string(), 4000))
            }
        };
        let retry_after = match self {
            Self::Service(Error::RateLimited(wait)) => {
                Some((wait.as_secs_f64().ceil() as u64).clamp(1, 60))
            }
            Self::Service(Error::TooManyStreams(_) | Error::TooManyPending) => Some(1),
            _ => (status == 503).then_some(1),
        };
        let request_id = crate::request_id::REQUEST_ID
            .try_with(String::clone)
            .unwrap_or_default();
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (
            status,
            ErrorBody {
                r#type: kind,
                message,
                details,
                request_id,
            },
            retry_after,
        )
    }
}

fn classify(error: &Error) -> (u16, String, Value) {
    let (status, kind, details) = match error {
        Error::Missing(kind, ids) => {
            return (
                404,
                format!("{kind}_not_found"),
                json!({"missing_ids": ids}),
            );
        }
        Error::Unauthorized => (401, "unauthorized", json!({})),
        Error::InsufficientScope(scope) => {
            (403, "insufficient_scope", json!({"required_scope": scope}))
        }
        Error::ToolNotGranted | Error::SchemaNotGranted | Error::MessageNotGranted => {
            (403, "insufficient_scope", json!({}))
        }
        Error::ProjectDisabled => (403, "project_disabled", json!({})),
        Error::SessionNotFound => (404, "session_not_found", json!({})),
        Error::SessionRunning => (409, "session_running", json!({})),
        Error::Conflict(kind, _) => (409, *kind, json!({})),
        Error::PayloadTooLarge(limit) => (413, "payload_too_large", json!({"max_bytes": limit})),
        Error::Validation(fields) => {
            let fields = fields.iter().map(
                |(path, message)| json!({"path": clip(path, 300), "message": clip(message, 1000)}),
            );
            (
                422,
                "validation_error",
                json!({"fields": fields.collect::<Vec<_>>()}),
            )
        }
        Error::UnknownModel(available) => {
            (422, "unknown_model", json!({"available_models": available}))
        }
        Error::MetadataTooLarge => (422, "metadata_too_large", json!({})),
        Error::IdempotencyKeyReused => (422, "idempotency_key_reused", json!({})),
        Error::SandboxUnavailable(_) => (422, "sandbox_unavailable", json!({})),
        Error::RateLimited(_) => (429, "rate_limited", json!({})),
        Error::TooManyRunningTurns(cap) => (
            429,
            "too_many_running_turns",
            json!({"max_running_turns": cap}),
        ),
        Error::TooManyStreams(cap) => (429, "too_many_streams", json!({"max_open_streams": cap})),
        Error::TooManyPending => (
            429,
            "too_many_pending_messages",
            json!({"max_pending_messages": PENDING_MESSAGES}),
        ),
        Error::MonthlyTokenLimit(limit) => (
            429,
            "monthly_token_limit_exceeded",
            json!({"monthly_token_limit": limit}),
        ),
        Error::Store(_) => (503, "unavailable", json!({})),
    };
    (status, kind.to_owned(), details)
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, error, retry_after) = self.describe();
        (
            status,
            retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]),
            Json(ErrorOut { error }),
        )
            .into_response()
    }
}
