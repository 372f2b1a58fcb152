//! Why a request was refused. Each API has its own way of putting these on the wire.

use std::time::Duration;

use myelin_domain::{limits, tenant::Scope};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "The key is missing, wrong, deleted or expired. Send it as `Authorization: Bearer <key>`."
    )]
    Unauthorized,
    #[error("This needs a key with the scope {}.", .0.name())]
    InsufficientScope(Scope),
    #[error("This token may give results only for the client tools named in its `tools`.")]
    ToolNotGranted,
    #[error("A token cannot give an output_schema. Set it on the session, or send with a key.")]
    SchemaNotGranted,
    #[error(
        "A token can replace or take back only what a token sent, and no turn up to the last that the backend took part in."
    )]
    MessageNotGranted,
    #[error("A token cannot give {0}. Set that on the session, or send with a key.")]
    NotForTokens(String),
    #[error("A token cannot name a user. What it uploads is its session's user's.")]
    UserNotGranted,
    #[error(
        "This user is being erased, or was while the request ran. Try again once that is done."
    )]
    UserBeingErased,
    #[error("This project is disabled. The deployment's admin can enable it.")]
    ProjectDisabled,
    #[error("No such session in this project. It may have been deleted.")]
    SessionNotFound,
    /// A kind of resource, such as `file`, and every id that names none.
    #[error("No such {}: {}. It may have been deleted.", .0.replace('_', " "), .1.join(", "))]
    Missing(&'static str, Vec<String>),
    #[error(
        "The session has a turn that has not ended. Wait for its terminal event, cancel it, or send with `if_running`."
    )]
    SessionRunning,
    /// An error type, and what conflicts.
    #[error("{1}")]
    Conflict(&'static str, String),
    #[error("The request is larger than the limit of {0} bytes.")]
    PayloadTooLarge(u64),
    /// Paths, each with what is wrong there.
    #[error("{}", .0.iter().map(|(path, problem)| format!("{path}: {problem}")).collect::<Vec<_>>().join("; "))]
    Validation(Vec<(String, String)>),
    #[error("This model is not available. Use one of: {}.", .0.join(", "))]
    UnknownModel(Vec<String>),
    #[error(
        "The metadata would hold more than {} pairs. Set some keys to null.",
        limits::METADATA_PAIRS
    )]
    MetadataTooLarge,
    #[error(
        "This Idempotency-Key was used for a different request in the last 24 hours. Use a new one."
    )]
    IdempotencyKeyReused,
    #[error("Files and skills need a sandbox, and none can start here: {0}")]
    SandboxUnavailable(String),
    #[error(
        "This key has made too many of these requests in a minute. Wait for the time in Retry-After."
    )]
    RateLimited(Duration),
    #[error(
        "The project already has {0} turns queued or executing. Send again when one has ended."
    )]
    TooManyRunningTurns(u32),
    #[error(
        "The project may have {0} streams open, and one session's tokens a quarter of those. Close one, or try again shortly."
    )]
    TooManyStreams(u32),
    #[error(
        "A session holds at most {} pending messages, of {} bytes together. Take one back, or send again when one has begun.",
        limits::PENDING_MESSAGES,
        limits::PENDING_BYTES
    )]
    TooManyPending,
    #[error(
        "The project has used its {0} tokens for this month. The deployment's admin can raise the limit."
    )]
    MonthlyTokenLimit(u64),
    #[error(
        "This user has used their {0} tokens for this month. The deployment's admin can raise the limit."
    )]
    UserTokenLimit(u64),
    #[error(transparent)]
    Store(#[from] myelin_store::Error),
}

impl Error {
    /// The stable name that clients branch on.
    pub fn kind(&self) -> String {
        let kind = match self {
            Self::Missing(kind, _) => return format!("{kind}_not_found"),
            Self::Conflict(kind, _) => kind,
            Self::Unauthorized => "unauthorized",
            Self::InsufficientScope(_)
            | Self::ToolNotGranted
            | Self::SchemaNotGranted
            | Self::MessageNotGranted
            | Self::NotForTokens(_)
            | Self::UserNotGranted => "insufficient_scope",
            Self::UserBeingErased => "user_being_erased",
            Self::ProjectDisabled => "project_disabled",
            Self::SessionNotFound => "session_not_found",
            Self::SessionRunning => "session_running",
            Self::PayloadTooLarge(_) => "payload_too_large",
            Self::Validation(_) => "validation_error",
            Self::UnknownModel(_) => "unknown_model",
            Self::MetadataTooLarge => "metadata_too_large",
            Self::IdempotencyKeyReused => "idempotency_key_reused",
            Self::SandboxUnavailable(_) => "sandbox_unavailable",
            Self::RateLimited(_) => "rate_limited",
            Self::TooManyRunningTurns(_) => "too_many_running_turns",
            Self::TooManyStreams(_) => "too_many_streams",
            Self::TooManyPending => "too_many_pending_messages",
            Self::MonthlyTokenLimit(_) => "monthly_token_limit_exceeded",
            Self::UserTokenLimit(_) => "user_token_limit_exceeded",
            Self::Store(_) => "unavailable",
        };
        kind.to_owned()
    }

    pub fn version_conflict(newest: impl std::fmt::Display) -> Self {
        let message =
            format!("It has changed, and is now at version {newest}. Read it, and try again.");
        Self::Conflict("version_conflict", message)
    }

    /// Another request has continued the session since it was read.
    pub fn moved_on() -> Self {
        let message =
            "Another request has continued this session meanwhile. Read it, and try again.";
        Self::Conflict("session_changed", message.to_owned())
    }

    pub(crate) fn user_fixed() -> Self {
        Self::Conflict(
            "user_fixed",
            "It has another user, and that cannot change.".to_owned(),
        )
    }

    pub fn invalid(path: &str, problem: impl Into<String>) -> Self {
        Self::Validation(vec![(path.to_owned(), problem.into())])
    }

    pub fn missing(kind: &'static str, id: impl ToString) -> Self {
        Self::Missing(kind, vec![id.to_string()])
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.into())
    }
}
