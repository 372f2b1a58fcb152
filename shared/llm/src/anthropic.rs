//! The Anthropic Messages request.

mod parse;

use myelin_domain::{content::Block, settings::Effort};
use serde_json::{Value, json};

pub(crate) use parse::Parser;

use crate::{CallResult, Inline, Message, Request, document::Document, fields::object};

const LEAST_THINKING_TOKENS: u32 = 1024;

fn fields(request: Request) -> Value {
    let profile = &request.model.profile;
    let max_tokens = request
        .max_output_tokens
        .unwrap_or(request.model.output_reserve());
    let mut body = request.common_fields();
    body["max_tokens"] = max_tokens.into();
    body["system"] =
        json!([{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]);

    if !request.tools.is_empty() {
        body["tools"] = json!(request.tools);
    }
    if profile.thinking_budget && request.thinks() {
        body["thinking"] = thinking_within(max_tokens, request.effort);
    }
    if let Some(schema) = request.enforced_schema() {
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    body
}

fn thinking_within(max_tokens: u32, effort: Option<Effort>) -> Value {
    if max_tokens <= LEAST_THINKING_TOKENS {
        return json!({"type": "disabled"});
    }
    let budget = match effort {
        Some(Effort::Low) => max_tokens / 8,
        Some(Effort::Medium) | None => max_tokens / 2,
        Some(Effort::High) => max_tokens / 4 * 3,
    };
    json!({"type": "enabled", "budget_tokens": budget.max(LEAST_THINKING_TOKENS)})
}

pub(crate) fn document(request: Request) -> Document {
    let mut document = Document::new(fields(request), "messages");
    for message in request.messages {
        let (role, content) = match message {
            Message::User(text) | Message::Note(text) | Message::Quoted(text) => {
                ("user", vec![json!({"type": "text", "text": text})])
            }
            Message::Attached(media) => ("user", vec![media_block(media)]),
            Message::Results(results) => ("user", results.iter().map(tool_result).collect()),
            Message::Assistant { model, blocks } => {
                let sent = blocks
                    .iter()
                    .filter_map(|block| content_block(block, request.is_own(model)));
                ("assistant", sent.collect())
            }
        };
        document.add_parts(role, content, || json!({"role": role, "content": []}));
    }
    // The provider looks back only twenty blocks from a mark, so the previous request's end is marked too.
    for message in document
        .recent_mut()
        .filter(|message| message["role"] == "user")
        .take(2)
    {
        if let Some(last) = message["content"]
            .as_array_mut()
            .and_then(|parts| parts.last_mut())
        {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    document
}

/// Signed reasoning goes back only to the model that wrote it, and only if it arrived whole.
fn content_block(block: &Block, is_own: bool) -> Option<Value> {
    Some(match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Call(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input().unwrap_or_default()})
        }
        Block::Thinking { text, signature } if is_own => {
            json!({"type": "thinking", "thinking": text, "signature": signature.as_ref()?})
        }
        Block::Opaque { item } if is_own && item["type"] == "redacted_thinking" => item.clone(),
        Block::Thinking { .. } | Block::Opaque { .. } => return None,
    })
}

fn media_block(media: &Inline) -> Value {
    let kind = if media.is_pdf() { "document" } else { "image" };
    let source = json!({"type": "base64", "media_type": media.mime_type, "data": media.base64});
    object([("type", kind.into()), ("source", source)])
}

fn tool_result(result: &CallResult) -> Value {
    let mut block = json!({"type": "tool_result", "tool_use_id": result.call_id});
    block["content"] = if result.media.is_empty() {
        result.text.as_ref().into()
    } else {
        let text = json!({"type": "text", "text": result.text});
        std::iter::once(text)
            .chain(result.media.iter().map(media_block))
            .collect()
    };
    block["is_error"] = result.is_error.into();
    block
}
