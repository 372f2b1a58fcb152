//! Projects, and the keys and tokens that act for them.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    hosts::HostRule,
    id::{KeyId, ProjectId, SessionId},
    time::Time,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
    pub name: String,
    pub max_running_turns: u32,
    pub writes_per_minute: u32,
    pub max_open_streams: u32,
    /// Null allows every model.
    pub allowed_models: Option<Vec<String>>,
    pub monthly_token_limit: Option<u64>,
    pub monthly_token_limit_per_user: Option<u64>,
    /// Sessions, files and notes are deleted once they are this old. Null keeps them.
    pub retention_days: Option<u32>,
    /// Private ranges that this project's MCP servers, webhooks and allowed hosts may be in.
    #[schema(value_type = Vec<String>)]
    pub outbound_allow: Vec<IpNet>,
    /// The hosts from which its sessions may choose, besides the configuration's.
    #[serde(default)]
    #[schema(value_type = Vec<String>, required)]
    pub allow_hosts: Vec<HostRule>,
    pub disabled: bool,
    pub created_at: Time,
}

impl Project {
    pub fn new(name: String, created_at: Time) -> Self {
        Self {
            id: ProjectId::random(),
            name,
            max_running_turns: 20,
            writes_per_minute: 60,
            max_open_streams: 100,
            allowed_models: None,
            monthly_token_limit: None,
            monthly_token_limit_per_user: None,
            retention_days: None,
            outbound_allow: Vec::new(),
            allow_hosts: Vec::new(),
            disabled: false,
            created_at,
        }
    }

    pub fn allows_model(&self, id: &str) -> bool {
        self.allowed_models
            .as_ref()
            .is_none_or(|ids| ids.iter().any(|allowed| allowed == id))
    }
}

macro_rules! scopes {
    ($($variant:ident = $name:tt,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        pub enum Scope {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Scope {
            pub const ALL: &[Scope] = &[$(Scope::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Scope::$variant => $name,)*
                }
            }
        }
    };
}

scopes! {
    SessionsRead = "sessions:read",
    SessionsWrite = "sessions:write",
    FilesRead = "files:read",
    FilesWrite = "files:write",
    SkillsRead = "skills:read",
    SkillsWrite = "skills:write",
    McpServersRead = "mcp_servers:read",
    McpServersWrite = "mcp_servers:write",
    WebhooksRead = "webhooks:read",
    WebhooksWrite = "webhooks:write",
    CredentialsRead = "credentials:read",
    CredentialsWrite = "credentials:write",
    AgentsRead = "agents:read",
    AgentsWrite = "agents:write",
    NotesRead = "notes:read",
    NotesWrite = "notes:write",
    UsersRead = "users:read",
    UsersWrite = "users:write",
    SchedulesRead = "schedules:read",
    SchedulesWrite = "schedules:write",
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    pub id: KeyId,
    pub name: Option<String>,
    scopes: Vec<Scope>,
    /// How many scopes there were when it was made. Format 1 had ten.
    #[serde(default = "ten")]
    known_scopes: usize,
    pub hash: String,
    pub created_at: Time,
}

fn ten() -> usize {
    10
}

impl Key {
    pub fn new(bearer: Bearer, name: Option<String>, scopes: Vec<Scope>, created_at: Time) -> Self {
        Self {
            id: bearer.id,
            name,
            scopes,
            known_scopes: Scope::ALL.len(),
            hash: bearer.hash,
            created_at,
        }
    }

    /// A key that was given every scope also has those that came later.
    pub fn scopes(&self) -> &[Scope] {
        let mut known = Scope::ALL.iter().take(self.known_scopes);
        match known.all(|scope| self.scopes.contains(scope)) {
            true => Scope::ALL,
            false => &self.scopes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Chat,
}

/// A short-lived credential for one session. It works only while the key that made it exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: KeyId,
    pub key: KeyId,
    pub session: SessionId,
    pub access: Access,
    pub approve: bool,
    /// The client tools whose results it may give.
    #[serde(default)]
    pub tools: Vec<String>,
    pub hash: String,
    pub created_at: Time,
    pub expires_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BearerKind {
    Key,
    Token,
}

/// What a bearer's text says of itself: `myk_` or `myt_`, the project, and 256 secret bits. Naming the project lets
/// the key and its project be read at once; the id comes from the hash.
pub struct Bearer {
    pub kind: BearerKind,
    pub project: ProjectId,
    pub id: KeyId,
    pub hash: String,
}

impl Bearer {
    /// A new credential, and the text that is shown once.
    pub fn mint(kind: BearerKind, project: ProjectId) -> (Self, String) {
        let prefix = if kind == BearerKind::Key {
            "myk"
        } else {
            "myt"
        };
        let text = format!(
            "{prefix}_{}_{}",
            project.0.simple(),
            URL_SAFE_NO_PAD.encode(crate::random_secret())
        );
        (Self::of(kind, project, &text), text)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (prefix, rest) = text.split_once('_')?;
        let kind = match prefix {
            "myk" => BearerKind::Key,
            "myt" => BearerKind::Token,
            _ => return None,
        };
        Some(Self::of(
            kind,
            ProjectId(rest.split_once('_')?.0.parse().ok()?),
            text,
        ))
    }

    fn of(kind: BearerKind, project: ProjectId, text: &str) -> Self {
        let digest = crate::sha256(text);
        let id = uuid::Builder::from_random_bytes(std::array::from_fn(|i| digest[i])).into_uuid();
        Self {
            kind,
            project,
            id: KeyId(id),
            hash: hex::encode(digest),
        }
    }
}
