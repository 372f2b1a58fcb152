//! Conditional writes, alone and in transactions.

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    operation::transact_write_items::TransactWriteItemsError,
    types::{
        AttributeValue, ConditionCheck, Delete, Put, ReturnValue,
        ReturnValuesOnConditionCheckFailure::AllOld, TransactWriteItem, Update,
    },
};
use futures::future::BoxFuture;

use super::{Item, Table, back_off, item::FORMAT_VERSION, number, text};
use crate::{Error, Result, keys::Key};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Commit {
    Done,
    /// Somebody else changed the session first. Read it again and decide again.
    Raced,
    /// The slot's shard is full; another may have room.
    SlotTaken,
    /// The user that it is for is being erased.
    Erased,
}

#[derive(Clone)]
enum Action {
    Put,
    Update(String),
    Delete,
    Check,
}

#[derive(Clone)]
pub(crate) struct Write {
    action: Action,
    /// The whole item for a put, and otherwise its key.
    item: Item,
    condition: Option<String>,
    values: Option<HashMap<String, AttributeValue>>,
}

pub(crate) enum Written {
    /// After an update, the item as it now is.
    Yes(Item),
    /// The condition failed on this item, which is empty if there is none.
    No(Item),
}

impl Write {
    fn new(action: Action, item: Item) -> Self {
        Self {
            action,
            item,
            condition: None,
            values: None,
        }
    }

    pub fn put(item: Item) -> Self {
        Self::new(Action::Put, item)
    }

    /// `expression` continues a `SET` clause: it is empty or starts with a comma, before any other
    /// clause. An item that exists keeps its format version, which describes its document.
    pub fn update(key: Key, expression: &str) -> Self {
        Self::setting(key, format!("SET fv = if_not_exists(fv, :fv){expression}"))
    }

    /// An update that replaces the item's document, and so brings it to the current format.
    pub fn rewrite(key: Key, document: &impl serde::Serialize, expression: &str) -> Self {
        Self::setting(key, format!("SET fv = :fv, d = :d{expression}"))
            .value(":d", text(myelin_domain::to_json(document)))
    }

    fn setting(key: Key, expression: String) -> Self {
        Self::new(Action::Update(expression), Item::key(key)).value(":fv", number(FORMAT_VERSION))
    }

    pub fn delete(key: Key) -> Self {
        Self::new(Action::Delete, Item::key(key))
    }

    pub fn check(key: Key) -> Self {
        Self::new(Action::Check, Item::key(key))
    }

    pub fn when(mut self, condition: &str) -> Self {
        let earlier = self
            .condition
            .map(|earlier| earlier + " AND ")
            .unwrap_or_default();
        self.condition = Some(earlier + condition);
        self
    }

    pub fn is_conditional(&self) -> bool {
        self.condition.is_some()
    }

    pub fn if_absent(self) -> Self {
        self.when("attribute_not_exists(pk)")
    }

    pub fn if_version(self, version: u64) -> Self {
        self.when("ver = :seen").value(":seen", number(version))
    }

    pub fn value(mut self, name: &str, value: AttributeValue) -> Self {
        self.values
            .get_or_insert_default()
            .insert(name.to_owned(), value);
        self
    }
}

/// What every kind of write has in common. The SDK's builders share these methods but no trait.
macro_rules! conditional {
    ($builder:expr, $table:expr, $write:expr) => {
        ($builder.table_name(&$table.name))
            .set_condition_expression($write.condition.clone())
            .set_expression_attribute_values($write.values.clone())
    };
}

macro_rules! send {
    ($request:expr, $error:ident) => {{
        use aws_sdk_dynamodb::Error as Service;
        match $request
            .return_values_on_condition_check_failure(AllOld)
            .send()
            .await
            .map_err(Service::from)
        {
            Ok(reply) => Some(Written::Yes(Item(reply.attributes.unwrap_or_default()))),
            Err(Service::ConditionalCheckFailedException(no)) => {
                Some(Written::No(Item(no.item.unwrap_or_default())))
            }
            Err(Service::TransactionConflictException(_)) => None,
            Err($error) => return Err(Error::unavailable($error)),
        }
    }};
}

impl Table {
    /// The SDK may have sent the write twice, so a failed condition can be the write's own earlier success.
    pub fn write(&self, write: Write) -> BoxFuture<'_, Result<Written>> {
        Box::pin(async move {
            let mut attempt = 0;
            loop {
                let item = Some(write.item.0.clone());
                let written = match &write.action {
                    Action::Put => send!(
                        conditional!(self.client.put_item(), self, write).set_item(item),
                        error
                    ),
                    Action::Delete => send!(
                        conditional!(self.client.delete_item(), self, write).set_key(item),
                        error
                    ),
                    Action::Update(expression) => {
                        let request =
                            conditional!(self.client.update_item(), self, write).set_key(item);
                        send!(
                            request
                                .update_expression(expression)
                                .return_values(ReturnValue::AllNew),
                            error
                        )
                    }
                    Action::Check => unreachable!("a check belongs in a transaction"),
                };
                if let Some(written) = written {
                    return Ok(written);
                }
                attempt += 1;
                back_off(attempt, "a write collided with a transaction").await?;
            }
        })
    }

    fn transact_item(&self, write: Write) -> TransactWriteItem {
        let item = Some(write.item.0);
        let to = TransactWriteItem::builder();
        match write.action {
            Action::Put => to.set_put(
                conditional!(Put::builder(), self, write)
                    .set_item(item)
                    .build()
                    .ok(),
            ),
            Action::Delete => to.set_delete(
                conditional!(Delete::builder(), self, write)
                    .set_key(item)
                    .build()
                    .ok(),
            ),
            Action::Update(expression) => {
                let update = conditional!(Update::builder(), self, write).set_key(item);
                to.set_update(update.update_expression(expression).build().ok())
            }
            Action::Check => to.set_condition_check(
                conditional!(ConditionCheck::builder(), self, write)
                    .set_key(item)
                    .build()
                    .ok(),
            ),
        }
        .build()
    }

    /// Commits all or nothing. `Some` gives the position of the first write whose condition failed.
    pub fn transact(&self, writes: Vec<Write>) -> BoxFuture<'_, Result<Option<usize>>> {
        Box::pin(async move {
            let items: Vec<_> = writes
                .into_iter()
                .map(|write| self.transact_item(write))
                .collect();
            // One token for all attempts: repeating one that committed unseen then succeeds, and changes nothing.
            let request = (self.client.transact_write_items())
                .set_transact_items(Some(items))
                .client_request_token(uuid::Uuid::new_v4().to_string());
            let mut attempt = 0;
            loop {
                let Err(error) = request.clone().send().await else {
                    return Ok(None);
                };
                let Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) =
                    error.as_service_error()
                else {
                    return Err(Error::unavailable(error));
                };
                let codes: Vec<_> = cancelled
                    .cancellation_reasons()
                    .iter()
                    .map(|why| why.code().unwrap_or("None"))
                    .collect();
                if let Some(failed) = codes
                    .iter()
                    .position(|code| *code == "ConditionalCheckFailed")
                {
                    return Ok(Some(failed));
                }
                let passing = [
                    "None",
                    "TransactionConflict",
                    "ThrottlingError",
                    "ProvisionedThroughputExceeded",
                ];
                if !codes.iter().all(|code| passing.contains(code)) {
                    return Err(Error::unavailable(error));
                }
                attempt += 1;
                back_off(attempt, "a transaction collided or was throttled").await?;
            }
        })
    }
}
