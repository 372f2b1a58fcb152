//! Giving a session the settings that came with a request.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    id::{OverlayId, SessionKey},
    limits::AGENT_BYTES,
    overlay::Overlay,
    rules::validated,
    session::State,
    settings::Settings,
    tenant::Scope,
    to_json,
};
use serde_json::Map;
use tokio::time::Instant;

use crate::{Error, NewSession, Principal, Result, Service, StoreError};

impl Service {
    pub async fn overlay(&self, key: SessionKey, id: OverlayId) -> Result<Overlay> {
        let read = async {
            let json = self.store.overlay_json(key, id).await?;
            json.map(Arc::from).ok_or(Error::SessionNotFound)
        };
        let json = self
            .overlays
            .get((key.project, id), Duration::MAX, read)
            .await?;
        Ok(serde_json::from_slice(&json).map_err(StoreError::from)?)
    }

    /// The settings that result, if they are valid. It is remembered for the turn that follows.
    fn merged(&self, principal: &Principal, overlay: &Overlay, own: &Settings) -> Result<Settings> {
        let json = to_json(overlay);
        if json.len() > AGENT_BYTES {
            return Err(Error::invalid(
                "tools",
                format!("and the other settings may be {AGENT_BYTES} bytes together"),
            ));
        }
        let settings = validated(overlay.clone().over(own)).map_err(Error::Validation)?;
        let name = (principal.project.id, overlay.id());
        self.overlays
            .insert(name, Instant::now(), json.into_bytes().into());
        Ok(settings)
    }

    /// A session with no settings of its own. With neither a model nor an agent it has the default model.
    pub async fn session_for(&self, principal: &Principal, overlay: Overlay) -> Result<NewSession> {
        let new = match &overlay.agent_id {
            Some(id) => {
                let (agent, fields) = self
                    .choose_agent(principal, id, overlay.agent_version, Map::new())
                    .await?;
                let own = serde_json::from_value(fields.into()).map_err(StoreError::from)?;
                NewSession {
                    agent: Some(agent),
                    ..NewSession::of(own)
                }
            }
            None => NewSession::of(Settings::for_model(
                &self.usual_model(&principal.project).await?,
            )),
        };
        self.overlaid(principal, new, overlay)
    }

    pub fn overlaid(
        &self,
        principal: &Principal,
        mut new: NewSession,
        overlay: Overlay,
    ) -> Result<NewSession> {
        new.settings = self.merged(principal, &overlay, &new.settings)?;
        if let Some(agent) = &mut new.agent {
            agent.link.has_own_model |= overlay.model_id().is_some();
        }
        new.overlay = Some(overlay);
        Ok(new)
    }

    /// Makes `next` a state that has this overlay. One that it has already costs nothing.
    pub(crate) async fn lay_over(
        &self,
        principal: &Principal,
        key: SessionKey,
        next: &mut State,
        overlay: &Overlay,
    ) -> Result<()> {
        if principal.token.is_some() {
            return Err(Error::NotForTokens("settings".to_owned()));
        }
        if overlay.agent_id.is_some() {
            principal.require(Scope::AgentsRead)?;
        }
        let id = overlay.id();
        if next.overlay == Some(id)
            && overlay
                .model_id()
                .is_none_or(|model| model == next.model_id)
        {
            return Ok(());
        }
        if next.is_active() {
            return Err(Error::SessionRunning);
        }
        let session = self.session(key).await?;
        let own_fields = self.store.overrides(&session).await?;
        if let Some(agent_id) = &overlay.agent_id {
            let (chosen, _) = self
                .choose_agent(principal, agent_id, overlay.agent_version, Map::new())
                .await?;
            let is_same = next.agent.is_some_and(|link| link.id == chosen.link.id);
            if !is_same && !own_fields.is_empty() {
                let message = "This session has settings of its own, so it cannot take another agent. Begin a new one.";
                return Err(Error::Conflict("agent_fixed", message.to_owned()));
            }
            // A pin that came with a request lasts as long as requests bring it. The session's own stays.
            let was_requests_pin = match next.overlay {
                Some(id) => self.overlay(key, id).await?.agent_version.is_some(),
                None => false,
            };
            if !is_same || chosen.link.is_pinned || was_requests_pin {
                next.agent = Some(chosen.link);
            }
        }
        if let Some(link) = &mut next.agent {
            link.has_own_model =
                overlay.model_id().is_some() || own_fields.contains_key("model_id");
        }
        let settings = self.merged(
            principal,
            overlay,
            &self.own_settings(&session, next).await?,
        )?;
        principal.require_scopes_of(&settings)?;
        crate::create::require_user_for_memory(&settings, next.user.as_ref())?;
        self.check_some(principal, &settings, |name| {
            overlay.fields.contains_key(name)
        })
        .await?;
        self.store.put_overlay(key, overlay).await?;
        next.model_id = settings.model_id;
        next.overlay = Some(id);
        Ok(())
    }
}
