//! DynamoDB, S3, SQS, KMS and Secrets Manager. This is the only code that knows a key layout, which `keys` sets out.
//!
//! Every read names a project, except the sweeper's index and the deployment's own items. Every read is consistent,
//! except that index.

mod batch;
mod change;
mod counters;
mod docs;
mod due;
mod erasures;
mod error;
mod format_1;
mod keys;
mod kinds;
mod listing;
mod log;
mod media;
pub mod objects;
mod payload;
pub mod queue;
mod rate_windows;
mod receipt;
pub mod secrets;
mod sessions;
mod snapshot;
mod state;
mod table;
mod usage;
pub mod vault;

use std::sync::Arc;

pub use batch::Batch;
pub use change::{Change, Prepared};
pub use counters::Slot;
pub use docs::{Deployment, Doc, DocCursor, Versioned};
pub use due::Due;
pub use erasures::{Erasure, OnBehalf};
pub use error::{DISK_FULL, Error, Result};
pub use keys::{is_advisory, is_erasure, object_keys, table_definition};
pub use listing::{ListCursor, Listing};
pub use log::{Appended, LogPage, StoredAnswer, StoredEntry};
pub use receipt::Receipt;
pub use sessions::Session;
pub use snapshot::Snapshot;
pub use table::Commit;
pub use usage::{DailyUsage, Rank, UserUsage};

use objects::Objects;

pub struct Store {
    table: table::Table,
    pub objects: Arc<dyn Objects>,
    rate_windows: rate_windows::Windows,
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
