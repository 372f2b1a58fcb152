//! Creating, listing, labelling and deleting sessions.

use std::time::Duration;

use myelin_domain::{
    id::{ProjectId, SessionId, SessionKey},
    resource::{McpServer, QueueMessage},
    session::{Labels, MCP_TOOL_PREFIX, Metadata, Setup, State, is_rule_for_server},
    tenant::Project,
    time::Time,
};
use myelin_store::{Commit, ListCursor, Session};

use crate::{Error, Idempotency, Result, Service};

/// No worker or request that began before a session was hidden can still be running after this.
pub(crate) const LAST_WRITER_GONE: Duration = Duration::from_secs(35 * 60);
/// How long the worker has to purge a deleted session before the sweeper does it.
const FIRST_PURGE: Duration = Duration::from_secs(5);

pub struct NewSession {
    pub model_id: String,
    /// Its `mcp_servers` are filled in from the ids below, once they are found.
    pub setup: Setup,
    pub mcp_servers: Vec<String>,
    pub metadata: Metadata,
}

impl Service {
    pub async fn state(&self, key: SessionKey) -> Result<State> {
        self.store.state(key).await?.ok_or(Error::SessionNotFound)
    }

    pub async fn session(&self, key: SessionKey) -> Result<Session> {
        self.store.session(key).await?.ok_or(Error::SessionNotFound)
    }

    pub async fn create_session(
        &self,
        project: &Project,
        new: NewSession,
        idempotency: Option<Idempotency>,
    ) -> Result<(Session, Setup)> {
        let NewSession {
            model_id,
            mut setup,
            mcp_servers,
            metadata,
        } = new;
        let fresh = |at: Time| {
            (
                State::new(model_id.clone(), at),
                Labels {
                    metadata: metadata.clone(),
                    updated_at: at,
                    ..Labels::default()
                },
            )
        };
        loop {
            if let Some(receipt) = self.receipt(project.id, idempotency.as_ref()).await? {
                // The request is the same, so the first reply is the session as it was then.
                let key = SessionKey {
                    project: project.id,
                    session: receipt.session,
                };
                let (state, labels) = fresh(receipt.created_at);
                self.state(key).await?;
                setup.mcp_servers = mcp_servers
                    .iter()
                    .filter_map(|id| id.parse().ok())
                    .collect();
                return Ok((Session::new(key, state, labels), setup));
            }
            self.require_model(project, &model_id).await?;
            let servers = self
                .require_all::<McpServer>(project.id, "mcp_server", &mcp_servers)
                .await?;
            let is_stray = |rule: &&String| {
                rule.starts_with(MCP_TOOL_PREFIX)
                    && !servers
                        .iter()
                        .any(|server| is_rule_for_server(rule, &server.name))
            };
            if let Some(rule) = setup.require_approval.iter().find(is_stray) {
                return Err(Error::invalid(
                    "require_approval",
                    format!("{rule} names none of the session's MCP servers"),
                ));
            }
            setup.mcp_servers = servers.iter().map(|server| server.id).collect();
            let key = SessionKey {
                project: project.id,
                session: SessionId::random(),
            };
            let now = self.now();
            let (state, labels) = fresh(now);
            let session = self.store.draft(key, state, labels, &setup).await?;
            let receipt = idempotency
                .as_ref()
                .map(|idempotency| idempotency.receipt(key.session, 0, now));
            if self.store.create(&session, receipt.as_ref()).await? == Commit::Done {
                return Ok((session, setup));
            }
            // A twin of this request won. Its session has its own copy of the text.
            self.store.purge(key).await?;
        }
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
                self.enqueue(&[(
                    QueueMessage::Deleted {
                        project: key.project,
                        session: key.session,
                    },
                    Duration::ZERO,
                )])
                .await;
                return Ok(());
            }
        }
    }

    /// Empties a hidden session. Its tombstone stays, and brings the sweeper back for a last pass, until nobody who
    /// might still write into it can be alive.
    pub async fn purge(&self, key: SessionKey, tombstone: &State) -> Result<()> {
        let last_pass = tombstone.updated_at + LAST_WRITER_GONE;
        if self.now() >= last_pass {
            return Ok(self.store.purge_for_good(key).await?);
        }
        self.store.purge(key).await?;
        let later = State {
            purge_at: Some(last_pass),
            ..tombstone.next()
        };
        let _either_way = self.store.change(key, tombstone, &later).commit().await?;
        Ok(())
    }
}
