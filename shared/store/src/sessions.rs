//! Creating, reading, labelling, listing and hiding sessions.

use std::{cmp::Reverse, collections::HashMap, fmt, str::FromStr};

use futures::{StreamExt, TryStreamExt, future::try_join_all};
use myelin_domain::{
    id::{ProjectId, SessionId, SessionKey},
    session::{Labels, Metadata, State},
    settings::Settings,
    time::Time,
};

use crate::{
    Commit, Receipt, Result, Store, format_1,
    keys::{self, Key},
    state,
    table::{Item, Query, Write, number, text},
};

/// A visible session. Its `Settings` can be large, so `Store::settings` opens that only for those who need it.
#[derive(Clone)]
pub struct Session {
    pub key: SessionKey,
    pub state: State,
    pub labels: Labels,
    /// The start of the first message.
    pub first_prompt: Option<String>,
    config: Item,
}

impl Session {
    /// One that is only to be shown: it has no settings to open.
    pub fn new(key: SessionKey, state: State, labels: Labels) -> Self {
        Self {
            key,
            state,
            labels,
            first_prompt: None,
            config: Item::default(),
        }
    }
    pub fn updated_at(&self) -> Time {
        self.state.updated_at.max(self.labels.updated_at)
    }

    pub fn title(&self) -> Option<&str> {
        self.labels
            .title
            .as_deref()
            .or(self.first_prompt.as_deref())
    }

    fn labels_version(&self) -> u64 {
        self.config.number("ver") as u64
    }

    fn metadata_key(&self, (name, value): (&String, &String)) -> Key {
        let position = keys::listing_position(self.state.created_at, self.key.session);
        Key::new(
            keys::metadata_listing(self.key.project, name, value),
            position,
        )
    }
}

/// A place in a listing by creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListCursor(pub Time, pub SessionId);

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

pub(crate) fn pointer(key: SessionKey, created_at: Time, written_at: Time) -> Item {
    let listing = keys::listing(key.project, keys::shard_of(key.session));
    Item::new(Key::new(
        listing,
        keys::listing_position(created_at, key.session),
    ))
    .with("ord", number(written_at.0))
}

fn commit(failed: Option<usize>) -> Commit {
    failed.map_or(Commit::Done, |_| Commit::Raced)
}

impl Store {
    /// A session as it will be once published. Nothing is written yet, apart from a blob for large settings.
    pub async fn draft(
        &self,
        key: SessionKey,
        state: State,
        labels: Labels,
        settings: &Settings,
    ) -> Result<Session> {
        let config = self
            .with_payload(
                key,
                Item::new(keys::config(key)).with("ver", number(1)),
                settings,
            )
            .await?;
        Ok(Session {
            config,
            ..Session::new(key, state, labels)
        })
    }

    fn publishing(session: &Session, state: Write) -> Vec<Write> {
        let mut config = session.config.clone().with_json("labels", &session.labels);
        if let Some(preview) = &session.first_prompt {
            config = config.with("first_prompt", text(preview));
        }
        let pointer = pointer(session.key, session.state.created_at, session.updated_at());
        let by_metadata = session
            .labels
            .metadata
            .iter()
            .map(|pair| Write::put(Item::new(session.metadata_key(pair))));
        [state, Write::put(config), Write::put(pointer)]
            .into_iter()
            .chain(by_metadata)
            .collect()
    }

    /// `Raced` means that the receipt's name is taken.
    pub async fn create(&self, session: &Session, receipt: Option<&Receipt>) -> Result<Commit> {
        let mut writes = Self::publishing(session, state::write(session.key, &session.state));
        writes.extend(receipt.map(|receipt| receipt.write(session.key.project)));
        self.table.transact(writes).await.map(commit)
    }

    /// Starts a fork. `hidden` has a purge time, so the sweeper clears what an interrupted fork leaves.
    pub async fn reserve(&self, key: SessionKey, hidden: &State) -> Result<()> {
        self.table.write(state::write(key, hidden)).await.map(drop)
    }

    /// Makes a fork visible. `Raced` means that its source was deleted meanwhile.
    pub async fn publish_fork(
        &self,
        fork: &Session,
        hidden: &State,
        source: SessionKey,
    ) -> Result<Commit> {
        let mut writes = Self::publishing(
            fork,
            state::write(fork.key, &fork.state).if_version(hidden.version),
        );
        writes.push(
            Write::check(keys::state(source))
                .when("attribute_exists(pk) AND attribute_not_exists(hidden_since)"),
        );
        self.table.transact(writes).await.map(commit)
    }

    pub async fn session(&self, key: SessionKey) -> Result<Option<Session>> {
        Ok(self.sessions(key.project, &[key.session]).await?.pop())
    }

    /// Those of the sessions that are visible, in the order given.
    pub async fn sessions(&self, project: ProjectId, ids: &[SessionId]) -> Result<Vec<Session>> {
        let session_keys = || ids.iter().map(|&session| SessionKey { project, session });
        let items = self.table.get_many(
            session_keys()
                .flat_map(|key| [keys::state(key), keys::config(key)])
                .collect(),
        );
        let mut items: HashMap<_, _> = items
            .await?
            .into_iter()
            .map(|item| (item.to_key(), item))
            .collect();
        let mut sessions = Vec::new();
        for key in session_keys() {
            // A batch can see half of the transaction that creates a session. A single read cannot.
            let (state, config) = match (
                items.remove(&keys::state(key)),
                items.remove(&keys::config(key)),
            ) {
                (None, Some(config)) => (self.table.get(keys::state(key)).await?, Some(config)),
                found => found,
            };
            let Some(state) = state
                .as_ref()
                .map(state::decode)
                .transpose()?
                .filter(|state| state.purge_at.is_none())
            else {
                continue;
            };
            let config = if config.is_some() {
                config
            } else {
                self.table.get(keys::config(key)).await?
            };
            if let Some(config) = config {
                let labels = config.json("labels")?;
                let first_prompt = config.text("first_prompt").map(str::to_owned);
                sessions.push(Session {
                    key,
                    state,
                    labels,
                    first_prompt,
                    config,
                });
            }
        }
        Ok(sessions)
    }

