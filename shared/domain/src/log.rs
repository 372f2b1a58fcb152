//! A session's log: one gapless sequence of entries, each a few records that were stored together.
//!
//! Two places give records their meaning: `fold` for the engine, and `projection` for clients.

mod cursor;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::cursor::Cursor;
use crate::{
    content::{Block, Media, MediaKind, ToolResult},
    id::{EventId, FileId, TurnId},
    json::RawJson,
    pending::{IfRunning, Ticket},
    resource::{FileRef, Skill},
    time::Time,
    turn::{Budget, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
    workspace::SandboxState,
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
                body: Body::Delta { .. } | Body::ToolDelta(_),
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

    /// If the turn ends here, what follows it.
    pub fn sequel(&self) -> Option<&Sequel> {
        match &self.records.last()?.body {
            Body::End { sequel, .. } => Some(sequel),
            _ => None,
        }
    }

    pub fn ends_turn(&self) -> bool {
        self.sequel().is_some()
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

/// The user's message.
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_token: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Replaced>,
    /// What the sender's protocol needs to know of it later, such as the client's own id for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Value>>,
}

/// The turn from which on the model sees nothing, up to the message that says this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub turn: TurnId,
    /// The message that opened it.
    pub message: EventId,
    /// The same turn, unless that had replaced an earlier one itself.
    pub back_to: TurnId,
    /// Whether the workspace may have changed since then.
    pub workspace_changed: bool,
}

/// A message that waits beside the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// Its event will have the same.
    pub id: EventId,
    pub mode: IfRunning,
    pub prompt: Prompt,
}

impl Ticket {
    pub fn of(pending: &Pending, outlasts_cancel: bool) -> Self {
        Self {
            id: pending.id,
            mode: pending.mode,
            bytes: crate::to_json(pending).len(),
            by_token: pending.prompt.by_token,
            outlasts_cancel,
            is_withdrawn: false,
        }
    }
}

/// What a turn's end does with the messages that are pending.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sequel {
    /// The turn that one of them begins, in the same transaction.
    pub next_turn: Option<TurnId>,
    pub withdrawn: Vec<Pending>,
}

impl Sequel {
    pub fn is_none(&self) -> bool {
        self.next_turn.is_none() && self.withdrawn.is_empty()
    }
}

/// A piece of a call's arguments as the model writes them, or of what its command prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDelta {
    pub call_id: String,
    pub part: ToolPart,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolPart {
    Arguments { name: String },
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub duration_ms: u64,
    pub first_token_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub reason: RetryReason,
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_in_ms: Option<u64>,
}

impl Retry {
    pub fn at_once(reason: RetryReason, attempt: u32) -> Self {
        Self {
            reason,
            attempt,
            provider_status: None,
            retry_in_ms: None,
        }
    }
}

/// That a client has answered a call. A result's content comes with the call's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    pub call_id: String,
    pub approve: Option<bool>,
    pub reason: Option<String>,
    /// As a `Prompt`'s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Box<Value>>,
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
    /// Replies that were stored without it show as no step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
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
    /// It opens a turn.
    Prompt(Prompt),
    /// It joins one.
    Steer(Prompt),
    Answered(Answered),
    Started,
    /// The same, in a session that has an agent.
    StartedAs {
        agent_version: u32,
    },
    /// Means nothing. It gives an entry to a change of state that has no other record, such as a
    /// hand-off.
    Resumed,
    Retrying(Retry),
    Delta {
        of: EventId,
        channel: Channel,
        text: String,
    },
    ToolDelta(ToolDelta),
    Reply(Reply),
    /// `streamed` bytes of its text went out as deltas. Readers get the rest as one last delta,
    /// which saves a write. A call of which none went out has no deltas at all.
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
    /// But for these, which a steer brought just before the turn was stopped.
    InputsLeftOver(Vec<FileRef>),
    /// This is a fork, and its workspace was saved later than its history ends.
    WorkspaceNewer,
    Sandbox(SandboxState),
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
            deserialize_with = "crate::json::even_null"
        )]
        output: Option<RawJson>,
        #[serde(default, skip_serializing_if = "Sequel::is_none")]
        sequel: Sequel,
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
