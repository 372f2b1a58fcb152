//! Typed ids: a prefix and the 32 hex digits of a UUID v4.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use uuid::Uuid;

#[derive(Debug, thiserror::Error)]
#[error("expected {0}_ and 32 hex digits")]
pub struct BadId(&'static str);

fn parse(prefix: &'static str, text: &str) -> Result<Uuid, BadId> {
    let digits = text
        .strip_prefix(prefix)
        .and_then(|rest| rest.strip_prefix('_'));
    digits
        .filter(|digits| digits.len() == 32 && !digits.bytes().any(|b| b.is_ascii_uppercase()))
        .and_then(|digits| Uuid::try_parse(digits).ok())
        .ok_or(BadId(prefix))
}

macro_rules! ids {
    ($($name:ident = $prefix:literal,)*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub Uuid);

        impl $name {
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }

            /// The one that everybody derives from these bytes.
            pub fn derived(seed: impl AsRef<[u8]>) -> Self {
                let digest = crate::sha256(seed);
                Self(uuid::Builder::from_random_bytes(std::array::from_fn(|i| digest[i])).into_uuid())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "_{}"), self.0.simple())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                parse($prefix, text).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Cow::<str>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                let pattern = concat!("^", $prefix, "_[0-9a-f]{32}$");
                ObjectBuilder::new().schema_type(Type::String).pattern(Some(pattern)).into()
            }
        }

        impl utoipa::ToSchema for $name {}
    )*};
}

ids! {
    AgentId = "agent",
    CredentialId = "cred",
    DeliveryId = "dlv",
    EnvironmentId = "env",
    EventId = "evt",
    ExternalKey = "ext",
    FileId = "file",
    KeyId = "key",
    McpServerId = "mcp",
    NoteId = "note",
    OverlayId = "ovl",
    ProjectId = "prj",
    RunId = "run",
    ScheduleId = "sched",
    SessionId = "ses",
    SkillId = "skill",
    TurnId = "turn",
    UserId = "usr",
    WebhookId = "wh",
}

const LOW_BITS: u128 = (1 << 40) - 1;

/// A turn's id carries the position of its first log entry, masked by its own random bits, so that `?turn_id=` needs
/// no index. Readers check the position against the entry that they find there.
impl TurnId {
    pub fn starting_at(seq: u64) -> Self {
        let random = Uuid::new_v4().as_u128();
        Self(Uuid::from_u128(
            random & !LOW_BITS | (random >> 88 ^ u128::from(seq)) & LOW_BITS,
        ))
    }

    pub fn first_seq(self) -> u64 {
        let bits = self.0.as_u128();
        ((bits >> 88 ^ bits) & LOW_BITS) as u64
    }
}

impl EventId {
    /// This event's id in a fork. It depends on nothing else, so records can go on naming each other.
    pub fn in_fork(self, fork: SessionId) -> Self {
        Self::derived([self.0.into_bytes(), fork.0.into_bytes()].concat())
    }

    /// The id of something that another protocol shows about this event.
    pub fn for_its(self, aspect: &str) -> Self {
        Self::derived([self.0.as_bytes(), aspect.as_bytes()].concat())
    }

    /// A second id that every reader derives alike, for an event that is projected from the same record.
    pub fn sibling(self) -> Self {
        Self(Uuid::from_u128(self.0.as_u128() ^ LOW_BITS))
    }
}

/// A session together with its project: the only way to name one to the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionKey {
    pub project: ProjectId,
    pub session: SessionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnKey {
    #[serde(flatten)]
    pub session: SessionKey,
    pub turn: TurnId,
}

impl SessionKey {
    pub fn turn(self, turn: TurnId) -> TurnKey {
        TurnKey {
            session: self,
            turn,
        }
    }
}

/// An end user, by a hash of the client's id for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserKey {
    pub project: ProjectId,
    pub user: UserId,
}
