//! A session's log: one gapless sequence of entries, each a few records that were stored together.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    id::{EventId, TurnId},
    resource::{FileRef, Skill},
    time::Time,
    turn::{Budget, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    /// The permanent entry before this one. It tells a gap left by expired deltas from an entry that is not visible yet.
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

    /// Whether the turn ends or waits here. Such an entry is shown only once the session's state agrees.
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

    pub fn has_image(&self) -> bool {
        matches!(
            self.body,
            Body::ToolResult(ToolResult { image: Some(_), .. })
        )
    }

    pub fn under(parent: Option<&str>, body: Body) -> Self {
        Self {
            id: EventId::random(),
            parent: parent.map(str::to_owned),
            body,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    Thinking,
    Message,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub content: String,
    pub files: Vec<FileRef>,
    pub skills: Vec<Skill>,
    pub budget: Budget,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid JSON or not.
    pub arguments: String,
}

impl Call {
    /// The arguments as an object. None at all count as `{}`; broken ones are an error.
    pub fn input(&self) -> serde_json::Result<serde_json::Map<String, serde_json::Value>> {
        if self.arguments.trim().is_empty() {
            Ok(Default::default())
        } else {
            serde_json::from_str(&self.arguments)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub mime_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: String,
    pub content: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
}

/// One part of a model's reply, kept as it came so that it can be replayed exactly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    /// `signature` is set only once the provider has closed the block.
    Thinking {
        text: String,
        signature: Option<String>,
    },
    RedactedThinking {
        data: String,
    },
    Text {
        text: String,
    },
    Call(Call),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Prompt(Prompt),
    Started,
    /// Shows as nothing. It gives an entry to a change of state that has no other record, such as a hand-off.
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
    /// Opens a model's reply; its blocks follow. `stop` is `None` for one that a cancel cut short.
    Reply {
        model: String,
        usage: Usage,
        stop: Option<StopReason>,
    },
    /// `streamed` bytes of its text went out as deltas. Readers get the rest as one last delta, which saves a write.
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
    /// The sandbox is ready for this turn; `outputs` held these files, by path, with these stamps.
    SandboxReady {
        outputs: BTreeMap<String, String>,
    },
    /// The workspace is published as it is now.
    WorkspaceSaved,
    File {
        file: FileRef,
        path: String,
        stamp: String,
    },
    /// The turn ended with no worker to deliver its outputs, so the next one that uses the sandbox does.
    OutputsLeft,
    /// Something that the model, and only the model, is told.
    Notice {
        text: String,
    },
    Compacted {
        summary: String,
        usage: Usage,
    },
    Warning {
        code: WarningCode,
        message: String,
    },
    Waiting {
        calls: Vec<PendingCall>,
    },
    End {
        outcome: Outcome,
        usage: Option<Usage>,
    },
}

/// The tokens that these records paid for.
pub fn usage_of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Usage {
    let mut total = Usage::default();
    for record in records {
        if let Body::Reply { usage, .. } | Body::Compacted { usage, .. } = record.body {
            total += usage;
        }
    }
    total
}

/// Drops the images of all but the newest results. A worker's memory and a provider's request both hold only so many.
pub fn keep_newest_images<'a>(records: impl DoubleEndedIterator<Item = &'a mut Record>) {
    let mut bytes = 0;
    for record in records.rev() {
        if let Body::ToolResult(ToolResult { image, .. }) = &mut record.body {
            bytes += image.as_ref().map_or(0, |image| image.base64.len());
            image.take_if(|_| bytes > crate::limits::PROMPT_IMAGE_BYTES);
        }
    }
}

/// Adds an entry to those being loaded, within the same bound.
pub fn with_entry(mut entries: Vec<Entry>, entry: Entry) -> Vec<Entry> {
    let has_image = entry.records.iter().any(Record::has_image);
    entries.push(entry);
    if has_image {
        keep_newest_images(entries.iter_mut().flat_map(|entry| &mut entry.records));
    }
    entries
}

pub const INTERRUPTED: &str = "This call was interrupted before it gave a result. It may have run in part or in full; \
    check its effects before you repeat it.";
pub const NOT_RUN: &str = "This call was not run, because the turn ended first.";

/// An error result for each call among a turn's records that has none, innermost sub-agent first.
pub fn close_open_calls<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Record> {
    let mut open: Vec<(&Record, &str, bool)> = Vec::new();
    for record in records {
        match &record.body {
            Body::Block {
                block: Block::Call(call),
                ..
            } => open.push((record, &call.id, false)),
            Body::ToolStarted { call_id } => {
                open.iter_mut().for_each(|call| call.2 |= call.1 == call_id)
            }
            Body::ToolResult(result) => open.retain(|call| call.1 != result.call_id),
            _ => {}
        }
    }
    let scopes: Vec<_> = open.chunk_by(|a, b| a.0.parent == b.0.parent).collect();
    let results = scopes
        .into_iter()
        .rev()
        .flatten()
        .map(|&(record, call_id, started)| {
            let content = if started { INTERRUPTED } else { NOT_RUN }.to_owned();
            let result = ToolResult {
                call_id: call_id.to_owned(),
                content,
                is_error: true,
                image: None,
            };
            Record::under(record.parent.as_deref(), Body::ToolResult(result))
        });
    results.collect()
}

/// The position of one event: its entry, and its place among that entry's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub seq: u64,
    pub index: u32,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{:x}-{:x}", self.seq, self.index)
    }
}

impl FromStr for Cursor {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        let (seq, index) = text
            .strip_prefix('c')
            .and_then(|rest| rest.split_once('-'))
            .ok_or(())?;
        let seq = u64::from_str_radix(seq, 16)
            .ok()
            .filter(|seq| (1..1 << 40).contains(seq))
            .ok_or(())?;
        Ok(Self {
            seq,
            index: u32::from_str_radix(index, 16).map_err(drop)?,
        })
    }
}
