//! Where everything is kept.
//!
//! | Partition | Sort key | Holds |
//! |---|---|---|
//! | `<project>#<session>` | `ANSWER#<call>`, `ATTACHED#<file>`, `BACKLOG#<message>`, `CONFIG`, `CONFIG#<overlay>`, `E#<seq>`, `STATE` | one session |
//! | `<project>#SESSIONS#<shard>` | `<created>#<session>` | the listing; `ord` is the last write |
//! | `<project>#SESSIONS#<user>` | the same | the same for one user, who is named by a hash |
//! | `<project>#METADATA#<hash>` | `<created>#<session>` | the sessions with one metadata pair |
//! | `<project>#<KIND>`, `<project>#<KIND>#<owner>` | an id | keys, files, skills and the like; `ord` is the creation |
//! | `<project>#SLOTS#<shard>`, `<project>#RATE#<name>`, `<project>#RECEIPT#<hash>` | `-` | counters, idempotency |
//! | `<project>#USAGE`, `<project>#STREAMS` | `<date>#<shard>#<model>`, a stream permit | tokens used, open streams |
//! | `<project>#USAGE#<user>`, `<project>#RANKING#<month>` | as for the project, a user | one user's tokens; `ord` is their sum |
//! | `<project>#ERASURE#<user>`, `<project>#AGENTS` | `-` | a user's tombstone, a count of changes to agents |
//! | `DEPLOYMENT#PROJECT`, `DEPLOYMENT` | a project, `CONFIG` | projects, the configuration |
//!
//! `STATE` sorts just after the entries, so one query gives a reader the news and the state together.

use myelin_domain::{
    id::{EventId, FileId, OverlayId, ProjectId, SessionId, SessionKey, UserKey},
    sha256_hex,
    time::Time,
    turn::Needs,
};
use serde_json::{Value, json};

/// The local index. It is sparse: of a session's items, only permanent entries are in it.
pub(crate) const ORDERED_INDEX: &str = "ordered";
/// The global index of what the sweeper may have to look at.
pub(crate) const DUE_INDEX: &str = "due";
/// One partition takes 1,000 writes a second, so the listing and the sweeper's index are each spread over several.
pub(crate) const SHARDS: u8 = 4;
pub(crate) const STATE: &str = "STATE";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub pk: String,
    pub sk: String,
}

impl Key {
    pub fn new(pk: impl Into<String>, sk: impl Into<String>) -> Self {
        Self {
            pk: pk.into(),
            sk: sk.into(),
        }
    }
}

pub(crate) fn session(key: SessionKey) -> String {
    format!("{}#{}", key.project, key.session)
}

pub(crate) fn state(key: SessionKey) -> Key {
    Key::new(session(key), STATE)
}

pub(crate) fn config(key: SessionKey) -> Key {
    Key::new(session(key), "CONFIG")
}

pub(crate) fn overlay(key: SessionKey, id: OverlayId) -> Key {
    Key::new(session(key), format!("CONFIG#{id}"))
}

pub(crate) fn entry(key: SessionKey, seq: u64) -> Key {
    Key::new(session(key), format!("E#{seq:013}"))
}

/// A client's tool can have an approval and then a result. Earlier formats kept either under the result's key.
pub(crate) fn answer(key: SessionKey, call_id: &str, kind: Needs) -> Key {
    let suffix = match kind {
        Needs::Result => "",
        Needs::Approval => "#approval",
    };
    Key::new(session(key), format!("ANSWER#{call_id}{suffix}"))
}

pub(crate) fn pending(key: SessionKey, id: EventId) -> Key {
    Key::new(session(key), format!("BACKLOG#{id}"))
}

pub(crate) fn attached(key: SessionKey, file: FileId) -> Key {
    Key::new(session(key), format!("ATTACHED#{file}"))
}

pub(crate) fn shard_of(session: SessionId) -> u8 {
    session.0.as_bytes()[0] % SHARDS
}

pub(crate) fn listing(project: ProjectId, shard: u8) -> String {
    format!("{project}#SESSIONS#{shard}")
}

pub(crate) fn metadata_listing(project: ProjectId, name: &str, value: &str) -> String {
    format!(
        "{project}#METADATA#{}",
        sha256_hex(format!("{}:{name}{value}", name.len()))
    )
}

pub(crate) fn listing_position(created_at: Time, session: SessionId) -> String {
    format!("{:018}#{session}", created_at.0)
}

