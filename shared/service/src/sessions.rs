//! Creating, listing, labelling and deleting sessions.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    id::{ProjectId, SessionId, SessionKey},
    resource::{McpServer, QueueMessage},
    session::{Labels, Metadata, State},
    settings::Settings,
    tenant::Scope,
    time::Time,
    tools::{MCP_TOOL_PREFIX, is_rule_for_server},
};
use myelin_store::{Commit, ListCursor, Session};

use crate::{Error, Idempotency, Principal, Result, Service};

/// No worker or request that began before a session was hidden can still be running after this.
pub(crate) const LAST_WRITER_GONE: Duration = Duration::from_secs(35 * 60);
/// How long the worker has to purge a deleted session before the sweeper does it.
const FIRST_PURGE: Duration = Duration::from_secs(5);

impl Service {
    pub async fn state(&self, key: SessionKey) -> Result<State> {
        self.store.state(key).await?.ok_or(Error::SessionNotFound)
    }

    pub async fn session(&self, key: SessionKey) -> Result<Session> {
        self.store.session(key).await?.ok_or(Error::SessionNotFound)
    }

    pub async fn settings(&self, session: &Session) -> Result<Settings> {
        Ok(self.store.settings(session).await?)
    }

    pub async fn create_session(
        &self,
        principal: &Principal,
        settings: &Settings,
        metadata: Metadata,
        idempotency: Option<Idempotency>,
    ) -> Result<Session> {
        if !settings.mcp_servers.is_empty() {
            principal.require(Scope::McpServersRead)?;
        }
        if !settings.sandbox().credentials.is_empty() {
            principal.require(Scope::CredentialsRead)?;
        }
        let project = principal.project.id;
        let new_state = |at: Time| State::new(settings.model_id.clone(), at);
        let new_labels = |at: Time| Labels {
            metadata: metadata.clone(),
            updated_at: at,
            ..Labels::default()
        };
        loop {
            if let Some(receipt) = self.receipt(project, idempotency.as_ref()).await? {
                // The request is the same, so the first reply is the session as it was then.
                let key = SessionKey {
                    project,
                    session: receipt.session,
                };
                self.state(key).await?;
                return Ok(Session::new(
                    key,
                    new_state(receipt.created_at),
                    new_labels(receipt.created_at),
                ));
            }
            self.check_settings(principal, settings).await?;
            let key = SessionKey {
                project,
                session: SessionId::random(),
            };
            let now = self.now();
            let session = self
                .store
                .draft(key, new_state(now), new_labels(now), settings)
                .await?;
            let receipt = idempotency
                .as_ref()
                .map(|idempotency| idempotency.receipt(key.session, 0, now));
            if self.store.create(&session, receipt.as_ref()).await? == Commit::Done {
                return Ok(session);
            }
            // A repeat of this request made its session first. Large settings may have left an object.
            self.store.purge(key).await?;
        }
    }

    /// Whether all that the settings name exists, and may be used.
    async fn check_settings(&self, principal: &Principal, settings: &Settings) -> Result<()> {
        let project = &principal.project;
        self.require_model(project, &settings.model_id).await?;
        self.check_network(principal, settings.sandbox()).await?;
        let servers = self
            .require_all::<McpServer>(project.id, "mcp_server", &settings.mcp_servers)
            .await?;
        let is_stray = |rule: &&String| {
            rule.starts_with(MCP_TOOL_PREFIX)
                && !servers
                    .iter()
                    .any(|server| is_rule_for_server(rule, &server.name))
        };
        match settings.require_approval.iter().find(is_stray) {
            Some(rule) => Err(Error::invalid(
                "require_approval",
                format!("{rule} names none of the session's MCP servers"),
            )),
            None => Ok(()),
        }
    }

