//! The session object.

use myelin_domain::{
    id::{McpServerId, SessionId},
    session::{Metadata, Setup, Status, ToolSpec},
    time::Time,
};
use myelin_service::{Principal, Result, Service};
use myelin_store::Session;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Session)]
pub(crate) struct SessionOut {
    id: SessionId,
    status: Status,
    model_id: String,
    thinking_enabled: bool,
    /// Hidden from session tokens.
    #[schema(required)]
    instruction: Option<String>,
    mcp_servers: Vec<McpServerId>,
    /// Hidden from session tokens.
    #[schema(value_type = HashMap<String, String>)]
    metadata: Metadata,
    /// The title that was set, or else the start of the first message.
    #[schema(required)]
    title: Option<String>,
    tools: Vec<ToolSpec>,
    require_approval: Vec<String>,
    created_at: Time,
    updated_at: Time,
}

impl SessionOut {
    pub fn new(session: Session, setup: Setup) -> Self {
        Self {
            id: session.key.session,
            status: session.state.status,
            title: session.title().map(str::to_owned),
            created_at: session.state.created_at,
            updated_at: session.updated_at(),
            model_id: session.state.model_id,
            thinking_enabled: setup.thinking_enabled,
            instruction: setup.instruction,
            mcp_servers: setup.mcp_servers,
            metadata: session.labels.metadata,
            tools: setup.tools,
            require_approval: setup.require_approval,
        }
    }

    pub async fn load(service: &Service, reader: &Principal, session: Session) -> Result<Self> {
        let setup = service.store.setup(&session).await?;
        let whole = Self::new(session, setup);
        Ok(if reader.token.is_some() {
            Self {
                instruction: None,
                metadata: Metadata::new(),
                ..whole
            }
        } else {
            whole
        })
    }
}
