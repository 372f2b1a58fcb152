//! Errors as `/v1` puts them on the wire.

use axum::{
    Extension, Json,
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

#[derive(Clone, Serialize, ToSchema)]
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
                    _ if error.is_disk_full() => {
                        let message = "The server's disk is full. Delete sessions or files, or free space on it.";
                        (503, "unavailable".into(), none(), message.into())
                    }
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
                let (status, details) = classify(error);
                (
                    status,
                    error.kind(),
                    details,
                    clip(&error.to_string(), 4000),
                )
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

fn classify(error: &Error) -> (u16, Value) {
    match error {
        Error::Unauthorized => (401, json!({})),
        Error::InsufficientScope(scope) => (403, json!({"required_scope": scope})),
        Error::ToolNotGranted
        | Error::SchemaNotGranted
        | Error::MessageNotGranted
        | Error::NotForTokens(_)
        | Error::UserNotGranted
        | Error::ProjectDisabled => (403, json!({})),
        Error::Missing(_, ids) => (404, json!({"missing_ids": ids})),
        Error::SessionNotFound => (404, json!({})),
        Error::SessionRunning | Error::UserBeingErased | Error::Conflict(..) => (409, json!({})),
        Error::PayloadTooLarge(limit) => (413, json!({"max_bytes": limit})),
        Error::Validation(fields) => {
            let fields = fields.iter().map(
                |(path, message)| json!({"path": clip(path, 300), "message": clip(message, 1000)}),
            );
            (422, json!({"fields": fields.collect::<Vec<_>>()}))
        }
        Error::UnknownModel(available) => (422, json!({"available_models": available})),
        Error::MetadataTooLarge | Error::IdempotencyKeyReused | Error::SandboxUnavailable(_) => {
            (422, json!({}))
        }
        Error::RateLimited(_) => (429, json!({})),
        Error::TooManyRunningTurns(cap) => (429, json!({"max_running_turns": cap})),
        Error::TooManyStreams(cap) => (429, json!({"max_open_streams": cap})),
        Error::TooManyPending => (429, json!({"max_pending_messages": PENDING_MESSAGES})),
        Error::MonthlyTokenLimit(limit) => (429, json!({"monthly_token_limit": limit})),
        Error::UserTokenLimit(limit) => (429, json!({"monthly_token_limit_per_user": limit})),
        Error::Store(_) => (503, json!({})),
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, error, retry_after) = self.describe();
        (
            status,
            retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]),
            // For the protocols that put it in a shape of their own.
            Extension(error.clone()),
            Json(ErrorOut { error }),
        )
            .into_response()
    }
}
