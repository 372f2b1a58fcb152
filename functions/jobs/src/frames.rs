//! A turn's records as `agent_message` frames and one result. Each frame has the fields of both client dialects.

use myelin_domain::{
    id::EventId,
    log::{Block, Body, Channel, Entry, Record},
    time::Time,
    turn::{Outcome, StopReason, Usage},
};
use myelin_http::sse;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    envelope::JobResponse,
    history::{Messages, stop_reason, usage_json},
};

pub(crate) struct Frames {
    session: Uuid,
    began: Time,
    /// `None` for a plain call, which wants only the result.
    out: Option<String>,
    sequence: u64,
    messages: Messages,
    /// Blocks that have had fragments, and no whole text yet.
    open: Vec<(EventId, Channel)>,
    model: Option<String>,
    replies: u32,
    text: String,
    in_tools: bool,
}

fn patch(operation: &str, block_id: &str, block_type: &str, delta: &str, payload: Value) -> Value {
    json!({"operation": operation, "block_id": block_id, "block_type": block_type, "delta": delta, "payload": payload})
}

fn text_patch(
    operation: &str,
    (id, channel): (EventId, Channel),
    delta: &str,
    payload: Value,
) -> Value {
    patch(
        operation,
        &format!("{}:0", id.0),
        if channel == Channel::Thinking {
            "thinking"
        } else {
            "text"
        },
        delta,
        payload,
    )
}

/// A message's one content item, tagged the way that frames tag it.
fn tagged(message: &Value) -> Value {
    let mut item = message["content"][0].clone();
    let name = match item
        .as_object_mut()
        .and_then(|item| item.shift_remove("type"))
        .as_ref()
        .and_then(Value::as_str)
    {
        Some("thinking") => "ThinkingBlock",
        Some("tool_use") => "ToolUseBlock",
        Some("tool_result") => "ToolResultBlock",
        _ => "TextBlock",
    };
    item["type_name"] = name.into();
    json!([item])
}

impl Frames {
    pub fn new(session: Uuid, began: Time, resumed: bool, streamed: bool) -> Self {
        let out = streamed.then(String::new);
        let messages = Messages::default();
        let mut frames = Self {
            session,
            began,
            out,
            sequence: 0,
            messages,
            open: vec![],
            model: None,
            replies: 0,
            text: String::new(),
            in_tools: false,
        };
        frames.push(
            "SessionStart",
            "system",
            format!("{session}:init"),
            json!({"session_id": session, "resumed": resumed}),
            vec![],
        );
        frames
    }

