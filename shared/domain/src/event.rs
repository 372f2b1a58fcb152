//! The events of `/v1`: a mapping of the projection.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    content::{CallOutcome, Media, Part},
    id::{EventId, SkillId, TurnId},
    json::RawJson,
    log::{Channel, Cursor, Entry, Pending, Prompt, Sequel, ToolDelta, ToolPart},
    pending::IfRunning,
    projection::{Update, UpdateKind, whole_updates},
    resource::{FileRef, OutputFile, Skill},
    time::Time,
    turn::{Failure, Outcome, PendingCall, RetryReason, StopReason, Usage, WarningCode},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: EventId,
    pub turn_id: TurnId,
    pub created_at: Time,
    /// Set on a sub-agent's steps, calls, output, results and warnings.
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

fn skills_of(prompt: &Prompt) -> Vec<SkillRef> {
    let named = |skill: &Skill| SkillRef {
        id: skill.id,
        name: skill.name.clone(),
    };
    prompt.skills.iter().map(named).collect()
}

/// A message that was sent during a turn, and has not been taken up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PendingMessage {
    /// Its event will have the same.
    pub id: EventId,
    pub if_running: IfRunning,
    pub content: String,
    pub files: Vec<FileRef>,
    pub skills: Vec<SkillRef>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<TurnId>,
    pub created_at: Time,
}

