//! A turn's updates as `agent_message` frames and one result. Each frame has the fields of both
//! client dialects.

use myelin_domain::{
    event::Kind,
    log::Channel,
    projection::{BlockRef, Update, UpdateKind},
    time::Time,
};
use myelin_http::sse;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    envelope::{JobResponse, Mode},
    message::{BlockType, Content, Message, Messages, Role},
    result::TurnSummary,
};

#[derive(Serialize)]
struct Frame {
    kind: &'static str,
    session_id: Uuid,
    type_name: FrameType,
    sequence: u64,
    role: Role,
    message_uuid: String,
    message: Value,
    presentation: Vec<Patch>,
}

#[derive(Clone, Copy, Serialize)]
enum FrameType {
    SessionStart,
    StreamEvent,
    AssistantMessage,
    UserMessage,
    SystemMessage,
    ResultMessage,
}

/// A change to what a client displays.
#[derive(Serialize)]
struct Patch {
    operation: Operation,
    block_id: String,
    block_type: BlockType,
    delta: String,
    payload: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Start,
    Append,
    Replace,
    Finish,
}

impl FrameType {
    fn role(self) -> Role {
        match self {
            Self::StreamEvent | Self::AssistantMessage => Role::Assistant,
            Self::UserMessage => Role::User,
            Self::SessionStart | Self::SystemMessage | Self::ResultMessage => Role::System,
        }
    }
}

impl Patch {
    fn text(operation: Operation, block: BlockRef, payload: Value) -> Self {
        let block_type = match block.channel {
            Channel::Thinking => BlockType::Thinking,
            Channel::Message => BlockType::Text,
        };
        Self {
            operation,
            block_id: format!("{}:0", block.id.0),
            block_type,
            delta: String::new(),
            payload,
        }
    }

    fn tool(operation: Operation, call_id: &str, payload: Value) -> Self {
        Self {
            operation,
            block_id: call_id.to_owned(),
            block_type: BlockType::Tool,
            delta: String::new(),
            payload,
        }
    }
}

pub(crate) struct Frames {
    mode: Mode,
    out: String,
    sequence: u64,
    /// They go out with the next frame.
    patches: Vec<Patch>,
    messages: Messages,
    summary: TurnSummary,
}

impl Frames {
    pub fn new(session: Uuid, began: Time, resumed: bool, mode: Mode) -> Self {
        let mut frames = Self {
            mode,
            out: String::new(),
            sequence: 0,
            patches: Vec::new(),
            messages: Messages::default(),
            summary: TurnSummary {
                session,
                began,
                ..TurnSummary::default()
            },
        };
        let message = json!({"session_id": session, "resumed": resumed});
        frames.push(FrameType::SessionStart, format!("{session}:init"), message);
        frames
    }

