//! DynamoDB, S3, SQS, KMS and Secrets Manager. This is the only code that knows a key layout, which `keys` sets out.
//!
//! Every read names a project, except the sweeper's index and the deployment's own items. Every read is consistent,
//! except that index.

mod change;
mod counters;
mod docs;
mod due;
mod keys;
mod log;
pub mod objects;
mod payload;
pub mod queue;
pub mod secrets;
mod sessions;
mod state;
mod table;
pub mod vault;

use std::sync::Arc;

pub use change::{Change, Commit};
pub use counters::{DailyUsage, Slot};
pub use docs::{Deployment, Doc, DocCursor};
pub use due::Due;
pub use keys::{object_keys, table_definition};
pub use log::{Appended, LogPage};
pub use sessions::{ListCursor, Receipt, Session};

use objects::Objects;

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
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::unavailable(error)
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

pub struct Store {
    table: table::Table,
    pub objects: Arc<dyn Objects>,
    rate_windows: counters::Windows,
}

impl Store {
    pub fn new(client: aws_sdk_dynamodb::Client, table: String, objects: Arc<dyn Objects>) -> Self {
        Self {
            table: table::Table {
                client,
                name: table,
            },
            objects,
            rate_windows: Default::default(),
        }
    }

    pub fn on_aws(
        config: &aws_config::SdkConfig,
        table: String,
        objects: Arc<dyn Objects>,
    ) -> Self {
        Self::new(aws_sdk_dynamodb::Client::new(config), table, objects)
    }
}
