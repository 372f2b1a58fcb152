//! The lists of a project's sessions: all of them, a user's, and those with one metadata pair. Each is
//! made of items that are written together with the session.

use std::{cmp::Reverse, fmt, future::ready, str::FromStr};

use futures::{StreamExt, TryStreamExt, future::try_join_all};
use myelin_domain::{
    id::{ProjectId, SessionId, SessionKey, UserId, UserKey},
    session::State,
    time::Time,
};

use crate::{
    Result, Store,
    keys::{self, Key},
    table::{Item, Query, Write, number, text},
};

#[derive(Clone, Copy)]
pub enum Listing<'a> {
    All,
    User(UserId),
    /// It has no order by last write.
    Metadata(&'a str, &'a str),
}

impl Listing<'_> {
    fn partitions(self, project: ProjectId) -> Vec<String> {
        match self {
            Self::All => (0..keys::SHARDS)
                .map(|shard| keys::listing(project, shard))
                .collect(),
            Self::User(user) => vec![keys::user_listing(UserKey { project, user })],
            Self::Metadata(name, value) => vec![keys::metadata_listing(project, name, value)],
        }
    }
}

/// A place in a listing, by creation or by last write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListCursor(pub Time, pub SessionId);

impl ListCursor {
    /// Everything from before this time comes after it.
    pub fn at(time: Time) -> Self {
        Self(time, SessionId(uuid::Uuid::nil()))
    }
}

impl fmt::Display for ListCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&keys::listing_position(self.0, self.1))
    }
}

impl FromStr for ListCursor {
    type Err = ();
    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (time, session) = text.split_once('#').ok_or(())?;
        Ok(Self(
            Time(time.parse().map_err(drop)?),
            session.parse().map_err(drop)?,
        ))
    }
}

/// The session's items in the project's listing, and in its user's.
pub(crate) fn pointers(
    key: SessionKey,
    state: &State,
    written_at: Time,
) -> impl Iterator<Item = Item> + use<> {
    let position = keys::listing_position(state.created_at, key.session);
    let of_project = keys::listing(key.project, keys::shard_of(key.session));
    let of_user = state
        .user
        .as_ref()
        .map(|user| keys::user_listing(user.key(key.project)));
    let pointer =
        move |listing| Item::new(Key::new(listing, &position)).with("ord", number(written_at.0));
    [of_project].into_iter().chain(of_user).map(pointer)
}

fn by_creation(item: &Item) -> Option<ListCursor> {
    item.sk().parse().ok()
}

fn by_last_write(item: &Item) -> Option<ListCursor> {
    Some(ListCursor(Time(item.number("ord")), by_creation(item)?.1))
}

impl Store {
    /// Moves the session up the listings by last write. Outside a transaction that costs half as much.
    pub async fn touch(&self, key: SessionKey, state: &State) -> Result<()> {
        let writes = pointers(key, state, state.updated_at).map(|pointer| {
            let write = Write::update(pointer.to_key(), ", ord = :at").when("ord < :at");
            self.table
                .write(write.value(":at", number(state.updated_at.0)))
        });
        try_join_all(writes).await.map(drop)
    }

    pub async fn unlist(&self, user: UserKey, position: ListCursor) -> Result<()> {
        let key = Key::new(keys::user_listing(user), position.to_string());
        self.table.write(Write::delete(key)).await.map(drop)
    }

    /// Up to `count` positions, newest first.
    pub async fn list_by_creation(
        &self,
        project: ProjectId,
        listing: Listing<'_>,
        after: Option<ListCursor>,
        count: usize,
    ) -> Result<Vec<ListCursor>> {
        let before = after.map_or("~".to_owned(), |cursor| cursor.to_string());
        let query = |pk| Query::partition(pk).within("pk = :pk AND sk < :a", text(&before), None);
        let queries = listing.partitions(project).into_iter().map(query);
        self.merged(queries.collect(), by_creation, after, count)
            .await
    }

    /// The same, with the last written to first.
    pub async fn list_by_last_write(
        &self,
        project: ProjectId,
        listing: Listing<'_>,
        after: Option<ListCursor>,
        count: usize,
    ) -> Result<Vec<ListCursor>> {
        let latest = after.map_or(i64::MAX, |cursor| cursor.0.0);
        let query = |pk| Query {
            index: Some(keys::ORDERED_INDEX),
            ..Query::partition(pk).within("pk = :pk AND ord <= :a", number(latest), None)
        };
        let queries = listing.partitions(project).into_iter().map(query);
        self.merged(queries.collect(), by_last_write, after, count)
            .await
    }

    /// This reads the table itself: in the index, a session could move past us between two pages.
    pub async fn list_all_by_last_write(&self, project: ProjectId) -> Result<Vec<ListCursor>> {
        let queries = Listing::All
            .partitions(project)
            .into_iter()
            .map(Query::partition);
        self.merged(queries.collect(), by_last_write, None, usize::MAX)
            .await
    }

    async fn merged(
        &self,
        queries: Vec<Query>,
        position: fn(&Item) -> Option<ListCursor>,
        after: Option<ListCursor>,
        count: usize,
    ) -> Result<Vec<ListCursor>> {
        let is_later = move |found: &ListCursor| after.is_none_or(|after| *found < after);
        let shards = queries.into_iter().map(|query| {
            let query = Query {
                descending: true,
                page_size: Some(count.saturating_add(1)),
                ..query
            };
            let found = self
                .table
                .query(query)
                .try_filter_map(move |item| ready(Ok(position(&item).filter(is_later))));
            found.take(count).try_collect::<Vec<_>>()
        });
        let mut found = try_join_all(shards.collect::<Vec<_>>()).await?.concat();
        found.sort_by_key(|&cursor| Reverse(cursor));
        found.truncate(count);
        Ok(found)
    }
}
