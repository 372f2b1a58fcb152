//! `get_agent_session`: a page of `messages`, and the `blocks` that display them.

use std::{collections::VecDeque, io};

use futures::TryStreamExt;
use myelin_domain::{json::RawJson, projection::UpdateKind};
use myelin_service::{Result, Service, Session};
use serde::Serialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    message::{BlockType, Content, Message, Messages, Role},
    spool::List,
};

const RUNNING: &str = "running";

pub(crate) struct Page {
    pub messages: List,
    pub blocks: List,
    /// What was delivered right after one of this page's messages.
    pub files: List,
    /// The size of all the session's messages, when this page holds them all.
    pub whole_bytes: Option<usize>,
    /// The blocks that follow those of the list. The first is a call, which is shown with its result.
    held: VecDeque<DisplayBlock>,
}

#[derive(Serialize)]
struct StoredMessage {
    r#type: Role,
    uuid: Uuid,
    session_id: Uuid,
    message: RawJson,
    parent_tool_use_id: (),
    parent_agent_id: (),
}

#[derive(Serialize)]
struct DisplayBlock {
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
        let position = self.blocks.len() + self.held.len();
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
                block
                    .payload
                    .insert("tool_use_id".into(), id.as_str().into());
                block.payload.insert("name".into(), name.into());
                block.payload.insert("input".into(), input.into());
                block = DisplayBlock {
                    block_id: id,
                    block_type: BlockType::Tool,
                    status: RUNNING,
                    ..block
                };
            }
            Content::ToolResult {
                tool_use_id,
                content,
                is_error,
            } => {
                // A result whose call is on another page has no block.
                let mut held = self.held.iter_mut().rev();
                if let Some(call) = held.find(|block| block.block_id == tool_use_id) {
                    call.payload.insert("result".into(), content.into());
                    call.payload.insert("is_error".into(), is_error.into());
                    call.status = if is_error { "failed" } else { "completed" };
                }
                return;
            }
        }
        self.held.push_back(block);
    }

    /// Lists the held blocks, up to the first that is to be kept.
    fn list_blocks(&mut self, keeps: impl Fn(&DisplayBlock) -> bool) -> io::Result<()> {
        while let Some(block) = self.held.pop_front_if(|block| !keeps(block)) {
            self.blocks.push(&block)?;
        }
        Ok(())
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
    let mut page = Page {
        messages: List::new(),
        blocks: List::new(),
        files: List::new(),
        whole_bytes: None,
        held: VecDeque::new(),
    };
    let mut seen = 0;
    let mut bytes = 0;
    while let Some(update) = updates.try_next().await? {
        if let UpdateKind::File(file) = &update.kind
            && seen > offset
        {
            page.files.push(file)?;
        }
        if matches!(update.kind, UpdateKind::End { .. }) {
            page.list_blocks(|_| false)?;
        }
        let Some(message) = messages.of(&update) else {
            continue;
        };
        seen += 1;
        if seen > end {
            break;
        }
        if seen > offset {
            let stored = StoredMessage {
                r#type: message.role(),
                uuid: message.uuid,
                session_id: session.key.session.0,
                message: RawJson::of(&wire(&message)),
                parent_tool_use_id: (),
                parent_agent_id: (),
            };
            bytes += stored.message.text().len();
            page.messages.push(&stored)?;
            page.add_block(message);
            page.list_blocks(|block| block.status == RUNNING)?;
        }
    }
    page.list_blocks(|_| false)?;
    Ok(Page {
        whole_bytes: (offset == 0 && seen <= end).then_some(bytes),
        ..page
    })
}
