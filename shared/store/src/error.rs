//! Why a call to a store failed.

use std::io::ErrorKind;

/// What the embedded stores say when they have no room.
pub const DISK_FULL: &str = "the disk is full";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The call failed, and may or may not have taken effect.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
}

impl Error {
    pub fn unavailable(error: impl std::error::Error + 'static) -> Self {
        Self::Unavailable(myelin_domain::text::causes(&error))
    }

    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Unavailable(why) if why.contains(DISK_FULL))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self::Unavailable(DISK_FULL.to_owned())
            }
            _ => Self::unavailable(error),
        }
    }
}

/// Gives the position only: serde's own message can quote a user's text, and errors are logged.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(format!(
            "{:?} error at byte {}",
            error.classify(),
            error.column()
        ))
    }
}

pub type Result<T> = std::result::Result<T, Error>;
