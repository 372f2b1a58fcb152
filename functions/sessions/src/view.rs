//! The session object.

use myelin_domain::{
    id::{AgentId, SessionId},
    session::{Metadata, Status},
    settings::Settings,
    time::Time,
    turn::WaitingCall,
    user::User,
};
use myelin_service::{Principal, Result, Service, Session};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub(crate) struct SessionOut {
    id: SessionId,
    status: Status,
    #[schema(required)]
    agent_id: Option<AgentId>,
    /// The version that it keeps to. Null if each turn takes the newest.
    #[schema(required)]
    agent_version: Option<u32>,
    #[schema(required)]
    user: Option<User>,
    #[schema(required)]
    external_id: Option<String>,
    #[serde(flatten)]
    settings: Settings,
    /// Hidden from session tokens.
    #[schema(value_type = HashMap<String, String>)]
    metadata: Metadata,
    /// The title that was set, or else the start of the first message.
    #[schema(required)]
    title: Option<String>,
    /// The session that this one is a fork of. It may have been deleted since.
    #[schema(required)]
    forked_from: Option<SessionId>,
    /// The calls that the turn waits for a client to answer.
    pending_calls: Vec<WaitingCall>,
    created_at: Time,
    updated_at: Time,
}

impl SessionOut {
    pub fn new(session: Session, settings: Settings) -> Self {
        Self {
            id: session.key.session,
            status: session.state.status,
            agent_id: session.state.agent.map(|link| link.id),
            agent_version: session
                .state
                .agent
                .filter(|link| link.is_pinned)
                .map(|link| link.version),
            user: session.state.user.clone(),
            external_id: session.labels.external_id.clone(),
            settings,
            title: session.title().map(str::to_owned),
            forked_from: session.state.forked_from,
            pending_calls: Vec::new(),
            created_at: session.state.created_at,
            updated_at: session.updated_at(),
            metadata: session.labels.metadata,
        }
    }

    pub async fn load(service: &Service, reader: &Principal, session: Session) -> Result<Self> {
        let settings = service.settings(&session).await?;
        let pending_calls = service.waiting_calls(session.key, &session.state).await?;
        let mut shown = Self {
            pending_calls,
            ..Self::new(session, settings)
        };
        if reader.token.is_some() {
            shown.settings.instruction = None;
            shown.settings.output_schema = None;
            shown.settings.sandbox = None;
            shown.metadata.clear();
        }
        Ok(shown)
    }
}
