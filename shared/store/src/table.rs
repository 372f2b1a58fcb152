//! The DynamoDB calls, with the retries that the SDK leaves to us.
//!
//! Each returns a boxed future, since an `async fn` is compiled again in every crate that awaits it.

mod item;
mod write;

use std::time::Duration;

use aws_sdk_dynamodb::{
    Client,
    types::{AttributeValue, DeleteRequest, KeysAndAttributes, PutRequest, WriteRequest},
};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};

pub(crate) use item::{Item, number, text};
pub use write::Commit;
pub(crate) use write::{Write, Written};

use crate::{Error, Result, keys::Key};

const ATTEMPTS: u32 = 12;
/// The embedded DynamoDB loads as many rows as a query may return, and only then cuts the page at 1 MB.
const LARGEST_PAGE: usize = 1024;

pub(crate) struct Table {
    pub client: Client,
    pub name: String,
}

/// Sleeps before another attempt, or gives up.
async fn back_off(attempt: u32, what: &str) -> Result<()> {
    if attempt >= ATTEMPTS {
        return Err(Error::Unavailable(format!("{what}, {ATTEMPTS} times over")));
    }
    tokio::time::sleep(Duration::from_millis(fastrand::u64(
        1..=(4 << attempt).min(400),
    )))
    .await;
    Ok(())
}

pub(crate) struct Query {
    pub condition: &'static str,
    pub values: Vec<(&'static str, AttributeValue)>,
    pub index: Option<&'static str>,
    pub descending: bool,
    pub page_size: Option<usize>,
    pub after: Option<Item>,
}

impl Query {
    pub fn partition(pk: impl Into<String>) -> Self {
        let values = vec![(":pk", text(pk))];
        Self {
            condition: "pk = :pk",
            values,
            index: None,
            descending: false,
            page_size: None,
            after: None,
        }
    }

    /// Replaces the key condition with one that also uses `:a` and `:b`.
    pub fn within(
        mut self,
        condition: &'static str,
        a: AttributeValue,
        b: Option<AttributeValue>,
    ) -> Self {
        self.values
            .extend([(":a", a)].into_iter().chain(b.map(|b| (":b", b))));
        Self { condition, ..self }
    }

    fn limit(&self) -> usize {
        self.page_size.unwrap_or(LARGEST_PAGE).min(LARGEST_PAGE)
    }
}

impl Table {
    pub fn get(&self, key: Key) -> BoxFuture<'_, Result<Option<Item>>> {
        Box::pin(async move {
            let request = self
                .client
                .get_item()
                .table_name(&self.name)
                .set_key(Some(Item::key(key).0));
            let reply = request
                .consistent_read(true)
                .send()
                .await
                .map_err(Error::unavailable)?;
            reply.item.map(Item::read).transpose()
        })
    }

    /// The items that exist among these, in no order.
    pub async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Item>> {
        let batches = keys.chunks(100).map(|keys| self.get_batch(keys));
        Ok(futures::future::try_join_all(batches)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    fn get_batch<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Item>>> {
        Box::pin(async move {
            let keys = keys.iter().map(|key| Item::key(key.clone()).0).collect();
            let wanted = KeysAndAttributes::builder()
                .set_keys(Some(keys))
                .consistent_read(true)
                .build();
            let mut wanted = wanted.map_err(Error::unavailable)?;
            let mut items = Vec::new();
            for attempt in 1.. {
                let request = self
                    .client
                    .batch_get_item()
                    .request_items(&self.name, wanted);
                let reply = request.send().await.map_err(Error::unavailable)?;
                items.extend(
                    reply
                        .responses
                        .into_iter()
                        .flatten()
                        .flat_map(|(_, items)| items),
                );
                match reply
                    .unprocessed_keys
                    .and_then(|mut tables| tables.remove(&self.name))
                {
                    Some(rest) if !rest.keys.is_empty() => wanted = rest,
                    _ => break,
                }
                back_off(attempt, "a batch of reads was cut short").await?;
            }
            items.into_iter().map(Item::read).collect()
        })
    }

    /// One page, and the key that the next starts after.
    pub fn page<'a>(
        &'a self,
        query: &'a Query,
    ) -> BoxFuture<'a, Result<(Vec<Item>, Option<Item>)>> {
        Box::pin(async move {
            let values = query
                .values
                .iter()
                .map(|(name, value)| (name.to_string(), value.clone()))
                .collect();
            let request = (self.client.query().table_name(&self.name))
                .set_index_name(query.index.map(str::to_owned))
                .key_condition_expression(query.condition)
                .set_expression_attribute_values(Some(values))
                .consistent_read(query.index != Some(crate::keys::DUE_INDEX))
                .scan_index_forward(!query.descending)
                .limit(query.limit() as i32)
                .set_exclusive_start_key(query.after.clone().map(|item| item.0));
            let reply = request.send().await.map_err(Error::unavailable)?;
            let items = reply
                .items
                .into_iter()
                .flatten()
                .map(Item::read)
                .collect::<Result<_>>()?;
            Ok((items, reply.last_evaluated_key.map(Item)))
        })
    }

    /// Every item, fetched a page at a time as the stream is read.
    pub fn query(&self, query: Query) -> BoxStream<'_, Result<Item>> {
        let largest = query.limit();
        let pages = futures::stream::try_unfold(Some(query), move |query| async move {
            let Some(query) = query else {
                return Ok::<_, Error>(None);
            };
            let (items, after) = self.page(&query).await?;
            // If large items cut this page short, the next will hold about as few.
            let page_size = Some(largest.min(2 * items.len() + 1));
            let next = after.is_some().then_some(Query {
                after,
                page_size,
                ..query
            });
            Ok(Some((futures::stream::iter(items).map(Ok), next)))
        });
        pages.try_flatten().boxed()
    }

    pub async fn put_many(&self, items: Vec<Item>) -> Result<()> {
        let put = |item: Item| PutRequest::builder().set_item(Some(item.0)).build();
        self.write_many(items.into_iter().map(|item| {
            WriteRequest::builder()
                .set_put_request(put(item).ok())
                .build()
        }))
        .await
    }

    pub async fn delete_many(&self, keys: Vec<Key>) -> Result<()> {
        let delete = |key: Key| {
            DeleteRequest::builder()
                .set_key(Some(Item::key(key).0))
                .build()
        };
        self.write_many(keys.into_iter().map(|key| {
            WriteRequest::builder()
                .set_delete_request(delete(key).ok())
                .build()
        }))
        .await
    }

    async fn write_many(&self, writes: impl Iterator<Item = WriteRequest>) -> Result<()> {
        let batches = futures::stream::iter(writes.collect::<Vec<_>>())
            .chunks(25)
            .map(Ok);
        batches
            .try_for_each_concurrent(4, |batch| self.write_batch(batch))
            .await
    }

    fn write_batch(&self, mut batch: Vec<WriteRequest>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            for attempt in 1.. {
                let request = self
                    .client
                    .batch_write_item()
                    .request_items(&self.name, batch);
                let reply = request.send().await.map_err(Error::unavailable)?;
                batch = reply
                    .unprocessed_items
                    .and_then(|mut tables| tables.remove(&self.name))
                    .unwrap_or_default();
                if batch.is_empty() {
                    break;
                }
                back_off(attempt, "a batch of writes was cut short").await?;
            }
            Ok(())
        })
    }
}
