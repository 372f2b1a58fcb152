//! The events of `/v1`: a mapping of the projection.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    id::{EventId, SkillId, TurnId},
    log::{Channel, Cursor, Entry},
    projection::{Update, UpdateKind, whole_updates},
    resource::{FileRef, OutputFile},
    time::Time,
    turn::{Failure, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    pub turn_id: TurnId,
    pub created_at: Time,
    /// Set on a sub-agent's calls, results and warnings.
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
    "agent.file" => File { file: OutputFile },
    "context.compacted" => Compacted {},
    "turn.warning" => Warning { code: WarningCode, message: String },
    "turn.retrying" => Retrying { reason: RetryReason, attempt: u32 },
    "turn.waiting" => Waiting { calls: Vec<PendingCall> },
    "turn.completed" => Completed {
        usage: Usage,
        stop_reason: StopReason,
        /// The answer, validated against the `output_schema`.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::even_null")]
        output: Option<Value>,
    },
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

impl Event {
    /// The event that an update shows as, if any.
    pub fn of(update: Update) -> Option<Self> {
        Some(Self {
            id: update.id,
            turn_id: update.turn,
            created_at: update.at,
            parent_call_id: update.parent_call_id,
            kind: Kind::of(update.kind)?,
        })
    }

    /// An entry's events without deltas, in order.
    pub fn whole_in(entry: &Entry) -> impl DoubleEndedIterator<Item = (Cursor, Self)> + use<> {
        whole_updates(entry)
            .into_iter()
            .filter_map(|update| Some((update.cursor, Self::of(update)?)))
    }
}

impl Kind {
    pub fn of(update: UpdateKind) -> Option<Self> {
        Some(match update {
            UpdateKind::Message(prompt) => {
                let skills = prompt.skills.into_iter().map(|skill| SkillRef {
                    id: skill.id,
                    name: skill.name,
                });
                Kind::UserMessage {
                    content: prompt.content,
                    files: prompt.files,
                    skills: skills.collect(),
                }
            }
            UpdateKind::Started => Kind::Started {},
            UpdateKind::Delta { block, text } => match block.channel {
                Channel::Thinking => Kind::ThinkingDelta {
                    event_id: block.id,
                    delta: text,
                },
                Channel::Message => Kind::MessageDelta {
                    event_id: block.id,
                    delta: text,
                },
            },
            UpdateKind::BlockEnd {
                block,
                text,
                partial,
                ..
            } => match block.channel {
                Channel::Thinking => Kind::Thinking { content: text },
                Channel::Message => Kind::Message {
                    content: text,
                    partial,
                },
            },
            UpdateKind::Call(call) => Kind::ToolCall {
                input: call
                    .input()
                    .map_or(Value::String(call.arguments), Value::Object),
                call_id: call.id,
                name: call.name,
            },
            UpdateKind::Result(result) => Kind::ToolResult {
                content: result.text(),
                is_error: result.is_error(),
                call_id: result.call_id,
            },
            UpdateKind::File(file) => Kind::File { file },
            UpdateKind::Compacted => Kind::Compacted {},
            UpdateKind::Warning { code, message } => Kind::Warning { code, message },
            UpdateKind::Retrying { reason, attempt } => Kind::Retrying { reason, attempt },
            UpdateKind::Wait(calls) => Kind::Waiting { calls },
            UpdateKind::End {
                outcome,
                usage,
                output,
            } => match outcome {
                Outcome::Completed(stop_reason) => Kind::Completed {
                    usage: usage.unwrap_or_default(),
                    stop_reason,
                    output,
                },
                Outcome::Cancelled => Kind::Cancelled { usage },
                Outcome::Failed(error) => Kind::Failed {
                    usage: usage.unwrap_or_default(),
                    error,
                },
            },
            UpdateKind::Step(_) | UpdateKind::BlockStart(_) | UpdateKind::BlockVoid(_) => {
                return None;
            }
        })
    }
}
