//! The two parts of a session that change: what people edit, and what turns do. Its `Settings` are
//! the third.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    agent::{Agent, AgentLink},
    id::{AgentId, EnvironmentId, EventId, ExternalKey, FileId, OverlayId, SessionId, TurnId},
    limits,
    pending::{IfRunning, Tickets},
    time::Time,
    turn::{Outcome, PendingCall, Usage},
    user::User,
};

pub type Metadata = BTreeMap<String, String>;

/// Edited by clients at any time, also during a turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Labels {
    pub metadata: Metadata,
    pub title: Option<String>,
    pub tag: Option<String>,
    pub updated_at: Time,
    /// The client's own id for it, which is fixed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// This and those below are for Anthropic's clients.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<EnvironmentId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<Mount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archived_at: Option<Time>,
}

/// A file that goes with the next message, unless an earlier one has brought it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mount {
    pub file: FileId,
    pub name: String,
    pub created_at: Time,
}

/// Leads from an `external_id`, by its hash, to its session. It exists exactly as long as that does.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alias {
    pub id: ExternalKey,
    pub session: SessionId,
    pub created_at: Time,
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

impl Status {
    pub fn after(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Completed(_) => Self::Complete,
            Outcome::Cancelled => Self::Cancelled,
            Outcome::Failed(_) => Self::Failed,
        }
    }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<SessionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentLink>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<User>,
    pub created_at: Time,
    pub updated_at: Time,
    /// The last log entry that was committed together with this state.
    pub tail: u64,
    /// The last entry in the newest snapshot of the fold; 0 if there is none. Only a hint, since
    /// the snapshot is written afterwards.
    #[serde(default)]
    pub snapshot_seq: u64,
    /// Where the latest turn starts in the log; 0 before the first.
    pub latest_turn: u64,
    pub turn: Option<OpenTurn>,
    /// As last published.
    pub workspace: Option<crate::workspace::Workspace>,
    /// The entry that published it, where that is known.
    pub workspace_seq: Option<u64>,
    /// What the launcher needs to find this session's sandbox again.
    pub sandbox: Option<String>,
    /// Set on a deleted session, and on a fork that is still being built. Nobody can see it, and it is purged then.
    pub purge_at: Option<Time>,
    /// Where the latest turn starts in which a key sent a message or answered a call. No token may replace it.
    #[serde(default)]
    pub backend_turn: u64,
    /// The settings that the latest request brought, if any has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlay: Option<OverlayId>,
    /// Set on a session that serves one request. It is discarded then, if that request has not done so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
    /// Of its turns that have ended. Only a session with an environment keeps count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Whether any message has replaced a turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_replaced: bool,
    /// Those below change without a new version, and are stored beside the rest.
    #[serde(skip)]
    pub lease_until: Time,
    #[serde(skip)]
    pub cancel_requested: bool,
    #[serde(skip)]
    pub watched_until: Time,
    /// How many lingering streams it has had.
    #[serde(skip)]
    pub lingerers: i64,
    /// Until then, the newest of those will run a turn that is queued.
    #[serde(skip)]
    pub offered_until: Time,
    /// Empty unless a turn is open.
    #[serde(skip)]
    pub pending: Tickets,
}

impl State {
    pub fn new(model_id: String, now: Time) -> Self {
        Self {
            version: 1,
            epoch: 0,
            model_id,
            status: Status::Idle,
            forked_from: None,
            agent: None,
            user: None,
            created_at: now,
            updated_at: now,
            tail: 0,
            snapshot_seq: 0,
            latest_turn: 0,
            turn: None,
            workspace: None,
            workspace_seq: None,
            sandbox: None,
            purge_at: None,
            backend_turn: 0,
            overlay: None,
            has_replaced: false,
            expires_at: None,
            usage: None,
            lingerers: 0,
            offered_until: Time(0),
            lease_until: Time(0),
            cancel_requested: false,
            watched_until: Time(0),
            pending: Tickets::default(),
        }
    }

    /// The copy that a change starts from.
    pub fn next(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    /// The agent whose newest version its next turn takes.
    pub fn followed_agent(&self) -> Option<AgentId> {
        self.agent
            .filter(|link| !link.is_pinned)
            .map(|link| link.id)
    }

    /// Call as a turn opens.
    pub fn follow(&mut self, newest: &Agent) {
        if let Some(link) = &mut self.agent {
            link.version = newest.version;
            if !link.has_own_model {
                self.model_id.clone_from(&newest.model_id);
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.turn.is_some() && !self.is_active()
    }

    /// The calls that still need an answer.
    pub fn waits_for(&self) -> &[PendingCall] {
        match self.turn.as_ref().map(|turn| &turn.phase) {
            Some(Phase::Waiting { calls, .. }) => calls,
            Some(Phase::Queued | Phase::Executing) | None => &[],
        }
    }

    /// Whether a client wants the open turn to stop.
    pub fn must_stop(&self) -> bool {
        self.cancel_requested || self.pending.has(IfRunning::Interrupt)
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
    /// Whether it was last claimed by the request that streams it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_live: bool,
    /// The pending message that began it, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was_pending: Option<EventId>,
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