    pub async fn settings(&self, session: &Session) -> Result<Settings> {
        let json = self.payload_bytes(session.key, &session.config).await?;
        format_1::settings(&json, &session.state)
    }

    /// Moves the session up the listing by last write. Outside a transaction that costs half as much.
    pub async fn touch(&self, key: SessionKey, state: &State) -> Result<()> {
        let pointer = pointer(key, state.created_at, state.updated_at).to_key();
        let write = Write::update(pointer, ", ord = :at")
            .when("ord < :at")
            .value(":at", number(state.updated_at.0));
        self.table.write(write).await.map(drop)
    }

    pub async fn relabel(&self, session: &Session, labels: &Labels) -> Result<Commit> {
        let version = session.labels_version();
        let config = Write::update(keys::config(session.key), ", labels = :labels, ver = :ver")
            .value(":labels", text(myelin_domain::to_json(labels)))
            .value(":ver", number(version + 1));
        let pointer = pointer(session.key, session.state.created_at, labels.updated_at);
        let only_in = |these: &Metadata, those: &Metadata| -> Vec<Key> {
            let pairs = these
                .iter()
                .filter(|(name, value)| those.get(*name) != Some(value));
            pairs.map(|pair| session.metadata_key(pair)).collect()
        };
        let old = &session.labels.metadata;
        let new = &labels.metadata;
        let mut writes = vec![config.if_version(version), Write::put(pointer)];
        writes.extend(only_in(old, new).into_iter().map(Write::delete));
        writes.extend(
            only_in(new, old)
                .into_iter()
                .map(|key| Write::put(Item::new(key))),
        );
        self.table.transact(writes).await.map(commit)
    }

    /// Takes a session out of every listing and leaves a tombstone that the purge works from.
    pub async fn hide(&self, session: &Session, purge_at: Time) -> Result<Commit> {
        let tombstone = State {
            purge_at: Some(purge_at),
            ..session.state.next()
        };
        let mut writes = vec![
            state::write(session.key, &tombstone).if_version(session.state.version),
            Write::delete(keys::config(session.key)).if_version(session.labels_version()),
            Write::delete(pointer(session.key, session.state.created_at, purge_at).to_key()),
        ];
        writes.extend(
            session
                .labels
                .metadata
                .iter()
                .map(|pair| Write::delete(session.metadata_key(pair))),
        );
        self.table.transact(writes).await.map(commit)
    }

    /// Up to `count` positions, newest first: of all sessions, or of those with one metadata pair.
    pub async fn list_by_creation(
        &self,
        project: ProjectId,
        pair: Option<(&String, &String)>,
        after: Option<ListCursor>,
        count: usize,
    ) -> Result<Vec<ListCursor>> {
        let partitions = match pair {
            Some((name, value)) => vec![keys::metadata_listing(project, name, value)],
            None => (0..keys::SHARDS)
                .map(|shard| keys::listing(project, shard))
                .collect(),
        };
        let before = after.map_or("~".to_owned(), |cursor| cursor.to_string());
        let queries = partitions.into_iter().map(|pk| {
            let query = Query::partition(pk).within("pk = :pk AND sk < :a", text(&before), None);
            Query {
                descending: true,
                page_size: Some(count),
                ..query
            }
        });
        let mut found: Vec<_> = self
            .pointers(queries, count)
            .await?
            .into_iter()
            .map(|(_, cursor)| cursor)
            .collect();
        found.sort_by_key(|&cursor| Reverse(cursor));
        found.truncate(count);
        Ok(found)
    }

    /// The sessions last written to, newest first: `count` of them, or all.
    pub async fn list_by_last_write(
        &self,
        project: ProjectId,
        count: Option<usize>,
    ) -> Result<Vec<SessionId>> {
        // A whole listing reads the table itself: in the index, a session could move past us between two pages.
        let index = count.map(|_| keys::ORDERED_INDEX);
        let queries = (0..keys::SHARDS).map(|shard| Query {
            index,
            descending: true,
            page_size: count,
            ..Query::partition(keys::listing(project, shard))
        });
        let count = count.unwrap_or(usize::MAX);
        let mut found = self.pointers(queries, count).await?;
        found.sort_by_key(|&pointer| Reverse(pointer));
        Ok(found
            .into_iter()
            .take(count)
            .map(|(_, cursor)| cursor.1)
            .collect())
    }

    async fn pointers(
        &self,
        queries: impl Iterator<Item = Query>,
        each: usize,
    ) -> Result<Vec<(i64, ListCursor)>> {
        let shards = queries.map(|query| {
            let items = self.table.query(query).take(each);
            let parse = |item: Item| async move {
                Ok(item
                    .sk()
                    .parse()
                    .ok()
                    .map(|cursor| (item.number("ord"), cursor)))
            };
            items.try_filter_map(parse).try_collect::<Vec<_>>()
        });
        Ok(try_join_all(shards.collect::<Vec<_>>()).await?.concat())
    }
}
