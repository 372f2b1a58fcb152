//! Creating a session, and checking all that its settings name.

use futures::future::BoxFuture;
use myelin_domain::{
    agent::AgentLink,
    id::{SessionId, SessionKey},
    overlay::Overlay,
    resource::{McpServer, Skill},
    session::{Labels, State},
    settings::Settings,
    tenant::Scope,
    time::Time,
    tools::{MCP_TOOL_PREFIX, is_rule_for_server},
    turn::Usage,
    user::User,
};
use myelin_store::{Commit, Session};
use serde_json::{Map, Value};

use crate::{
    Error, Idempotency, Principal, Result, Service, StoreError, resources::has_committed,
    skills::require_distinct_names,
};

pub struct NewSession {
    /// With an agent, its settings and the overrides together.
    pub settings: Settings,
    pub agent: Option<ChosenAgent>,
    pub user: Option<User>,
    pub labels: Labels,
    /// If it has one, `settings` include it.
    pub overlay: Option<Overlay>,
    /// For a session that serves one request.
    pub expires_at: Option<Time>,
}

pub struct ChosenAgent {
    pub(crate) link: AgentLink,
    overrides: Map<String, Value>,
}

pub(crate) fn require_user_for_memory(settings: &Settings, user: Option<&User>) -> Result<()> {
    match settings.memory && user.is_none() {
        true => Err(Error::invalid("user", "is required, since `memory` is on")),
        false => Ok(()),
    }
}

impl NewSession {
    pub fn of(settings: Settings) -> Self {
        Self {
            settings,
            agent: None,
            user: None,
            labels: Labels::default(),
            overlay: None,
            expires_at: None,
        }
    }

    pub(crate) fn require_user(&self) -> Result<()> {
        require_user_for_memory(&self.settings, self.user.as_ref())
    }

    fn at(&self, created_at: Time) -> (State, Labels) {
        let state = State {
            agent: self.agent.as_ref().map(|agent| agent.link),
            user: self.user.clone(),
            overlay: self.overlay.as_ref().map(Overlay::id),
            expires_at: self.expires_at,
            usage: self.labels.environment.map(|_| Usage::default()),
            ..State::new(self.settings.model_id.clone(), created_at)
        };
        let labels = Labels {
            updated_at: created_at,
            ..self.labels.clone()
        };
        (state, labels)
    }
}

impl Service {
    /// Also gives the fields of the settings that a session would have, which are yet to be validated.
    pub async fn choose_agent(
        &self,
        principal: &Principal,
        id: &str,
        pin: Option<u32>,
        overrides: Map<String, Value>,
    ) -> Result<(ChosenAgent, Map<String, Value>)> {
        principal.require(Scope::AgentsRead)?;
        let project = principal.project.id;
        let agent = self.agent(project, id).await?;
        let version = self
            .agent_version(project, agent.id, pin.unwrap_or(agent.version))
            .await?;
        let fields = version
            .settings_with(overrides.clone())
            .map_err(StoreError::from)?;
        let link = AgentLink {
            id: agent.id,
            version: version.version,
            is_pinned: pin.is_some(),
            has_own_model: overrides.contains_key("model_id"),
        };
        Ok((ChosenAgent { link, overrides }, fields))
    }

    /// The first reply to a request that named an agent, whatever has become of that since.
    pub async fn created_before(
        &self,
        principal: &Principal,
        idempotency: Option<&Idempotency>,
        labels: &Labels,
    ) -> Result<Option<(Session, Settings)>> {
        principal.require(Scope::AgentsRead)?;
        let Some(receipt) = self.receipt(principal.project.id, idempotency).await? else {
            return Ok(None);
        };
        let session = self.session(principal.session(receipt.session)?).await?;
        let version = receipt.seq as u32;
        let state = State {
            agent: session
                .state
                .agent
                .map(|link| AgentLink { version, ..link }),
            user: session.state.user.clone(),
            ..State::new(String::new(), receipt.created_at)
        };
        let settings = self.settings_as_of(&session, &state).await?;
        principal.require_scopes_of(&settings)?;
        Ok(Some((
            Session::new(session.key, state, labels.clone()),
            settings,
        )))
    }

