//! A session in three parts: what is fixed at creation, what people edit, and what turns change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::{McpServerId, TurnId},
    limits,
    time::Time,
    turn::PendingCall,
};

/// The tools that Myelin itself offers. A client's tool cannot take one of these names.
pub const BUILT_IN_TOOLS: [&str; 5] = ["bash", "read_file", "write_file", "edit_file", "task"];
/// What the name of every MCP tool starts with.
pub const MCP_TOOL_PREFIX: &str = "mcp__";

pub type Metadata = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolSpec {
    #[schema(pattern = "^[A-Za-z0-9_-]{1,64}$")]
    pub name: String,
    pub description: String,
    /// A JSON Schema whose `type` is `object`.
    #[schema(value_type = Object)]
    pub input_schema: serde_json::Value,
}

/// Fixed at creation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    pub thinking_enabled: bool,
    pub instruction: Option<String>,
    pub mcp_servers: Vec<McpServerId>,
    pub tools: Vec<ToolSpec>,
    pub require_approval: Vec<String>,
}

/// Edited by clients at any time, also during a turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels {
    pub metadata: Metadata,
    pub title: Option<String>,
    pub tag: Option<String>,
    pub updated_at: Time,
}

/// RFC 7396 on a flat map of strings. `None` if the result would hold too many pairs.
pub fn merge_metadata(
    current: &Metadata,
    patch: &BTreeMap<String, Option<String>>,
) -> Option<Metadata> {
    let mut merged = current.clone();
    for (key, value) in patch {
        match value {
            Some(value) => merged.insert(key.clone(), value.clone()),
            None => merged.remove(key),
        };
    }
    (merged.len() <= limits::METADATA_PAIRS).then_some(merged)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Idle,
    Running,
    Complete,
    Cancelled,
    Failed,
}

/// The lock and all else that turns change. It is polled and heartbeated, so it holds none of the user's text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    /// Every change is conditional on this, and raises it.
    pub version: u64,
    /// Rises whenever a worker gains or loses the turn.
    pub epoch: u64,
    pub model_id: String,
    pub status: Status,
    pub created_at: Time,
    pub updated_at: Time,
    /// The last log entry that was committed together with this state.
    pub tail: u64,
    /// The first log entry that a prompt needs.
    pub context_from: u64,
    /// Where the latest turn starts in the log; 0 before the first.
    pub latest_turn: u64,
    pub turn: Option<OpenTurn>,
    /// The name of the published workspace archive.
    pub workspace: Option<String>,
    /// What the launcher needs to find this session's sandbox again.
    pub sandbox: Option<String>,
    /// Set on a deleted session, and on a fork that is still being built. Nobody can see it, and it is purged then.
    pub purge_at: Option<Time>,
    /// The three below change without a new version, and are stored beside the rest.
    #[serde(skip)]
    pub lease_until: Time,
    #[serde(skip)]
    pub cancel_requested: bool,
    #[serde(skip)]
    pub watched_until: Time,
}

impl State {
    pub fn new(model_id: String, now: Time) -> Self {
        Self {
            version: 1,
            epoch: 0,
            model_id,
            status: Status::Idle,
            created_at: now,
            updated_at: now,
            tail: 0,
            context_from: 1,
            latest_turn: 0,
            turn: None,
            workspace: None,
            sandbox: None,
            purge_at: None,
            lease_until: Time(0),
            cancel_requested: false,
            watched_until: Time(0),
        }
    }

    /// The copy that a change starts from.
    pub fn next(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    /// Whether a turn is queued or executing: whether more entries will come without a client's doing.
    pub fn is_active(&self) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| !matches!(turn.phase, Phase::Waiting { .. }))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenTurn {
    pub id: TurnId,
    pub phase: Phase,
    /// The shard of the project's running slots that this turn holds one of.
    pub slot: Option<u32>,
    pub started: bool,
    pub queued_at: Time,
    pub lost_workers: u32,
    pub handoffs: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued,
    Executing,
    Waiting {
        calls: Vec<PendingCall>,
        until: Time,
    },
}

/// Whether an approval rule is about this MCP server or one of its tools, by its own name or as a model is shown it.
pub fn is_rule_for_server(rule: &str, server_name: &str) -> bool {
    let prefix = format!("{MCP_TOOL_PREFIX}{server_name}__");
    format!("{rule}__").starts_with(&prefix)
        || rule.starts_with(&crate::text::tool_name_stem(&prefix))
}
