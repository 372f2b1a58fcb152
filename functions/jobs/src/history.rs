//! The log as `messages` and `blocks`. A message is one record, and its uuid is that record's event id.

use std::collections::HashMap;

use futures::TryStreamExt;
use myelin_domain::{
    log::{Block, Body, Record},
    turn::{Outcome, StopReason, Usage},
};
use myelin_service::{Result, Service};
use myelin_store::Session;
use serde_json::{Value, json};

/// Turns records into messages, remembering which reply it is in.
#[derive(Default)]
pub(crate) struct Messages {
    reply: Value,
}

/// Here `input_tokens` leaves out the cached ones.
pub(crate) fn usage_json(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens.saturating_sub(usage.cached_input_tokens),
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached_input_tokens,
        "output_tokens": usage.output_tokens,
    })
}

pub(crate) fn stop_reason(stop: StopReason) -> &'static str {
    match stop {
        StopReason::EndTurn => "end_turn",
        StopReason::MaxOutputTokens | StopReason::MaxTokens => "max_tokens",
        StopReason::MaxSteps => "tool_use",
        StopReason::Refusal => "refusal",
    }
}

impl Messages {
    /// The `message` that a record shows as, if any. Sub-agents' records show as none.
    pub fn of(&mut self, record: &Record) -> Option<Value> {
        let user = |content: Value| Some(json!({"role": "user", "content": content}));
        match &record.body {
            _ if record.parent.is_some() => None,
            Body::Prompt(prompt) => user(prompt.content.as_str().into()),
            Body::ToolResult(result) => user(
                json!([{"type": "tool_result", "tool_use_id": result.call_id, "content": result.content, "is_error": result.is_error}]),
            ),
            Body::End {
                outcome: Outcome::Cancelled,
                usage: Some(_),
            } => user(json!([{"type": "text", "text": "[Request interrupted by user]"}])),
            Body::Reply { model, usage, stop } => {
                let id = format!("msg_{}", record.id.0.simple());
                let stop = stop.map(stop_reason);
                let usage = usage_json(*usage);
                self.reply = json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": [], "stop_reason": stop, "usage": usage});
                None
            }
            Body::Block { block, .. } => {
                let mut message = self.reply.clone();
                message["content"] = Value::Array(vec![match block {
                    Block::Call(call) => {
                        message["stop_reason"] = "tool_use".into();
                        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input().unwrap_or_default()})
                    }
                    Block::Thinking { signature, .. } => {
                        json!({"type": "thinking", "thinking": record.shown_text()?.1, "signature": signature.as_deref().unwrap_or_default()})
                    }
                    Block::Text { .. } | Block::RedactedThinking { .. } => {
                        json!({"type": "text", "text": record.shown_text()?.1})
                    }
                }]);
                Some(message)
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Page {
    pub messages: Vec<Value>,
    pub blocks: Vec<Value>,
    /// The size of all the session's messages, when this page holds them all.
    pub whole_bytes: Option<usize>,
    /// Where each call's block is. A result whose call is on another page has none, and is dropped.
    calls: HashMap<String, usize>,
}

impl Page {
    fn add_block(&mut self, uuid: uuid::Uuid, message: &Value) {
        let item = &message["content"][0];
        let position = self.blocks.len();
        let block = |id: Value, kind: &str, status: &str, text: &Value, payload: Value| json!({"block_id": id, "block_type": kind, "message_uuid": uuid, "role": message["role"], "status": status, "text": text, "payload": payload});
        let call_id = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
        match item["type"].as_str() {
            None => self.blocks.push(block(
                format!("{uuid}:0").into(),
                "text",
                "completed",
                &message["content"],
                json!({}),
            )),
            Some("tool_use") => {
                self.calls.insert(call_id("id"), position);
                let payload = json!({"tool_use_id": item["id"], "name": item["name"], "input": item["input"]});
                self.blocks.push(block(
                    item["id"].clone(),
                    "tool",
                    "running",
                    &"".into(),
                    payload,
                ));
            }
            Some("tool_result") => {
                let Some(call) = self
                    .calls
                    .get(&call_id("tool_use_id"))
                    .map(|&position| &mut self.blocks[position])
                else {
                    return;
                };
                call["payload"]["result"] = item["content"].clone();
                call["payload"]["is_error"] = item["is_error"].clone();
                call["status"] = if item["is_error"] == true {
                    "failed"
                } else {
                    "completed"
                }
                .into();
            }
            Some(kind) => self.blocks.push(block(
                format!("{uuid}:{position}").into(),
                kind,
                "completed",
                &item[kind],
                json!({}),
            )),
        }
    }
}

pub(crate) async fn read(
    service: &Service,
    session: &Session,
    offset: usize,
    limit: Option<usize>,
) -> Result<Page> {
    let end = limit.map_or(usize::MAX, |limit| offset.saturating_add(limit));
    let mut entries = service.history(
        session.key,
        &session.state,
        1..=u64::MAX,
        false,
        limit.map(|_| end.saturating_mul(2)),
    );
    let mut page = Page::default();
    let mut messages = Messages::default();
    let mut seen = 0;
    let mut bytes = 0;
    while let Some(entry) = entries.try_next().await? {
        for record in &entry.records {
            let Some(message) = messages.of(record) else {
                continue;
            };
            seen += 1;
            if seen > end {
                return Ok(page);
            }
            if seen > offset {
                page.add_block(record.id.0, &message);
                bytes += message.to_string().len();
                let role = &message["role"];
                let session_id = session.key.session.0;
                let mut item = json!({"type": role, "uuid": record.id.0, "session_id": session_id, "message": null, "parent_tool_use_id": null, "parent_agent_id": null});
                item["message"] = message;
                page.messages.push(item);
            }
        }
    }
    Ok(Page {
        whole_bytes: (offset == 0).then_some(bytes),
        ..page
    })
}
