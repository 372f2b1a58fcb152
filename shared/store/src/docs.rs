//! Small documents that are fetched by id and listed newest first: projects, keys, files and the like.

use std::{fmt, str::FromStr};

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    id::{ProjectId, SessionKey, UserKey},
    time::Time,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Result, Store,
    keys::{self, Key},
    table::{Item, Query, Write, Written, number, text},
};

/// Who a list of documents belongs to.
pub trait Owner: Copy + Send + Sync {
    fn partition(&self, kind: &str) -> String;
}

/// The owner of the list of projects.
#[derive(Clone, Copy)]
pub struct Deployment;

impl Owner for Deployment {
    fn partition(&self, kind: &str) -> String {
        format!("DEPLOYMENT#{kind}")
    }
}

impl Owner for ProjectId {
    fn partition(&self, kind: &str) -> String {
        format!("{self}#{kind}")
    }
}

impl Owner for SessionKey {
    fn partition(&self, kind: &str) -> String {
        format!("{}#{kind}#{}", self.project, self.session)
    }
}

impl Owner for UserKey {
    fn partition(&self, kind: &str) -> String {
        (self.project, self.user).partition(kind)
    }
}

impl<Id: fmt::Display + Copy + Send + Sync> Owner for (ProjectId, Id) {
    fn partition(&self, kind: &str) -> String {
        format!("{}#{kind}#{}", self.0, self.1)
    }
}

pub trait Doc: Serialize + DeserializeOwned + Send + Sync {
    type Owner: Owner;
    type Id: fmt::Display + FromStr + Copy + PartialEq + Send + Sync;
    const KIND: &str;

    fn id(&self) -> Self::Id;
    /// Its place in its list.
    fn listed_at(&self) -> Time;

    fn is_listed(&self) -> bool {
        true
    }

    fn expires_at(&self) -> Option<Time> {
        None
    }

    /// When the sweeper should look at it.
    fn due_at(&self) -> Option<Time> {
        None
    }
}

/// A document, and how often it had been updated when it was read.
pub struct Versioned<D> {
    pub doc: D,
    version: i64,
}

impl<D: Doc> Versioned<D> {
    pub(crate) fn next_item(&self, owner: &D::Owner) -> Item {
        item(owner, &self.doc).with("ver", number(self.version + 1))
    }

    pub(crate) fn if_unchanged(&self, write: Write) -> Write {
        match self.version {
            0 => write.when("attribute_exists(pk) AND attribute_not_exists(ver)"),
            version => write.if_version(version as u64),
        }
    }
}

/// A place in a list of documents.
#[derive(Clone, Copy, Debug)]
pub struct DocCursor<Id>(Time, Id);

impl<Id> DocCursor<Id> {
    pub fn at<D: Doc<Id = Id>>(doc: &D) -> Self {
        Self(doc.listed_at(), doc.id())
    }
}

impl<Id: fmt::Display> fmt::Display for DocCursor<Id> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.0.0, self.1)
    }
}

impl<Id: FromStr> FromStr for DocCursor<Id> {
    type Err = ();
    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (time, id) = text.split_once('#').ok_or(())?;
        Ok(Self(
            Time(time.parse().map_err(drop)?),
            id.parse().map_err(drop)?,
        ))
    }
}

pub(crate) fn key<D: Doc>(owner: &D::Owner, id: D::Id) -> Key {
    Key::new(owner.partition(D::KIND), id.to_string())
}

pub(crate) fn item<D: Doc>(owner: &D::Owner, doc: &D) -> Item {
    let mut item = Item::new(key::<D>(owner, doc.id())).with_json("d", doc);
    if doc.is_listed() {
        item = item.with("ord", number(doc.listed_at().0));
    }
    if let Some(at) = doc.expires_at() {
        item = item.expiring(at);
    }
    if let Some(at) = doc.due_at() {
        item = item
            .with("due_shard", text(fastrand::u8(..keys::SHARDS).to_string()))
            .with("due_at", number(at.0));
    }
    item
}

