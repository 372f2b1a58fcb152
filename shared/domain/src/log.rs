//! A session's log: one gapless sequence of entries, each a few records that were stored together.
//!
//! Two places give records their meaning: `fold` for the engine, and `projection` for clients.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    content::{Block, Media, MediaKind, ToolResult},
    id::{EventId, FileId, TurnId},
    resource::{FileRef, Skill},
    time::Time,
    turn::{Budget, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    /// The permanent entry before this one. It tells a gap left by expired deltas from an entry
    /// that is not visible yet.
    pub prev: u64,
    pub epoch: u64,
    pub turn: TurnId,
    pub at: Time,
    pub records: Vec<Record>,
}

impl Entry {
    /// Deltas have entries of their own, which expire and which prompts and history never read.
    pub fn is_permanent(&self) -> bool {
        !matches!(
            self.records.first(),
            Some(Record {
                body: Body::Delta { .. },
                ..
            })
        )
    }

    /// How many bytes of text its deltas hold.
    pub fn delta_bytes(&self) -> usize {
        let bytes = |record: &Record| match &record.body {
            Body::Delta { text, .. } => text.len(),
            _ => 0,
        };
        self.records.iter().map(bytes).sum()
    }

    /// Whether the turn ends or waits here. Such an entry is shown only once the session's state
    /// agrees.
    pub fn settles(&self) -> bool {
        matches!(
            self.records.last(),
            Some(Record {
                body: Body::End { .. } | Body::Waiting { .. },
                ..
            })
        )
    }

    pub fn ends_turn(&self) -> bool {
        matches!(
            self.records.last(),
            Some(Record {
                body: Body::End { .. },
                ..
            })
        )
    }
}

/// Where the next entry goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub seq: u64,
    pub prev: u64,
}

impl Head {
    pub fn after_permanent(seq: u64) -> Self {
        Self {
            seq: seq + 1,
            prev: seq,
        }
    }

    pub fn after(entry: &Entry) -> Self {
        Self {
            seq: entry.seq + 1,
            prev: if entry.is_permanent() {
                entry.seq
            } else {
                entry.prev
            },
        }
    }

    pub fn entry(self, epoch: u64, turn: TurnId, at: Time, records: Vec<Record>) -> Entry {
        Entry {
            seq: self.seq,
            prev: self.prev,
            epoch,
            turn,
            at,
            records,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: EventId,
    /// The `task` call whose sub-agent wrote this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub body: Body,
}

impl Record {
    pub fn new(body: Body) -> Self {
        Self::under(None, body)
    }

    pub fn under(parent: Option<&str>, body: Body) -> Self {
        Self {
            id: EventId::random(),
            parent: parent.map(str::to_owned),
            body,
        }
    }
}

/// Which kind of text a model is streaming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Thinking,
    Message,
}

/// The user's message that opens a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub content: String,
    pub files: Vec<FileRef>,
    pub skills: Vec<Skill>,
    pub budget: Budget,
    /// The model is told this. Messages from format 1 have none.
    pub sent_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
}

/// Opens a model's reply. Its blocks follow in the same entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub usage: Usage,
    /// `None` for a reply that was cut short from outside, as by a cancel.
    pub stop: Option<StopReason>,
    /// Set on replies from format 1, whose requests left refused content out with no `Withheld`
    /// record. Such a reply does not show that the provider accepts that content.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omitted_refused: bool,
    /// The provider paused the reply, and wants to be asked for the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// The provider refused the signatures of earlier thinking, so that is sent no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dropped_thinking: bool,
}

/// What a model can be shown of an attachment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preview {
    /// It is neither an image nor a PDF.
    Nothing,
    Shown(Media),
    NotShown(MediaKind),
}

/// What later prompts leave out, by the ids of the records that said it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    pub whole: Vec<EventId>,
    /// These keep their text.
    pub media: Vec<EventId>,
}

