//! Reading, labelling and deleting sessions.

use std::time::Duration;

use myelin_domain::{
    id::SessionKey,
    resource::QueueMessage,
    session::{Labels, State},
    settings::Settings,
    user::User,
};
use myelin_store::{Commit, Session};

use crate::{Error, Principal, Result, Service, StoreError, resources::has_committed};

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

    /// Those of its latest turn.
    pub async fn settings(&self, session: &Session) -> Result<Settings> {
        self.settings_as_of(session, &session.state).await
    }

    /// `state` says which version of its agent, and which overlay, are meant.
    pub(crate) async fn settings_as_of(
        &self,
        session: &Session,
        state: &State,
    ) -> Result<Settings> {
        let own = self.own_settings(session, state).await?;
        let Some(id) = state.overlay else {
            return Ok(own);
        };
        let mut fields = self.overlay(session.key, id).await?.over(&own);
        fields.insert("model_id".to_owned(), state.model_id.as_str().into());
        Ok(serde_json::from_value(fields.into()).map_err(StoreError::from)?)
    }

    /// The same, without what requests have brought.
    pub async fn own_settings(&self, session: &Session, state: &State) -> Result<Settings> {
        let Some(link) = state.agent else {
            return Ok(self.store.settings(session).await?);
        };
        let version = self
            .agent_version(session.key.project, link.id, link.version)
            .await?;
        let fields = version.settings_with(self.store.overrides(session).await?);
        let settings = fields.and_then(|fields| serde_json::from_value(fields.into()));
        Ok(settings.map_err(StoreError::from)?)
    }

    /// Gives a session that has no user one. Safe to repeat.
    pub async fn adopt_session(
        &self,
        principal: &Principal,
        key: SessionKey,
        user: &User,
    ) -> Result<Session> {
        let session = loop {
            let mut session = self.session(key).await?;
            match &session.state.user {
                Some(own) if own == user => break session,
                Some(_) => return Err(Error::user_fixed()),
                None if session.state.turn.is_some() => return Err(Error::SessionRunning),
                None => {}
            }
            let adopted = State {
                user: Some(user.clone()),
                ..session.state.next()
            };
            if has_committed(
                self.store
                    .adopt(&session, &adopted, principal.began)
                    .await?,
            )? {
                session.state = adopted;
                break session;
            }
        };
        self.adopt_schedules(principal, key, user).await?;
        Ok(session)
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
            let session = self.session(key).await?;
            if session.state.turn.is_some() {
                return Err(Error::SessionRunning);
            }
            if self.try_to_delete(session).await? {
                return Ok(());
            }
        }
    }

    /// Hides a session that has no open turn, for the worker to purge. False if it has changed since.
    pub(crate) async fn try_to_delete(&self, mut session: Session) -> Result<bool> {
        session.state.updated_at = self.now();
        let is_hidden = self.store.hide(&session, self.now() + FIRST_PURGE).await? == Commit::Done;
        if is_hidden {
            self.enqueue_now(QueueMessage::deleted(session.key)).await;
        }
        Ok(is_hidden)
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