    /// The frames made since the last call.
    pub fn take(&mut self) -> String {
        self.out.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn push(
        &mut self,
        type_name: &str,
        role: &str,
        uuid: impl ToString,
        message: Value,
        presentation: Vec<Value>,
    ) {
        let Some(out) = &mut self.out else { return };
        let mut frame = json!({
            "kind": "agent_message",
            "session_id": self.session,
            "type_name": type_name,
            "sequence": self.sequence,
            "role": role,
            "message_uuid": uuid.to_string(),
        });
        frame["message"] = message;
        frame["presentation"] = presentation.into();
        sse::push_frame(out, "agent_message", &frame);
        self.sequence += 1;
    }

    /// Gives the result once the turn has ended.
    pub fn add(&mut self, entry: &Entry) -> Option<JobResponse> {
        for record in entry
            .records
            .iter()
            .filter(|record| record.parent.is_none())
        {
            if let Some((channel, of, text)) = record.fragment() {
                self.fragment(record.id.sibling().0, (of, channel), text);
            }
            if let Some(message) = self
                .messages
                .of(record)
                .filter(|_| !matches!(record.body, Body::Prompt(_)))
            {
                self.whole(record, &message);
            }
            match &record.body {
                Body::Reply { model, .. } => {
                    self.model = Some(model.clone());
                    self.replies += 1;
                    self.in_tools = false;
                    self.text.clear();
                }
                Body::Block {
                    block: Block::Text { text },
                    ..
                } => self.text.push_str(text),
                Body::Block {
                    block: Block::Call(_),
                    ..
                } => self.in_tools = true,
                Body::Retrying { .. } | Body::Warning { .. } => {
                    let voided = if matches!(record.body, Body::Retrying { .. }) {
                        self.void_open()
                    } else {
                        vec![]
                    };
                    self.push(
                        "SystemMessage",
                        "system",
                        record.id.0,
                        json!({"subtype": "status", "data": record.whole()}),
                        voided,
                    );
                }
                Body::End { outcome, usage } => {
                    let result = self.result(record, entry.at, outcome, usage.unwrap_or_default());
                    let voided = self.void_open();
                    self.push(
                        "ResultMessage",
                        "system",
                        record.id.sibling().0,
                        result.metadata.clone(),
                        voided,
                    );
                    return Some(result);
                }
                _ => {}
            }
        }
        None
    }

    fn fragment(&mut self, uuid: Uuid, block: (EventId, Channel), text: &str) {
        let mut patches = Vec::new();
        if !self.open.contains(&block) {
            self.open.push(block);
            patches.push(text_patch("start", block, "", json!({})));
        }
        patches.push(text_patch("append", block, text, json!({})));
        let delta = match block.1 {
            Channel::Thinking => json!({"type": "thinking_delta", "thinking": text}),
            Channel::Message => json!({"type": "text_delta", "text": text}),
        };
        let event = json!({"type": "content_block_delta", "index": 0, "delta": delta});
        let message = json!({"uuid": uuid, "session_id": self.session, "event": event, "parent_tool_use_id": null});
        self.push("StreamEvent", "assistant", uuid, message, patches);
    }

    fn whole(&mut self, record: &Record, message: &Value) {
        let uuid = record.id.0;
        let item = &message["content"][0];
        let patches = match (&record.body, record.shown_text()) {
            (_, Some((channel, _))) => {
                self.open.retain(|&(id, _)| id != record.id);
                vec![text_patch("finish", (record.id, channel), "", json!({}))]
            }
            (
                Body::Block {
                    block: Block::Call(call),
                    ..
                },
                _,
            ) => {
                let payload = json!({"tool_use_id": call.id, "name": call.name, "input": item["input"], "status": "running"});
                vec![patch("start", &call.id, "tool", "", payload)]
            }
            (Body::ToolResult(result), _) => {
                let status = if result.is_error {
                    "failed"
                } else {
                    "succeeded"
                };
                let payload = json!({"tool_use_id": result.call_id, "result": result.content, "is_error": result.is_error, "status": status});
                vec![patch("finish", &result.call_id, "tool", "", payload)]
            }
            _ => vec![],
        };
        if message["role"] == "user" {
            let message = json!({"content": tagged(message), "uuid": uuid, "parent_tool_use_id": null, "tool_use_result": null, "origin": null});
            return self.push("UserMessage", "user", uuid, message, patches);
        }
        let message = json!({
            "content": tagged(message),
            "model": message["model"],
            "uuid": uuid,
            "message_id": message["id"],
            "session_id": self.session,
            "stop_reason": message["stop_reason"],
            "usage": message["usage"],
            "error": null,
            "parent_tool_use_id": null,
        });
        self.push("AssistantMessage", "assistant", uuid, message, patches);
    }

    /// Empties the blocks whose text was never stored. No patch can remove one.
    fn void_open(&mut self) -> Vec<Value> {
        let void = |block| {
            [
                text_patch("replace", block, "", json!({"text": ""})),
                text_patch("finish", block, "", json!({"status": "cancelled"})),
            ]
        };
        self.open.drain(..).flat_map(void).collect()
    }

    fn result(&self, end: &Record, at: Time, outcome: &Outcome, usage: Usage) -> JobResponse {
        let aborted = if self.in_tools {
            "aborted_tools"
        } else {
            "aborted_streaming"
        };
        let mut stop = None;
        let mut status = None;
        let (subtype, reason, error) = match outcome {
            Outcome::Completed(StopReason::MaxSteps) => (
                "error_max_turns",
                "max_turns",
                Some("The turn reached its limit of steps.".to_owned()),
            ),
            &Outcome::Completed(reason) => {
                stop = Some(stop_reason(reason));
                ("success", "completed", None)
            }
            Outcome::Cancelled => (
                "error_during_execution",
                aborted,
                Some("The turn was cancelled.".to_owned()),
            ),
            Outcome::Failed(failure) => {
                status = failure.provider_status;
                match status {
                    Some(status) => (
                        "error_during_execution",
                        "api_error",
                        Some(format!("API Error: {status} {}", failure.message)),
                    ),
                    None => (
                        "error_during_execution",
                        "error",
                        Some(failure.message.clone()),
                    ),
                }
            }
        };
        let tokens = usage_json(usage);
        let of_model = json!({
            "inputTokens": tokens["input_tokens"],
            "outputTokens": tokens["output_tokens"],
            "cacheReadInputTokens": tokens["cache_read_input_tokens"],
            "cacheCreationInputTokens": 0,
            "costUSD": null,
        });
        let metadata = json!({
            "subtype": subtype,
            "duration_ms": at.since(self.began).as_millis() as u64,
            "duration_api_ms": null,
            "is_error": error.is_some(),
            "num_turns": self.replies,
            "session_id": self.session,
            "stop_reason": stop,
            "total_cost_usd": null,
            "usage": tokens,
            "result": error.is_none().then_some(&self.text),
            "structured_output": null,
            "model_usage": Value::from_iter(self.model.clone().map(|model| (model, of_model))),
            "permission_denials": [],
            "deferred_tool_use": null,
            "errors": error.as_ref().map(|error| [error]),
            "api_error_status": status,
            "uuid": end.id.sibling().0,
            "terminal_reason": reason,
            "origin": null,
            "user_message_uuid": null,
            "user_message_uuids": null,
        });
        JobResponse {
            success: error.is_none(),
            answer: error.unwrap_or_else(|| self.text.clone()).into(),
            metadata,
        }
    }
}