/// A change to what is known of the files in `outputs/`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputsUpdate {
    /// Files that need no delivery while they have these stamps, by path. `None` is a file that
    /// has gone.
    pub stamps: BTreeMap<String, Option<String>>,
    /// Whether the saved workspace holds outputs that have not been delivered.
    pub owed: bool,
    /// Set on updates from format 1, which did not record deliveries: its outputs count as owed only
    /// until their turn's end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lapses: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Prompt(Prompt),
    Started,
    /// Means nothing. It gives an entry to a change of state that has no other record, such as a
    /// hand-off.
    Resumed,
    Retrying {
        reason: RetryReason,
        attempt: u32,
    },
    Delta {
        of: EventId,
        channel: Channel,
        text: String,
    },
    Reply(Reply),
    /// `streamed` bytes of its text went out as deltas. Readers get the rest as one last delta,
    /// which saves a write.
    Block {
        block: Block,
        streamed: usize,
        partial: bool,
        hidden: bool,
    },
    /// From here on the call may have run, so it never runs again.
    ToolStarted {
        call_id: String,
    },
    ToolResult(ToolResult),
    InputExamined {
        file: FileId,
        preview: Preview,
    },
    /// What the saved workspace has in `inputs/`, as names and sizes. `None` if it is too much to list.
    InputsListed(Option<BTreeMap<String, u64>>),
    /// An attachment has this name in `inputs/`, or will by the time that a tool runs. `None` if it
    /// could not be put there.
    InputPlaced {
        file: FileId,
        name: Option<String>,
    },
    /// The saved workspace is the sandbox's as it is now, with every attachment so far in it.
    WorkspaceSaved,
    /// This is a fork, and its workspace was saved later than its history ends.
    WorkspaceNewer,
    Outputs(OutputsUpdate),
    /// A delivered file, and the path and stamp that it had in `outputs/`.
    File {
        file: FileRef,
        path: String,
        stamp: String,
    },
    /// Something that only the model is told.
    Notice {
        text: String,
    },
    /// The answer broke its schema. The model is told this, and asked again.
    Repair {
        text: String,
    },
    /// Something that both the client and the model are told.
    Warning {
        code: WarningCode,
        message: String,
    },
    Withheld(Withheld),
    Compacted {
        summary: String,
        usage: Usage,
    },
    Waiting {
        calls: Vec<PendingCall>,
    },
    End {
        outcome: Outcome,
        usage: Option<Usage>,
        /// A typed answer that has been validated.
        #[serde(
            default,
            skip_serializing_if = "Option::is_none",
            deserialize_with = "crate::even_null"
        )]
        output: Option<Value>,
    },
}

impl Body {
    pub fn warning(code: WarningCode, message: impl Into<String>) -> Self {
        Self::Warning {
            code,
            message: message.into(),
        }
    }

    pub fn rolled_back() -> Self {
        let message = "/workspace was restored from its last saved state, which is older than this \
            conversation. Changes from the most recent tool calls may be missing, and no process is \
            still running. Check before relying on them.";
        Self::warning(WarningCode::WorkspaceRolledBack, message)
    }

    pub fn outputs(stamps: BTreeMap<String, Option<String>>, owed: bool) -> Self {
        Self::Outputs(OutputsUpdate {
            stamps,
            owed,
            lapses: false,
        })
    }
}

/// The position of one event: its entry, and its place among that entry's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub seq: u64,
    pub index: u32,
    /// Set for a reader who was shown text before it was stored: how many bytes it has of the text
    /// that begins with this entry. The entry may not exist yet.
    pub text_seen: usize,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{:x}-{:x}", self.seq, self.index)?;
        if self.text_seen > 0 {
            write!(f, "-{:x}", self.text_seen)?;
        }
        Ok(())
    }
}

impl FromStr for Cursor {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        let (seq, index) = text
            .strip_prefix('c')
            .and_then(|rest| rest.split_once('-'))
            .ok_or(())?;
        let (index, text_seen) = index.split_once('-').unwrap_or((index, "0"));
        let seq = u64::from_str_radix(seq, 16)
            .ok()
            .filter(|seq| (1..1 << 40).contains(seq))
            .ok_or(())?;
        Ok(Self {
            seq,
            index: u32::from_str_radix(index, 16).map_err(drop)?,
            text_seen: u32::from_str_radix(text_seen, 16).map_err(drop)? as usize,
        })
    }
}
