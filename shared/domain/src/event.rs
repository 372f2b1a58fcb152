//! The events that clients see, projected from the log.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    id::{EventId, SkillId, TurnId},
    log::{Block, Body, Channel, Cursor, Entry, Record},
    resource::FileRef,
    time::Time,
    turn::{Failure, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    pub turn_id: TurnId,
    pub created_at: Time,
    /// Set on a sub-agent's calls and results.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_call_id: Option<String>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SkillRef {
    pub id: SkillId,
    pub name: String,
}

macro_rules! kinds {
    ($($name:tt => $variant:ident { $($fields:tt)* },)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(tag = "type")]
        pub enum Kind {
            $(#[serde(rename = $name)] $variant { $($fields)* },)*
        }

        impl Kind {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Kind::$variant { .. } => $name,)*
                }
            }
        }
    };
}

kinds! {
    "user.message" => UserMessage { content: String, files: Vec<FileRef>, skills: Vec<SkillRef> },
    "turn.started" => Started {},
    "agent.thinking.delta" => ThinkingDelta { event_id: EventId, delta: String },
    "agent.message.delta" => MessageDelta { event_id: EventId, delta: String },
    "agent.thinking" => Thinking { content: String },
    "agent.message" => Message { content: String, partial: bool },
    "agent.tool_call" => ToolCall { call_id: String, name: String, input: Value },
    "agent.tool_result" => ToolResult { call_id: String, content: String, is_error: bool },
    "agent.file" => File { file: FileRef },
    "context.compacted" => Compacted {},
    "turn.warning" => Warning { code: WarningCode, message: String },
    "turn.retrying" => Retrying { reason: RetryReason, attempt: u32 },
    "turn.waiting" => Waiting { calls: Vec<PendingCall> },
    "turn.completed" => Completed { usage: Usage, stop_reason: StopReason },
    "turn.cancelled" => Cancelled { usage: Option<Usage> },
    "turn.failed" => Failed { usage: Usage, error: Failure },
}

impl Kind {
    pub fn is_terminal(&self) -> bool {
        matches!(
            self,
            Kind::Completed { .. } | Kind::Cancelled { .. } | Kind::Failed { .. }
        )
    }

    fn delta(channel: Channel, event_id: EventId, text: &str) -> Self {
        match channel {
            Channel::Thinking => Kind::ThinkingDelta {
                event_id,
                delta: text.to_owned(),
            },
            Channel::Message => Kind::MessageDelta {
                event_id,
                delta: text.to_owned(),
            },
        }
    }
}

/// In the document each variant is a whole object, which client generators handle better than `allOf`.
impl utoipa::PartialSchema for Event {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{Ref, RefOr, Schema};
        let mut schema = Kind::schema();
        if let RefOr::T(Schema::OneOf(variants)) = &mut schema {
            for variant in &mut variants.items {
                let RefOr::T(Schema::Object(object)) = variant else {
                    continue;
                };
                let tag = serde_json::to_value(&object.properties["type"]).unwrap_or_default();
                object.title = tag["enum"][0]
                    .as_str()
                    .map(|name| format!("{} event", name.replace(['.', '_'], " ")));
                for (field, schema) in [
                    ("id", "EventId"),
                    ("turn_id", "TurnId"),
                    ("created_at", "Time"),
                ] {
                    object
                        .properties
                        .insert(field.to_owned(), Ref::from_schema_name(schema).into());
                    object.required.push(field.to_owned());
                }
                object
                    .properties
                    .insert("parent_call_id".to_owned(), String::schema());
            }
        }
        schema
    }
}

impl ToSchema for Event {
    fn schemas(schemas: &mut Vec<(String, utoipa::openapi::RefOr<utoipa::openapi::Schema>)>) {
        use utoipa::PartialSchema;
        schemas.extend([
            ("TurnId".to_owned(), TurnId::schema()),
            ("Time".to_owned(), Time::schema()),
        ]);
        Kind::schemas(schemas);
    }
}

