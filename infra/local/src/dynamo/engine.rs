//! DynamoDB's operations on one SQLite connection, from JSON to JSON.

use std::{fmt, path::Path};

use dynoxide::{DynoxideError, actions, storage::Storage};
use futures::executor::block_on;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

pub const TABLE: &str = "myelin";

pub type Reply = (u16, String);

pub(super) struct Engine(Storage);

pub(super) fn refusal(kind: &str, message: impl fmt::Display) -> Reply {
    let kind = format!("com.amazon.coral.service#{kind}");
    let body = json!({"__type": kind, "message": message.to_string()});
    (400, body.to_string())
}

/// What `x-amz-target` names.
pub(super) fn operation(target: &str) -> &str {
    target.rsplit('.').next().unwrap_or_default()
}

impl Engine {
    /// Opens the database, or one in memory, and makes the table if it is not there.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let on_disk = |path: &Path| Storage::new(&path.to_string_lossy());
        let storage = path.map_or_else(Storage::memory, on_disk)?;
        storage.conn().pragma_update(None, "secure_delete", true)?;
        if storage.get_table_metadata(TABLE)?.is_none() {
            let table = serde_json::from_value(myelin_store::table_definition(TABLE))?;
            block_on(actions::create_table::execute(&storage, table))?;
        }
        Ok(Self(storage))
    }

    pub fn sqlite(&self) -> &rusqlite::Connection {
        self.0.conn()
    }

    /// It blocks.
    pub fn call(&self, operation: &str, body: &[u8]) -> Reply {
        match operation {
            "GetItem" => self.run(body, actions::get_item::execute),
            "PutItem" => self.run(body, actions::put_item::execute),
            "UpdateItem" => self.run(body, actions::update_item::execute),
            "DeleteItem" => self.run(body, actions::delete_item::execute),
            "Query" => self.run(body, actions::query::execute),
            "Scan" => self.run(body, actions::scan::execute),
            "BatchGetItem" => self.run(body, actions::batch_get_item::execute),
            "BatchWriteItem" => self.run(body, actions::batch_write_item::execute),
            "TransactWriteItems" => self.run(body, actions::transact_write_items::execute),
            other => refusal("UnknownOperationException", other),
        }
    }

    fn run<'a, Q: DeserializeOwned, A: Serialize, F: Future<Output = Result<A, DynoxideError>>>(
        &'a self,
        body: &[u8],
        execute: impl FnOnce(&'a Storage, Q) -> F,
    ) -> Reply {
        match serde_json::from_slice(body).map(|request| block_on(execute(&self.0, request))) {
            Ok(Ok(answer)) => (200, myelin_domain::to_json(&answer)),
            Ok(Err(error)) => (error.status_code(), error.to_json()),
            Err(error) => refusal("SerializationException", error),
        }
    }
}
