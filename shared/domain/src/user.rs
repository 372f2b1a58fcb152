//! End users, and the notes that are kept on them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    id::{NoteId, ProjectId, ScheduleId, UserId, UserKey},
    limits::{NOTE_NAME_CHARS, USER_CHARS},
    time::Time,
};

/// Whether it can stand as one part of a URL's path, once escaped.
fn is_name(text: &str, most_chars: usize) -> bool {
    (1..=most_chars).contains(&text.chars().count())
        && !text.contains(char::is_control)
        && !matches!(text, "." | "..")
}

/// The client's own id for an end user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct User(String);

impl User {
    pub fn key(&self, project: ProjectId) -> UserKey {
        UserKey {
            project,
            user: UserId::derived(&self.0),
        }
    }
}

impl TryFrom<String> for User {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match is_name(&text, USER_CHARS) {
            true => Ok(Self(text)),
            false => Err(format!(
                "must be 1 to {USER_CHARS} characters, with no control character, and not `.` or `..`"
            )),
        }
    }
}

impl FromStr for User {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserSchedule {
    pub id: ScheduleId,
    pub created_at: Time,
}

/// A schedule on a session that has no user yet, so that it can be given one along with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionSchedule(pub UserSchedule);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub name: String,
    pub content: String,
    /// Rises with each write.
    pub version: u64,
    pub created_at: Time,
    pub updated_at: Time,
}

impl Note {
    /// The error says what a name must be.
    pub fn id_of(name: &str) -> Result<NoteId, String> {
        match is_name(name, NOTE_NAME_CHARS) && !name.contains('/') {
            true => Ok(NoteId::derived(name)),
            false => Err(format!(
                "must be 1 to {NOTE_NAME_CHARS} characters, with no `/` or control character, and not `.` or `..`"
            )),
        }
    }
}

/// The names of a user's notes. Every write of a note also changes this, which keeps writes in order
/// and their number within its limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notebook {
    pub id: UserId,
    /// With when each was last written, oldest first.
    pub notes: Vec<(String, Time)>,
}
