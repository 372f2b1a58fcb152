//! `get_agent_session`: a page of `messages`, and the `blocks` that display them.

use std::collections::HashMap;

use futures::TryStreamExt;
use myelin_domain::{projection::UpdateKind, resource::OutputFile};
use myelin_service::{Result, Service, Session};
use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::message::{BlockType, Content, Message, Messages, Role};

#[derive(Default)]
pub(crate) struct Page {
    pub messages: Vec<StoredMessage>,
    pub blocks: Vec<DisplayBlock>,
    /// What was delivered right after one of this page's messages.
    pub files: Vec<OutputFile>,
    /// The size of all the session's messages, when this page holds them all.
    pub whole_bytes: Option<usize>,
    /// Where each call's block is. A result whose call is on another page has no block.
    calls: HashMap<String, usize>,
}

#[derive(Serialize)]
pub(crate) struct StoredMessage {
    r#type: Role,
    uuid: Uuid,
    session_id: Uuid,
    message: Value,
    parent_tool_use_id: (),
    parent_agent_id: (),
}

#[derive(Serialize)]
pub(crate) struct DisplayBlock {
    block_id: String,
    block_type: BlockType,
    message_uuid: Uuid,
    role: Role,
    status: &'static str,
    text: String,
    payload: Map<String, Value>,
}

/// As the Messages API has it.
fn wire(message: &Message) -> Value {
    #[derive(Serialize)]
    struct Item<'a> {
        r#type: &'a str,
        #[serde(flatten)]
        content: &'a Content,
    }
    let content = &message.content;
    let items = |r#type| json!([Item { r#type, content }]);
    let content = match content {
        Content::Prompt(text) => json!(text),
        Content::Text { .. } => items("text"),
        Content::Thinking { .. } => items("thinking"),
        Content::ToolUse { .. } => items("tool_use"),
        Content::ToolResult { .. } => items("tool_result"),
    };
    match &message.step {
        None => json!({"role": Role::User, "content": content}),
        Some(step) => json!({
            "id": step.id,
            "type": "message",
            "role": Role::Assistant,
            "model": step.model,
            "content": content,
            "stop_reason": step.stop_reason,
            "usage": step.usage,
        }),
    }
}

impl Page {
    fn add_block(&mut self, message: Message) {
        let uuid = message.uuid;
        let position = self.blocks.len();
        let mut block = DisplayBlock {
            block_id: format!("{uuid}:{position}"),
            block_type: BlockType::Text,
            message_uuid: uuid,
            role: message.role(),
            status: "completed",
            text: String::new(),
            payload: Map::new(),
        };
        match message.content {
            Content::Prompt(text) => {
                block = DisplayBlock {
                    block_id: format!("{uuid}:0"),
                    text,
                    ..block
                }
            }
            Content::Text { text } => block.text = text,
            Content::Thinking { thinking, .. } => {
                block = DisplayBlock {
                    block_type: BlockType::Thinking,
                    text: thinking,
                    ..block
                }
            }
            Content::ToolUse { id, name, input } => {
                self.calls.insert(id.clone(), position);
                block
                    .payload
                    .insert("tool_use_id".into(), id.as_str().into());
                block.payload.insert("name".into(), name.into());
                block.payload.insert("input".into(), input.into());
                block = DisplayBlock {
                    block_id: id,
                    block_type: BlockType::Tool,
                    status: "running",
                    ..block
                };
            }
            Content::ToolResult {
                tool_use_id,
                content,
                is_error,
            } => {
                if let Some(&position) = self.calls.get(&tool_use_id) {
                    let call = &mut self.blocks[position];
                    call.payload.insert("result".into(), content.into());
                    call.payload.insert("is_error".into(), is_error.into());
                    call.status = if is_error { "failed" } else { "completed" };
                }
                return;
            }
        }
        self.blocks.push(block);
    }
}

pub(crate) async fn read(
    service: &Service,
    session: &Session,
    offset: usize,
    limit: Option<usize>,
) -> Result<Page> {
    let end = limit.map_or(usize::MAX, |limit| offset.saturating_add(limit));
    let mut updates = service.updates(session, limit.map(|_| end.saturating_mul(2)));
    let mut messages = Messages::default();
    let mut page = Page::default();
    let mut seen = 0;
    let mut bytes = 0;
    while let Some(update) = updates.try_next().await? {
        if let UpdateKind::File(file) = &update.kind
            && seen > offset
        {
            page.files.push(file.clone());
        }
        let Some(message) = messages.of(&update) else {
            continue;
        };
        seen += 1;
        if seen > end {
            return Ok(page);
        }
        if seen > offset {
            let stored = StoredMessage {
                r#type: message.role(),
                uuid: message.uuid,
                session_id: session.key.session.0,
                message: wire(&message),
                parent_tool_use_id: (),
                parent_agent_id: (),
            };
            bytes += stored.message.to_string().len();
            page.messages.push(stored);
            page.add_block(message);
        }
    }
    Ok(Page {
        whole_bytes: (offset == 0).then_some(bytes),
        ..page
    })
}