impl Record {
    /// The whole event that this record shows as, if any.
    pub fn whole(&self) -> Option<Kind> {
        Some(match &self.body {
            Body::Block {
                block: Block::Call(call),
                ..
            } => Kind::ToolCall {
                call_id: call.id.clone(),
                name: call.name.clone(),
                input: call
                    .input()
                    .map_or_else(|_| Value::String(call.arguments.clone()), Value::Object),
            },
            Body::ToolResult(result) => Kind::ToolResult {
                call_id: result.call_id.clone(),
                content: result.content.clone(),
                is_error: result.is_error,
            },
            _ if self.parent.is_some() => return None,
            Body::Prompt(prompt) => Kind::UserMessage {
                content: prompt.content.clone(),
                files: prompt.files.clone(),
                skills: prompt
                    .skills
                    .iter()
                    .map(|skill| SkillRef {
                        id: skill.id,
                        name: skill.name.clone(),
                    })
                    .collect(),
            },
            Body::Started => Kind::Started {},
            &Body::Retrying { reason, attempt } => Kind::Retrying { reason, attempt },
            &Body::Block { partial, .. } => match self.shown_text()? {
                (Channel::Thinking, text) => Kind::Thinking {
                    content: text.to_owned(),
                },
                (Channel::Message, text) => Kind::Message {
                    content: text.to_owned(),
                    partial,
                },
            },
            Body::File { file, .. } => Kind::File { file: file.clone() },
            Body::Compacted { .. } => Kind::Compacted {},
            Body::Warning { code, message } => Kind::Warning {
                code: *code,
                message: message.clone(),
            },
            Body::Waiting { calls } => Kind::Waiting {
                calls: calls.clone(),
            },
            &Body::End { ref outcome, usage } => match outcome {
                &Outcome::Completed(stop_reason) => Kind::Completed {
                    usage: usage.unwrap_or_default(),
                    stop_reason,
                },
                Outcome::Cancelled => Kind::Cancelled { usage },
                Outcome::Failed(error) => Kind::Failed {
                    usage: usage.unwrap_or_default(),
                    error: error.clone(),
                },
            },
            Body::Resumed
            | Body::Delta { .. }
            | Body::Reply { .. }
            | Body::ToolStarted { .. }
            | Body::SandboxReady { .. }
            | Body::WorkspaceSaved
            | Body::OutputsLeft
            | Body::Notice { .. } => return None,
        })
    }

    /// The text of a block that clients are shown.
    pub fn shown_text(&self) -> Option<(Channel, &str)> {
        let Body::Block {
            block,
            hidden: false,
            ..
        } = &self.body
        else {
            return None;
        };
        let (channel, text) = match block {
            Block::Thinking { text, .. } => (Channel::Thinking, text),
            Block::Text { text } => (Channel::Message, text),
            Block::RedactedThinking { .. } | Block::Call(_) => return None,
        };
        (self.parent.is_none() && !text.is_empty()).then_some((channel, text.as_str()))
    }

    /// The fragment that this record shows as on the stream: the id of its whole event, and its text.
    pub fn fragment(&self) -> Option<(Channel, EventId, &str)> {
        match &self.body {
            Body::Delta { of, channel, text } => Some((*channel, *of, text)),
            Body::Block { streamed, .. } => {
                let (channel, text) = self.shown_text()?;
                Some((
                    channel,
                    self.id,
                    text.get(*streamed..).filter(|rest| !rest.is_empty())?,
                ))
            }
            _ => None,
        }
    }
}

impl Entry {
    /// This entry's events in order. An event has the same cursor with deltas and without.
    pub fn events(&self, deltas: bool) -> impl DoubleEndedIterator<Item = (Cursor, Event)> + '_ {
        self.records
            .iter()
            .enumerate()
            .flat_map(move |(position, record)| {
                let event = |place: usize, id: EventId, kind: Kind| {
                    let parent_call_id = record.parent.clone();
                    let cursor = Cursor {
                        seq: self.seq,
                        index: (2 * position + place) as u32,
                    };
                    (
                        cursor,
                        Event {
                            id,
                            turn_id: self.turn,
                            created_at: self.at,
                            parent_call_id,
                            kind,
                        },
                    )
                };
                let fragment = record.fragment().filter(|_| deltas);
                let delta = fragment.map(|(channel, of, text)| {
                    event(0, record.id.sibling(), Kind::delta(channel, of, text))
                });
                delta
                    .into_iter()
                    .chain(record.whole().map(|kind| event(1, record.id, kind)))
            })
    }
}
