//! Saved agents, and finding the version that a turn takes.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    agent::{About, Agent, AgentVersion},
    id::{AgentId, ProjectId},
    limits::AGENT_BYTES,
    session::State,
    settings::Settings,
};
use myelin_store::Batch;

use crate::{Error, Principal, Result, Service, StoreError};

impl Service {
    fn new_version(
        &self,
        version: u32,
        name: String,
        about: About,
        settings: &Settings,
    ) -> Result<AgentVersion> {
        let settings = serde_json::value::to_raw_value(settings).map_err(StoreError::from)?;
        if settings.get().len() > AGENT_BYTES {
            return Err(Error::PayloadTooLarge(AGENT_BYTES as u64));
        }
        Ok(AgentVersion {
            version,
            name,
            about,
            settings,
            created_at: self.now(),
        })
    }

    pub async fn create_agent(
        &self,
        principal: &Principal,
        name: String,
        about: About,
        settings: &Settings,
    ) -> Result<(Agent, Arc<AgentVersion>)> {
        principal.require_scopes_of(settings)?;
        self.check_settings(principal, settings).await?;
        let first = self.new_version(1, name, about, settings)?;
        let agent = Agent {
            id: AgentId::random(),
            version: first.version,
            model_id: settings.model_id.clone(),
            is_deleted: false,
            created_at: first.created_at,
        };
        let project = principal.project.id;
        self.try_commit(
            Batch::default()
                .put(project, &agent)
                .put((project, agent.id), &first),
        )
        .await?;
        Ok((agent, first.into()))
    }

    /// Makes the version after `seen`'s, unless that would be the same. `None` if another came first.
    pub async fn revise_agent(
        &self,
        principal: &Principal,
        seen: &Agent,
        name: String,
        about: About,
        settings: &Settings,
    ) -> Result<Option<(Agent, Arc<AgentVersion>)>> {
        let project = principal.project.id;
        let newest = self.agent_version(project, seen.id, seen.version).await?;
        let next = self.new_version(seen.version + 1, name, about, settings)?;
        let is_same = |old: Settings| {
            old == *settings && newest.name == next.name && newest.about == next.about
        };
        if serde_json::from_str(newest.settings.get()).is_ok_and(is_same) {
            return Ok(Some((seen.clone(), newest)));
        }
        principal.require_scopes_of(settings)?;
        self.check_settings(principal, settings).await?;
        let mut stored = self
            .require_versioned::<Agent>(project, "agent", &seen.id.to_string())
            .await?;
        if stored.doc.version != seen.version || stored.doc.is_deleted {
            return Ok(None);
        }
        stored.doc.version = next.version;
        stored.doc.model_id.clone_from(&settings.model_id);
        let batch = Batch::default()
            .update(project, &stored)
            .put((project, seen.id), &next);
        let is_done = self.try_commit(batch.revise_agents(project)).await?;
        Ok(is_done.then(|| (stored.doc, next.into())))
    }

    pub async fn agent(&self, project: ProjectId, id: &str) -> Result<Agent> {
        let agent: Agent = self.require(project, "agent", id).await?;
        match agent.is_deleted {
            true => Err(Error::missing("agent", id)),
            false => Ok(agent),
        }
    }

    pub async fn agent_version(
        &self,
        project: ProjectId,
        id: AgentId,
        version: u32,
    ) -> Result<Arc<AgentVersion>> {
        let read = async {
            let stored = self.store.get((project, id), version).await?;
            stored
                .map(Arc::new)
                .ok_or_else(|| Error::missing("agent_version", version))
        };
        self.agents
            .versions
            .get((project, id, version), Duration::MAX, read)
            .await
    }

    pub async fn delete_agent(&self, project: ProjectId, id: &str) -> Result<()> {
        self.agent(project, id).await?;
        let delete = |agent| Agent {
            is_deleted: true,
            ..agent
        };
        self.edit(project, "agent", id, delete).await.map(drop)
    }

    /// To be read together with a session's state, for `newest_agent`. It reads nothing for a project
    /// whose agents this process has not met.
    pub(crate) async fn agents_revision(&self, project: ProjectId) -> Result<Option<i64>> {
        match self
            .agents
            .projects
            .lock()
            .is_ok_and(|met| met.contains(&project))
        {
            true => Ok(Some(self.store.agents_revision(project).await?)),
            false => Ok(None),
        }
    }

    /// The agent that the session's next turn is to follow, as it is now.
    pub(crate) async fn newest_agent(
        &self,
        project: ProjectId,
        state: &State,
        revision: Option<i64>,
    ) -> Result<Option<Agent>> {
        let Some(id) = state.followed_agent() else {
            return Ok(None);
        };
        let revision = match revision {
            Some(revision) => revision,
            None => self.store.agents_revision(project).await?,
        };
        if let Ok(mut met) = self.agents.projects.lock() {
            met.insert(project);
        }
        let read = async { self.require(project, "agent", &id.to_string()).await };
        self.agents
            .newest
            .get((project, id, revision), Duration::MAX, read)
            .await
            .map(Some)
    }
}
