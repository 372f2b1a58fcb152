//! What a project owns besides its sessions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    hosts::Target,
    id::{
        CredentialId, DeliveryId, EventId, FileId, McpServerId, ProjectId, SessionId, SessionKey,
        SkillId, TurnKey, UserKey, WebhookId,
    },
    time::Time,
    user::User,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileRef {
    pub id: FileId,
    pub filename: String,
    pub mime_type: String,
    pub size_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct File {
    pub id: FileId,
    pub filename: String,
    pub mime_type: String,
    pub size_bytes: u64,
    /// The session that delivered the file, or whose token uploaded it.
    pub session_id: Option<SessionId>,
    /// Where a delivered file was, below `outputs/`.
    pub path: Option<String>,
    /// The end user whose it is.
    #[serde(default)]
    #[schema(required)]
    pub user: Option<User>,
    pub created_at: Time,
}

impl File {
    pub fn to_ref(&self) -> FileRef {
        let filename = self.filename.clone();
        let mime_type = self.mime_type.clone();
        FileRef {
            id: self.id,
            filename,
            mime_type,
            size_bytes: self.size_bytes,
        }
    }
}

/// A file that the agent delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputFile {
    pub id: FileId,
    pub filename: String,
    pub mime_type: String,
    pub size_bytes: u64,
    /// Where it was, below `outputs/`.
    #[serde(default)]
    #[schema(required)]
    pub path: String,
}

impl OutputFile {
    pub fn new(file: &FileRef, path: &str) -> Self {
        let FileRef {
            id,
            filename,
            mime_type,
            size_bytes,
        } = file.clone();
        Self {
            id,
            filename,
            mime_type,
            size_bytes,
            path: path.to_owned(),
        }
    }
}

/// A file whose presigned upload has not been completed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload(pub File);

/// A file as it stands in the list of the session that delivered it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivered(pub File);

/// A file as it stands in its user's list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserFile(pub File);

/// The same for an upload that has not been completed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserUpload(pub File);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Skill {
    pub id: SkillId,
    pub name: String,
    pub description: String,
    pub created_at: Time,
}

/// Bytes under AES-256-GCM, with the wrapped key that opens them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sealed {
    pub key: String,
    pub nonce: String,
    pub data: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpServer {
    pub id: McpServerId,
    pub name: String,
    pub url: String,
    pub header_names: Vec<String>,
    pub headers: Option<Sealed>,
    pub created_at: Time,
}

/// An MCP server with its headers decrypted. It has no `Debug`, so that they cannot be logged.
pub struct McpEndpoint {
    pub id: McpServerId,
    pub name: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

/// A header that is added, outside the sandbox, to a session's requests to one host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credential {
    pub id: CredentialId,
    pub name: String,
    pub host: Target,
    pub header: String,
    pub value: Sealed,
    pub created_at: Time,
    pub updated_at: Time,
}

/// A credential with its value decrypted. It has no `Debug`, so that it cannot be logged.
pub struct OpenCredential {
    pub host: Target,
    pub header: String,
    pub value: String,
}

/// Files and skills whose bytes are being stored ahead of their records. If it is left behind, the
/// bytes of those that never got a record are removed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unclaimed {
    pub id: EventId,
    pub files: Vec<FileId>,
    pub skills: Vec<SkillId>,
    /// The session that is delivering them.
    pub session: Option<SessionId>,
    pub created_at: Time,
}

impl Unclaimed {
    pub fn new(created_at: Time) -> Self {
        Self {
            id: EventId::random(),
            files: Vec::new(),
            skills: Vec::new(),
            session: None,
            created_at,
        }
    }

    /// When whoever was storing them has gone: no function runs for longer.
    pub fn abandoned_at(&self) -> Time {
        self.created_at + std::time::Duration::from_secs(15 * 60)
    }
}

/// The events that a webhook can be told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub enum WebhookEvent {
    #[serde(rename = "turn.completed")]
    Completed,
    #[serde(rename = "turn.cancelled")]
    Cancelled,
    #[serde(rename = "turn.failed")]
    Failed,
    #[serde(rename = "turn.waiting")]
    Waiting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Webhook {
    pub id: WebhookId,
    pub url: String,
    pub events: Vec<WebhookEvent>,
    pub secret: Sealed,
    pub created_at: Time,
}

/// One event owed to one webhook. It points into the log, so that a session's text has no second copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub id: DeliveryId,
    pub webhook: WebhookId,
    pub session: SessionId,
    pub seq: u64,
    pub event_id: EventId,
    pub event_type: WebhookEvent,
    pub status: DeliveryStatus,
    pub attempts: Vec<Attempt>,
    pub next_at: Time,
    pub created_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeliveryStatus {
    Pending,
    Delivered,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub at: Time,
    pub status_code: Option<u16>,
    pub error: Option<String>,
}

/// A queue message. It carries only ids, so that a lost, late or doubled one changes nothing but timing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum QueueMessage {
    /// Asks a worker to look at a turn once.
    Turn(TurnKey),
    /// The same, in a queue where no new turn is ahead of it.
    Takeover(TurnKey),
    /// Sends itself again for as long as its turn is open.
    Watchdog(TurnKey),
    Deleted {
        project: ProjectId,
        session: SessionId,
    },
    Webhook {
        project: ProjectId,
        webhook: WebhookId,
        delivery: DeliveryId,
    },
    Erase(UserKey),
    /// A turn has ended, and its trace has failed to go out this often.
    Trace {
        turn: TurnKey,
        failures: usize,
    },
}

impl QueueMessage {
    pub fn deleted(key: SessionKey) -> Self {
        Self::Deleted {
            project: key.project,
            session: key.session,
        }
    }

    pub fn project(&self) -> ProjectId {
        match *self {
            QueueMessage::Turn(key)
            | QueueMessage::Takeover(key)
            | QueueMessage::Watchdog(key)
            | QueueMessage::Trace { turn: key, .. } => key.session.project,
            QueueMessage::Erase(key) => key.project,
            QueueMessage::Deleted { project, .. } | QueueMessage::Webhook { project, .. } => {
                project
            }
        }
    }
}