pub(crate) fn slots(project: ProjectId, shard: u32) -> Key {
    Key::new(format!("{project}#SLOTS#{shard}"), "-")
}

pub(crate) fn rate(project: ProjectId, name: &str) -> Key {
    Key::new(format!("{project}#RATE#{name}"), "-")
}

/// Whether a lone update in this partition only counts a request or reorders a listing, so that
/// nothing is lost if a power cut undoes it.
pub fn is_advisory(pk: &str) -> bool {
    matches!(pk.split('#').nth(1), Some("RATE" | "SESSIONS"))
}

pub(crate) fn receipt(project: ProjectId, name: &str) -> Key {
    Key::new(format!("{project}#RECEIPT#{}", sha256_hex(name)), "-")
}

pub(crate) fn usage(project: ProjectId) -> String {
    format!("{project}#USAGE")
}

pub(crate) fn user_listing(key: UserKey) -> String {
    format!("{}#SESSIONS#{}", key.project, key.user)
}

pub(crate) fn user_usage(key: UserKey) -> String {
    format!("{}#USAGE#{}", key.project, key.user)
}

/// `date` begins with the year and the month.
pub(crate) fn rank(key: UserKey, date: &str) -> Key {
    Key::new(ranking(key.project, date), key.user.to_string())
}

pub(crate) fn ranking(project: ProjectId, date: &str) -> String {
    format!("{project}#RANKING#{date:.7}")
}

pub(crate) const ERASURE: &str = "ERASURE";

/// Whether the partition is that of a user's tombstone.
pub fn is_erasure(pk: &str) -> bool {
    pk.split('#').nth(1) == Some(ERASURE)
}

pub(crate) fn erasure(key: UserKey) -> Key {
    Key::new(format!("{}#{ERASURE}#{}", key.project, key.user), "-")
}

pub(crate) fn agents_revision(project: ProjectId) -> Key {
    Key::new(format!("{project}#AGENTS"), "-")
}

pub(crate) fn streams(project: ProjectId) -> String {
    format!("{project}#STREAMS")
}

pub(crate) fn deployment_config() -> Key {
    Key::new("DEPLOYMENT", "CONFIG")
}

/// The keys of objects. All that belongs to a session is under one prefix, which its purge empties.
pub mod object_keys {
    use myelin_domain::id::{FileId, ProjectId, SessionKey, SkillId};

    pub fn session_prefix(key: SessionKey) -> String {
        format!("sessions/{}/{}/", key.project, key.session)
    }

    pub fn blob(key: SessionKey, name: &str) -> String {
        format!("{}blobs/{name}", session_prefix(key))
    }

    pub fn media(key: SessionKey, name: &str) -> String {
        format!("{}media/{name}", session_prefix(key))
    }

    pub fn snapshot(key: SessionKey) -> String {
        format!("{}snapshot", session_prefix(key))
    }

    pub fn workspace(key: SessionKey, name: &str) -> String {
        format!("{}workspace/{name}", session_prefix(key))
    }

    pub fn file(project: ProjectId, id: FileId) -> String {
        format!("files/{project}/{id}")
    }

    pub fn upload(project: ProjectId, id: FileId) -> String {
        format!("uploads/{project}/{id}")
    }

    pub fn skill(project: ProjectId, id: SkillId) -> String {
        format!("skills/{project}/{id}.tar.gz")
    }
}

/// The table as a `CreateTable` request. A test holds the template to it.
pub fn table_definition(name: &str) -> Value {
    let schema = |hash: &str, range: &str| json!([{"AttributeName": hash, "KeyType": "HASH"}, {"AttributeName": range, "KeyType": "RANGE"}]);
    let attributes = [
        ("pk", "S"),
        ("sk", "S"),
        ("ord", "N"),
        ("due_shard", "S"),
        ("due_at", "N"),
    ];
    json!({
        "TableName": name,
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": attributes.map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind})),
        "KeySchema": schema("pk", "sk"),
        "LocalSecondaryIndexes": [
            {"IndexName": ORDERED_INDEX, "KeySchema": schema("pk", "ord"), "Projection": {"ProjectionType": "ALL"}}
        ],
        "GlobalSecondaryIndexes": [{
            "IndexName": DUE_INDEX,
            "KeySchema": schema("due_shard", "due_at"),
            "Projection": {"ProjectionType": "KEYS_ONLY"},
        }],
    })
}