    pub async fn create_session(
        &self,
        principal: &Principal,
        new: &NewSession,
        idempotency: Option<Idempotency>,
    ) -> Result<Session> {
        principal.require_scopes_of(&new.settings)?;
        new.require_user()?;
        let project = principal.project.id;
        let mut has_raced = false;
        loop {
            if let Some(receipt) = self.receipt(project, idempotency.as_ref()).await? {
                // The request is the same, so the first reply is the session as it was then.
                let key = SessionKey {
                    project,
                    session: receipt.session,
                };
                self.state(key).await?;
                let (state, labels) = new.at(receipt.created_at);
                return Ok(Session::new(key, state, labels));
            }
            if let Some(external_id) = new.labels.external_id.as_ref().filter(|_| has_raced) {
                self.require_free(project, external_id).await?;
            }
            self.check_new_session(principal, new).await?;
            let key = SessionKey {
                project,
                session: SessionId::random(),
            };
            let (session, commit) = self
                .try_create(principal, key, new, idempotency.as_ref())
                .await?;
            if commit == Commit::Done {
                return Ok(session);
            }
            // Large settings may have left an object.
            self.store.purge(key).await?;
            // Unless its user is being erased, another request took its receipt or its external id.
            has_raced = !has_committed(commit)?;
        }
    }

    pub(crate) async fn try_create(
        &self,
        principal: &Principal,
        key: SessionKey,
        new: &NewSession,
        idempotency: Option<&Idempotency>,
    ) -> Result<(Session, Commit)> {
        let now = self.now();
        let (state, labels) = new.at(now);
        let session = match &new.agent {
            Some(agent) => {
                self.store
                    .draft(key, state, labels, &agent.overrides)
                    .await?
            }
            None if new.overlay.is_some() => {
                self.store.draft(key, state, labels, &Map::new()).await?
            }
            None => self.store.draft(key, state, labels, &new.settings).await?,
        };
        let version = session.state.agent.map_or(0, |link| link.version);
        let receipt =
            idempotency.map(|idempotency| idempotency.receipt(key.session, version.into(), now));
        let commit = self
            .store
            .create(
                &session,
                new.overlay.as_ref(),
                receipt.as_ref(),
                principal.began,
            )
            .await?;
        Ok((session, commit))
    }

    pub(crate) async fn check_new_session(
        &self,
        principal: &Principal,
        new: &NewSession,
    ) -> Result<()> {
        let Some(agent) = &new.agent else {
            return self.check_settings(principal, &new.settings).await;
        };
        let is_overlaid = |name: &str| {
            new.overlay
                .as_ref()
                .is_some_and(|overlay| overlay.fields.contains_key(name))
        };
        self.check_some(principal, &new.settings, |name| {
            agent.overrides.contains_key(name) || is_overlaid(name)
        })
        .await
    }

    /// What the other fields name was checked when they were saved. If some has gone since, turns warn of that.
    pub(crate) async fn check_some(
        &self,
        principal: &Principal,
        settings: &Settings,
        is_own: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut own = settings.clone();
        own.sandbox.take_if(|_| !is_own("sandbox"));
        if !is_own("skills") {
            own.skills.clear();
        }
        if !is_own("mcp_servers") && !is_own("require_approval") {
            own.mcp_servers.clear();
            own.require_approval.clear();
        }
        self.check_settings(principal, &own).await
    }

    /// Whether all that the settings name exists, and may be used.
    pub(crate) fn check_settings<'a>(
        &'a self,
        principal: &'a Principal,
        settings: &'a Settings,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let project = &principal.project;
            self.require_model(project, &settings.model_id).await?;
            self.check_network(principal, settings.sandbox()).await?;
            if !settings.skills.is_empty() && !settings.uses_sandbox() {
                return Err(Error::invalid(
                    "skills",
                    "need one of the builtin_tools that can read them",
                ));
            }
            require_distinct_names(
                &self
                    .require_all::<Skill>(project.id, "skill", &settings.skills)
                    .await?,
            )?;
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
        })
    }
}