    /// Sessions in batches, the last written to first. With no limit, all of them.
    pub async fn sessions_by_last_write(
        &self,
        project: ProjectId,
        offset: usize,
        limit: Option<usize>,
    ) -> Result<BoxStream<'_, Result<Vec<Session>>>> {
        let count = limit.map(|limit| offset.saturating_add(limit));
        let ids = self.store.list_by_last_write(project, count).await?;
        let batches = futures::stream::iter(ids.into_iter().skip(offset)).chunks(50);
        let sessions =
            batches.map(move |ids| async move { self.store.sessions(project, &ids).await });
        Ok(sessions.buffered(4).err_into().boxed())
    }

    /// Up to `limit` sessions that have all of `metadata`, newest first, and where the next page starts if there may
    /// be one. The first pair picks the index; a page of it is filtered by the rest, so it can come back short.
    pub async fn list_sessions(
        &self,
        project: ProjectId,
        metadata: &[(String, String)],
        mut after: Option<ListCursor>,
        limit: usize,
    ) -> Result<(Vec<Session>, Option<ListCursor>)> {
        const PAGES_SEARCHED: usize = 20;
        let pair = metadata.first().map(|(name, value)| (name, value));
        let mut found = Vec::new();
        for _ in 0..PAGES_SEARCHED {
            let wanted = if metadata.len() > 1 {
                100
            } else {
                limit - found.len()
            };
            let mut positions = self
                .store
                .list_by_creation(project, pair, after, wanted + 1)
                .await?;
            after = (positions.len() > wanted).then(|| positions[wanted - 1]);
            positions.truncate(wanted);
            let ids: Vec<_> = positions.iter().map(|position| position.1).collect();
            let matches = |session: &Session| {
                metadata
                    .iter()
                    .all(|(k, v)| session.labels.metadata.get(k) == Some(v))
            };
            found.extend(
                self.store
                    .sessions(project, &ids)
                    .await?
                    .into_iter()
                    .filter(matches),
            );
            if found.len() > limit {
                found.truncate(limit);
                after = found
                    .last()
                    .map(|last| ListCursor(last.state.created_at, last.key.session));
            }
            if found.len() == limit || after.is_none() {
                break;
            }
        }
        Ok((found, after))
    }

    /// Applies `edit` to the latest labels, again if somebody else's edit lands first.
    pub async fn relabel(
        &self,
        key: SessionKey,
        edit: impl Fn(&mut Labels) -> Result<()>,
    ) -> Result<Session> {
        loop {
            let mut session = self.session(key).await?;
            let mut labels = Labels {
                updated_at: self.now(),
                ..session.labels.clone()
            };
            edit(&mut labels)?;
            if self.store.relabel(&session, &labels).await? == Commit::Done {
                session.labels = labels;
                return Ok(session);
            }
        }
    }

    pub async fn delete_session(&self, key: SessionKey) -> Result<()> {
        loop {
            let mut session = self.session(key).await?;
            if session.state.turn.is_some() {
                return Err(Error::SessionRunning);
            }
            session.state.updated_at = self.now();
            if self.store.hide(&session, self.now() + FIRST_PURGE).await? == Commit::Done {
                self.enqueue_now(QueueMessage::deleted(key)).await;
                return Ok(());
            }
        }
    }

    /// What is left of a session that was deleted, or of a fork that was never finished.
    pub async fn tombstone(&self, key: SessionKey) -> Result<Option<State>> {
        let state = self.store.state_even_hidden(key).await?;
        Ok(state.filter(|state| state.purge_at.is_some()))
    }

    /// Empties a hidden session. Its tombstone stays, and brings the sweeper back for a last pass, until nobody who
    /// might still write into it can be alive.
    pub async fn purge(&self, key: SessionKey, tombstone: &State) -> Result<()> {
        self.remove_undelivered(key).await?;
        let last_pass = tombstone.updated_at + LAST_WRITER_GONE;
        if self.now() >= last_pass {
            return Ok(self.store.purge_for_good(key).await?);
        }
        self.store.purge(key).await?;
        let later = State {
            purge_at: Some(last_pass),
            ..tombstone.next()
        };
        if self.store.change(key, tombstone, &later).commit().await? != Commit::Done {
            tracing::debug!("another purge has already set the time of the last pass");
        }
        Ok(())
    }
}