impl Store {
    pub async fn put<D: Doc>(&self, owner: D::Owner, doc: &D) -> Result<()> {
        self.table
            .write(Write::put(item(&owner, doc)))
            .await
            .map(drop)
    }

    pub async fn get_versioned<D: Doc>(
        &self,
        owner: D::Owner,
        id: D::Id,
    ) -> Result<Option<Versioned<D>>> {
        let Some(item) = self.table.get(key::<D>(&owner, id)).await? else {
            return Ok(None);
        };
        Ok(Some(Versioned {
            doc: item.json("d")?,
            version: item.number("ver"),
        }))
    }

    /// Stores a document that was read with `get_versioned`. False if it has been changed or deleted
    /// since.
    pub async fn update<D: Doc>(&self, owner: D::Owner, edited: &Versioned<D>) -> Result<bool> {
        let new = edited.next_item(&owner);
        let write = edited.if_unchanged(Write::put(new.clone()));
        Ok(match self.table.write(write).await? {
            Written::Yes(_) => true,
            // The SDK may have sent the write twice.
            Written::No(found) => found.text("d") == new.text("d"),
        })
    }

    pub async fn get<D: Doc>(&self, owner: D::Owner, id: D::Id) -> Result<Option<D>> {
        self.table
            .get(key::<D>(&owner, id))
            .await?
            .map(|item| item.json("d"))
            .transpose()
    }

    /// One answer for each of the distinct `ids`, in their order.
    pub async fn get_many<D: Doc>(&self, owner: D::Owner, ids: &[D::Id]) -> Result<Vec<Option<D>>> {
        let keys: Vec<_> = ids.iter().map(|&id| key::<D>(&owner, id)).collect();
        let items = self.table.get_many(keys.clone()).await?;
        keys.iter()
            .map(|key| {
                items
                    .iter()
                    .find(|item| item.sk() == key.sk)
                    .map(|item| item.json("d"))
                    .transpose()
            })
            .collect()
    }

    pub async fn delete<D: Doc>(&self, owner: D::Owner, id: D::Id) -> Result<()> {
        self.table
            .write(Write::delete(key::<D>(&owner, id)))
            .await
            .map(drop)
    }

    pub async fn list<D: Doc>(
        &self,
        owner: D::Owner,
        after: Option<DocCursor<D::Id>>,
        count: usize,
    ) -> Result<Vec<D>> {
        let query = Query {
            index: Some(keys::ORDERED_INDEX),
            descending: true,
            page_size: Some(count),
            after: after.map(|cursor| {
                Item::key(key::<D>(&owner, cursor.1)).with("ord", number(cursor.0.0))
            }),
            ..Query::partition(owner.partition(D::KIND))
        };
        self.first_of(query, count).await
    }

    /// The oldest of those that are listed at an earlier time.
    pub async fn list_before<D: Doc>(
        &self,
        owner: D::Owner,
        time: Time,
        count: usize,
    ) -> Result<Vec<D>> {
        let query = Query {
            index: Some(keys::ORDERED_INDEX),
            page_size: Some(count),
            ..Query::partition(owner.partition(D::KIND)).within(
                "pk = :pk AND ord < :a",
                number(time.0),
                None,
            )
        };
        self.first_of(query, count).await
    }

    async fn first_of<D: Doc>(&self, query: Query, count: usize) -> Result<Vec<D>> {
        let items: Vec<_> = self.table.query(query).take(count).try_collect().await?;
        items.iter().map(|item| item.json("d")).collect()
    }

    /// The configuration that was pushed to this deployment, as TOML.
    pub async fn config_text(&self) -> Result<Option<String>> {
        Ok(self
            .table
            .get(keys::deployment_config())
            .await?
            .and_then(|item| item.text("d").map(str::to_owned)))
    }

    pub async fn put_config_text(&self, toml: &str) -> Result<()> {
        self.table
            .write(Write::put(
                Item::new(keys::deployment_config()).with("d", text(toml)),
            ))
            .await
            .map(drop)
    }
}
