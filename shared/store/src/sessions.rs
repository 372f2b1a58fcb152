//! Creating, reading, labelling and hiding sessions.

use std::collections::HashMap;

use futures::future::BoxFuture;
use myelin_domain::{
    id::{ExternalKey, OverlayId, ProjectId, SessionId, SessionKey},
    overlay::Overlay,
    session::{Alias, Labels, Metadata, State},
    settings::Settings,
    time::Time,
};
use serde_json::{Map, Value};

use crate::{
    Batch, Commit, OnBehalf, Receipt, Result, Store, docs, format_1,
    keys::{self, Key},
    listing::pointers,
    state,
    table::{Item, Write, number, text},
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

    fn alias(&self) -> Option<Alias> {
        Some(Alias {
            id: ExternalKey::derived(self.labels.external_id.as_ref()?),
            session: self.key.session,
            created_at: self.state.created_at,
        })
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

fn on_behalf(key: SessionKey, state: &State, began: Time) -> Option<OnBehalf> {
    let user = state.user.as_ref()?.key(key.project);
    Some(OnBehalf { user, began })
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
        settings: &impl serde::Serialize,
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

    fn publishing(session: &Session, state: Write, began: Time) -> Batch {
        let mut config = session.config.clone().with_json("labels", &session.labels);
        if let Some(preview) = &session.first_prompt {
            config = config.with("first_prompt", text(preview));
        }
        let by_metadata = session
            .labels
            .metadata
            .iter()
            .map(|pair| Item::new(session.metadata_key(pair)));
        let listed = pointers(session.key, &session.state, session.updated_at()).chain(by_metadata);
        let batch = Batch::on_behalf(on_behalf(session.key, &session.state, began));
        listed
            .map(Write::put)
            .fold(batch.and(state).and(Write::put(config)), Batch::and)
    }

    /// `Raced` means that its id, its external id or the receipt's name is taken.
    pub async fn create(
        &self,
        session: &Session,
        overlay: Option<&Overlay>,
        receipt: Option<&Receipt>,
        began: Time,
    ) -> Result<Commit> {
        let state = state::write(session.key, &session.state).if_absent();
        let mut batch = Self::publishing(session, state, began);
        if let Some(alias) = session.alias() {
            batch = batch.put_new(session.key.project, &alias);
        }
        if let Some(overlay) = overlay {
            batch = batch.and(self.overlay_write(session.key, overlay).await?);
        }
        batch
            .writes
            .extend(receipt.map(|receipt| receipt.write(session.key.project)));
        self.commit(batch).await
    }

    /// Commits `adopted`, which is the session's next state and the first to have a user.
    pub async fn adopt(&self, session: &Session, adopted: &State, began: Time) -> Result<Commit> {
        let key = session.key;
        let state = state::write(key, adopted).if_version(session.state.version);
        let batch = Batch::on_behalf(on_behalf(key, adopted, began)).and(state);
        let listed = pointers(key, adopted, session.updated_at()).map(Write::put);
        self.commit(listed.fold(batch, Batch::and)).await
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
        began: Time,
    ) -> Result<Commit> {
        let state = state::write(fork.key, &fork.state).if_version(hidden.version);
        let source_exists = Write::check(keys::state(source))
            .when("attribute_exists(pk) AND attribute_not_exists(hidden_since)");
        self.commit(Self::publishing(fork, state, began).and(source_exists))
            .await
    }

    pub async fn session(&self, key: SessionKey) -> Result<Option<Session>> {
        Ok(self.sessions(key.project, &[key.session]).await?.pop())
    }

    /// Those of the sessions that are visible, in the order given.
    pub fn sessions<'a>(
        &'a self,
        project: ProjectId,
        ids: &'a [SessionId],
    ) -> BoxFuture<'a, Result<Vec<Session>>> {
        Box::pin(async move {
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
        })
    }

    pub async fn settings(&self, session: &Session) -> Result<Settings> {
        let json = self.payload_bytes(session.key, &session.config).await?;
        format_1::settings(&json, &session.state)
    }

    /// What a session that has an agent stores in place of settings.
    pub async fn overrides(&self, session: &Session) -> Result<Map<String, Value>> {
        let json = self.payload_bytes(session.key, &session.config).await?;
        Ok(serde_json::from_slice(&json)?)
    }

    async fn overlay_write(&self, key: SessionKey, overlay: &Overlay) -> Result<Write> {
        let item = Item::new(keys::overlay(key, overlay.id()));
        self.with_payload(key, item, overlay).await.map(Write::put)
    }

    /// It is named by its content, and means nothing until a state names it.
    pub async fn put_overlay(&self, key: SessionKey, overlay: &Overlay) -> Result<()> {
        self.table
            .write(self.overlay_write(key, overlay).await?)
            .await
            .map(drop)
    }

    pub async fn overlay_json(&self, key: SessionKey, id: OverlayId) -> Result<Option<Vec<u8>>> {
        let Some(item) = self.table.get(keys::overlay(key, id)).await? else {
            return Ok(None);
        };
        Ok(Some(self.payload_bytes(key, &item).await?.into_owned()))
    }

    pub async fn relabel(&self, session: &Session, labels: &Labels) -> Result<Commit> {
        let version = session.labels_version();
        let config = Write::update(keys::config(session.key), ", labels = :labels, ver = :ver")
            .value(":labels", text(myelin_domain::to_json(labels)))
            .value(":ver", number(version + 1));
        let only_in = |these: &Metadata, those: &Metadata| -> Vec<Key> {
            let pairs = these
                .iter()
                .filter(|(name, value)| those.get(*name) != Some(value));
            pairs.map(|pair| session.metadata_key(pair)).collect()
        };
        let old = &session.labels.metadata;
        let new = &labels.metadata;
        let mut writes = vec![config.if_version(version)];
        writes.extend(pointers(session.key, &session.state, labels.updated_at).map(Write::put));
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
            user: None,
            ..session.state.next()
        };
        let mut writes = vec![
            state::write(session.key, &tombstone).if_version(session.state.version),
            Write::delete(keys::config(session.key)).if_version(session.labels_version()),
        ];
        let alias = session
            .alias()
            .map(|alias| docs::key::<Alias>(&session.key.project, alias.id));
        writes.extend(alias.map(Write::delete));
        let listed = pointers(session.key, &session.state, purge_at);
        writes.extend(listed.map(|pointer| Write::delete(pointer.to_key())));
        writes.extend(
            session
                .labels
                .metadata
                .iter()
                .map(|pair| Write::delete(session.metadata_key(pair))),
        );
        self.table.transact(writes).await.map(commit)
    }
}