    /// The frames made since the last call. A plain call has none.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.out)
    }

    fn push(&mut self, type_name: FrameType, uuid: impl ToString, message: Value) {
        let frame = Frame {
            kind: "agent_message",
            session_id: self.summary.session,
            type_name,
            sequence: self.sequence,
            role: type_name.role(),
            message_uuid: uuid.to_string(),
            message,
            presentation: std::mem::take(&mut self.patches),
        };
        if self.mode == Mode::Streamed {
            sse::push_frame(&mut self.out, frame.kind, &frame);
        }
        self.sequence += 1;
    }

    /// Gives the result once the turn has ended.
    pub fn add(&mut self, update: Update) -> Option<JobResponse> {
        let message = self.messages.of(&update);
        let uuid = update.id.0;
        match update.kind {
            kind @ UpdateKind::Warning { .. } => self.status(uuid, kind),
            _ if update.parent_call_id.is_some() => {}
            UpdateKind::Step(reply) => {
                self.summary.model = Some(reply.model);
                self.summary.replies += 1;
                self.summary.made_calls = false;
                self.summary.text.clear();
            }
            UpdateKind::BlockStart(block) => {
                self.patches
                    .push(Patch::text(Operation::Start, block, json!({})))
            }
            UpdateKind::Delta { block, text } => self.delta(uuid, block, text),
            UpdateKind::BlockEnd { block, text, .. } => {
                if block.channel == Channel::Message {
                    self.summary.text.push_str(&text);
                }
                self.patches
                    .push(Patch::text(Operation::Finish, block, json!({})));
                self.whole(message?);
            }
            // No patch can remove a block, so it is emptied.
            UpdateKind::BlockVoid(block) => self.patches.extend([
                Patch::text(Operation::Replace, block, json!({"text": ""})),
                Patch::text(Operation::Finish, block, json!({"status": "cancelled"})),
            ]),
            UpdateKind::Call(_) => {
                self.summary.made_calls = true;
                self.whole(message?);
            }
            UpdateKind::Result(_) => self.whole(message?),
            UpdateKind::File(file) => {
                self.summary.files.push(file.clone());
                self.status(uuid, UpdateKind::File(file));
            }
            kind @ (UpdateKind::Retrying(_) | UpdateKind::Steer(_)) => self.status(uuid, kind),
            UpdateKind::End {
                outcome,
                usage,
                output,
                ..
            } => {
                self.summary.output = output;
                let voided = std::mem::take(&mut self.patches);
                message
                    .into_iter()
                    .for_each(|interrupted| self.whole(interrupted));
                self.patches = voided;
                let uuid = update.id.sibling().0;
                let result =
                    self.summary
                        .result(uuid, update.at, &outcome, usage.unwrap_or_default());
                self.push(FrameType::ResultMessage, uuid, result.metadata.clone());
                return Some(result);
            }
            UpdateKind::Message(_)
            | UpdateKind::Answered(_)
            | UpdateKind::ToolDelta(_)
            | UpdateKind::CallStarted(_)
            | UpdateKind::Started { .. }
            | UpdateKind::Compacted
            | UpdateKind::Wait(_) => {}
        }
        None
    }

    /// What AxonX has no message for goes out as `/v1`'s event.
    fn status(&mut self, uuid: Uuid, update: UpdateKind) {
        let message = json!({"subtype": "status", "data": Kind::of(update)});
        self.push(FrameType::SystemMessage, uuid, message);
    }

    fn delta(&mut self, uuid: Uuid, block: BlockRef, text: String) {
        let delta = match block.channel {
            Channel::Thinking => json!({"type": "thinking_delta", "thinking": text}),
            Channel::Message => json!({"type": "text_delta", "text": text}),
        };
        let message = json!({
            "uuid": uuid,
            "session_id": self.summary.session,
            "event": {"type": "content_block_delta", "index": 0, "delta": delta},
            "parent_tool_use_id": null,
        });
        self.patches.push(Patch {
            delta: text,
            ..Patch::text(Operation::Append, block, json!({}))
        });
        self.push(FrameType::StreamEvent, uuid, message);
    }

    fn whole(
        &mut self,
        Message {
            uuid,
            step,
            content,
        }: Message,
    ) {
        #[derive(Serialize)]
        struct Item<'a> {
            #[serde(flatten)]
            content: &'a Content,
            type_name: &'a str,
        }
        let type_name = match &content {
            Content::Prompt(_) => return,
            Content::Text { .. } => "TextBlock",
            Content::Thinking { .. } => "ThinkingBlock",
            Content::ToolUse { id, name, input } => {
                let payload =
                    json!({"tool_use_id": id, "name": name, "input": input, "status": "running"});
                self.patches
                    .push(Patch::tool(Operation::Start, id, payload));
                "ToolUseBlock"
            }
            Content::ToolResult {
                tool_use_id,
                content,
                is_error,
            } => {
                let payload = json!({
                    "tool_use_id": tool_use_id,
                    "result": content,
                    "is_error": is_error,
                    "status": if *is_error { "failed" } else { "succeeded" },
                });
                self.patches
                    .push(Patch::tool(Operation::Finish, tool_use_id, payload));
                "ToolResultBlock"
            }
        };
        let content = [Item {
            content: &content,
            type_name,
        }];
        let Some(step) = step else {
            let message = json!({
                "content": content,
                "uuid": uuid,
                "parent_tool_use_id": null,
                "tool_use_result": null,
                "origin": null,
            });
            return self.push(FrameType::UserMessage, uuid, message);
        };
        let message = json!({
            "content": content,
            "model": step.model,
            "uuid": uuid,
            "message_id": step.id,
            "session_id": self.summary.session,
            "stop_reason": step.stop_reason,
            "usage": step.usage,
            "error": null,
            "parent_tool_use_id": null,
        });
        self.push(FrameType::AssistantMessage, uuid, message);
    }
}
