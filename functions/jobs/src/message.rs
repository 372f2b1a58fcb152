//! The projection as AxonX's messages. Each has one content item, and its uuid is that event's id.

use myelin_domain::{
    log::{Channel, Reply},
    projection::{Update, UpdateKind},
    turn::{Outcome, StopReason, Usage},
};
use serde::Serialize;
use serde_json::{Map, Value};
use uuid::Uuid;

pub(crate) struct Message {
    pub uuid: Uuid,
    /// The reply that an assistant's message belongs to. `None` on the user's side.
    pub step: Option<Step>,
    pub content: Content,
}

#[derive(Clone, Serialize)]
pub(crate) struct Step {
    pub id: String,
    pub model: String,
    pub stop_reason: Option<&'static str>,
    pub usage: Tokens,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Tokens {
    /// Without the cached ones.
    pub input_tokens: u64,
    pub cache_creation_input_tokens: u64,
    pub cache_read_input_tokens: u64,
    pub output_tokens: u64,
}

/// An item's fields. Its tag differs between stored messages and frames.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content {
    /// The user's message, which is a bare string and no item.
    Prompt(String),
    Text {
        text: String,
    },
    Thinking {
        thinking: String,
        signature: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Map<String, Value>,
    },
    ToolResult {
        tool_use_id: String,
        content: String,
        is_error: bool,
    },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    User,
    Assistant,
    System,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BlockType {
    Text,
    Thinking,
    Tool,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.uncached_input_tokens(),
            cache_creation_input_tokens: usage.cache_write_input_tokens,
            cache_read_input_tokens: usage.cached_input_tokens,
            output_tokens: usage.output_tokens,
        }
    }
}

pub(crate) fn stop_reason(stop: StopReason) -> &'static str {
    match stop {
        StopReason::EndTurn => "end_turn",
        StopReason::MaxOutputTokens | StopReason::MaxTokens => "max_tokens",
        StopReason::MaxSteps => "tool_use",
        StopReason::Refusal => "refusal",
    }
}

impl Message {
    pub fn role(&self) -> Role {
        if self.step.is_some() {
            Role::Assistant
        } else {
            Role::User
        }
    }
}

/// Turns updates into messages, remembering which reply it is in.
#[derive(Default)]
pub(crate) struct Messages {
    step: Option<Step>,
}

impl Messages {
    /// The message that an update shows as, if any. A sub-agent's show as none.
    pub fn of(&mut self, update: &Update) -> Option<Message> {
        if update.parent_call_id.is_some() {
            return None;
        }
        let (step, content) = match &update.kind {
            UpdateKind::Step(Reply {
                model, usage, stop, ..
            }) => {
                self.step = Some(Step {
                    id: format!("msg_{}", update.id.0.simple()),
                    model: model.clone(),
                    stop_reason: stop.map(stop_reason),
                    usage: Tokens::from(*usage),
                });
                return None;
            }
            UpdateKind::Message(prompt) | UpdateKind::Steer(prompt) => {
                (None, Content::Prompt(prompt.content.clone()))
            }
            UpdateKind::BlockEnd {
                block,
                text,
                signature,
                ..
            } => {
                let content = match block.channel {
                    Channel::Message => Content::Text { text: text.clone() },
                    Channel::Thinking => Content::Thinking {
                        thinking: text.clone(),
                        signature: signature.clone().unwrap_or_default(),
                    },
                };
                (self.step.clone(), content)
            }
            UpdateKind::Call(call) => {
                let step = self.step.clone().map(|step| Step {
                    stop_reason: Some("tool_use"),
                    ..step
                });
                let input = call.input().unwrap_or_default();
                (
                    step,
                    Content::ToolUse {
                        id: call.id.clone(),
                        name: call.name.clone(),
                        input,
                    },
                )
            }
            UpdateKind::Result(result) => {
                let tool_use_id = result.call_id.clone();
                (
                    None,
                    Content::ToolResult {
                        tool_use_id,
                        content: result.text(),
                        is_error: result.is_error(),
                    },
                )
            }
            UpdateKind::End {
                outcome: Outcome::Cancelled,
                usage: Some(_),
                ..
            } => (
                None,
                Content::Text {
                    text: "[Request interrupted by user]".to_owned(),
                },
            ),
            UpdateKind::Started { .. }
            | UpdateKind::BlockStart(_)
            | UpdateKind::Delta { .. }
            | UpdateKind::BlockVoid(_)
            | UpdateKind::CallStarted(_)
            | UpdateKind::File(_)
            | UpdateKind::Compacted
            | UpdateKind::Warning { .. }
            | UpdateKind::Retrying(_)
            | UpdateKind::Answered(_)
            | UpdateKind::ToolDelta(_)
            | UpdateKind::Wait(_)
            | UpdateKind::End { .. } => return None,
        };
        Some(Message {
            uuid: update.id.0,
            step,
            content,
        })
    }
}