impl From<Pending> for PendingMessage {
    fn from(Pending { id, mode, prompt }: Pending) -> Self {
        Self {
            id,
            if_running: mode,
            skills: skills_of(&prompt),
            content: prompt.content,
            files: prompt.files,
            replaces: prompt.replaces.map(|replaced| replaced.turn),
            created_at: prompt.sent_at.unwrap_or_default(),
        }
    }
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
    "user.message" => UserMessage {
        content: String,
        files: Vec<FileRef>,
        skills: Vec<SkillRef>,
        /// The model no longer sees this turn, nor any between it and this message.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaces: Option<TurnId>,
    },
    "user.steer" => UserSteer { content: String, files: Vec<FileRef>, skills: Vec<SkillRef> },
    "user.answer" => UserAnswer {
        call_id: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approve: Option<bool>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    "turn.started" => Started {
        #[schema(required)]
        agent_version: Option<u32>,
    },
    "agent.step" => Step { model_id: String, usage: Usage, duration_ms: u64, first_token_ms: Option<u64> },
    "agent.thinking.delta" => ThinkingDelta { event_id: EventId, delta: String },
    "agent.message.delta" => MessageDelta { event_id: EventId, delta: String },
    "agent.thinking" => Thinking { content: String },
    "agent.message" => Message { content: String, partial: bool },
    "agent.tool_call.delta" => ToolCallDelta { call_id: String, name: String, delta: String },
    "agent.tool_output.delta" => ToolOutputDelta { call_id: String, delta: String },
    "agent.tool_call" => ToolCall { call_id: String, name: String, #[schema(value_type = Value)] input: RawJson },
    "agent.tool_result" => ToolResult {
        call_id: String,
        content: String,
        is_error: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        denied: bool,
        /// What the model was shown besides `content`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        media: Vec<Media>,
    },
    "agent.file" => File { file: OutputFile },
    "context.compacted" => Compacted {},
    "turn.warning" => Warning { code: WarningCode, message: String },
    "turn.retrying" => Retrying {
        reason: RetryReason,
        attempt: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        provider_status: Option<u16>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_in_ms: Option<u64>,
    },
    "turn.waiting" => Waiting { calls: Vec<PendingCall> },
    "turn.completed" => Completed {
        usage: Usage,
        stop_reason: StopReason,
        /// The answer, validated against the `output_schema`.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "crate::json::even_null")]
        #[schema(value_type = Option<Value>)]
        output: Option<RawJson>,
        /// The turn that a pending message began at once.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next_turn_id: Option<TurnId>,
        /// Pending messages that a cancel took back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        withdrawn: Vec<PendingMessage>,
    },
    "turn.cancelled" => Cancelled {
        usage: Option<Usage>,
        /// The turn that a pending message began at once.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next_turn_id: Option<TurnId>,
        /// Pending messages that a cancel took back.
        #[serde(default)]
        withdrawn: Vec<PendingMessage>,
    },
    "turn.failed" => Failed {
        usage: Usage,
        error: Failure,
        /// The turn that a pending message began at once.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next_turn_id: Option<TurnId>,
        /// Pending messages that a cancel took back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        withdrawn: Vec<PendingMessage>,
    },
}

impl Kind {
    /// On a terminal event, the pending messages that it gives back.
    pub fn withdrawn(&self) -> Option<&[PendingMessage]> {
        match self {
            Kind::Completed { withdrawn, .. }
            | Kind::Cancelled { withdrawn, .. }
            | Kind::Failed { withdrawn, .. } => Some(withdrawn),
            _ => None,
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.withdrawn().is_some()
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
            UpdateKind::Message(prompt) => Kind::UserMessage {
                skills: skills_of(&prompt),
                content: prompt.content,
                files: prompt.files,
                replaces: prompt.replaces.map(|replaced| replaced.turn),
            },
            UpdateKind::Steer(prompt) => Kind::UserSteer {
                skills: skills_of(&prompt),
                content: prompt.content,
                files: prompt.files,
            },
            UpdateKind::Answered(answered) => Kind::UserAnswer {
                call_id: answered.call_id,
                approve: answered.approve,
                reason: answered.reason,
            },
            UpdateKind::Step(reply) => Kind::Step {
                model_id: reply.model,
                usage: reply.usage,
                duration_ms: reply.timing?.duration_ms,
                first_token_ms: reply.timing?.first_token_ms,
            },
            UpdateKind::ToolDelta(ToolDelta {
                call_id,
                part,
                text: delta,
            }) => match part {
                ToolPart::Arguments { name } => Kind::ToolCallDelta {
                    call_id,
                    name,
                    delta,
                },
                ToolPart::Output => Kind::ToolOutputDelta { call_id, delta },
            },
            UpdateKind::Started { agent_version } => Kind::Started { agent_version },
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
                input: call.shown_input(),
                call_id: call.id,
                name: call.name,
            },
            UpdateKind::Result(result) => Kind::ToolResult {
                content: result.text(),
                is_error: result.is_error(),
                duration_ms: result.duration_ms,
                denied: result.outcome == CallOutcome::Denied,
                media: result
                    .content
                    .iter()
                    .filter_map(Part::media)
                    .cloned()
                    .collect(),
                call_id: result.call_id,
            },
            UpdateKind::File(file) => Kind::File { file },
            UpdateKind::Compacted => Kind::Compacted {},
            UpdateKind::Warning { code, message } => Kind::Warning { code, message },
            UpdateKind::Retrying(retry) => Kind::Retrying {
                reason: retry.reason,
                attempt: retry.attempt,
                provider_status: retry.provider_status,
                retry_in_ms: retry.retry_in_ms,
            },
            UpdateKind::Wait(calls) => Kind::Waiting { calls },
            UpdateKind::End {
                outcome,
                usage,
                output,
                sequel,
            } => Kind::ending(outcome, usage, output, sequel),
            UpdateKind::BlockStart(_) | UpdateKind::BlockVoid(_) | UpdateKind::CallStarted(_) => {
                return None;
            }
        })
    }

    fn ending(
        outcome: Outcome,
        usage: Option<Usage>,
        output: Option<RawJson>,
        sequel: Sequel,
    ) -> Self {
        let next_turn_id = sequel.next_turn;
        let withdrawn = sequel.withdrawn.into_iter().map(Into::into).collect();
        match outcome {
            Outcome::Completed(stop_reason) => Kind::Completed {
                usage: usage.unwrap_or_default(),
                stop_reason,
                output,
                next_turn_id,
                withdrawn,
            },
            Outcome::Cancelled => Kind::Cancelled {
                usage,
                next_turn_id,
                withdrawn,
            },
            Outcome::Failed(error) => Kind::Failed {
                usage: usage.unwrap_or_default(),
                error,
                next_turn_id,
                withdrawn,
            },
        }
    }
}
