//! The Anthropic Messages request.

mod parse;

use myelin_domain::{config::Dialect, content::Block};
use serde_json::{Value, json};

pub(crate) use parse::Parser;

use crate::{CallResult, Message, Request};

const LEAST_THINKING_TOKENS: u32 = 1024;

pub(crate) fn body(request: Request, replay_thinking: bool) -> Value {
    let max_tokens = request
        .max_output_tokens
        .unwrap_or(request.model.output_reserve());
    let mut body = json!({
        "model": request.upstream_model(),
        "max_tokens": max_tokens,
        "stream": true,
        "system": [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}],
    });
    body["messages"] = messages(request, replay_thinking).into();
    if !request.tools.is_empty() {
        body["tools"] = json!(request.tools);
    }
    body["thinking"] = match request.model.dialect() {
        Dialect::Adaptive if request.thinking => {
            json!({"type": "adaptive", "display": "summarized"})
        }
        Dialect::Budget if request.thinking && max_tokens > LEAST_THINKING_TOKENS => {
            json!({"type": "enabled", "budget_tokens": (max_tokens / 2).max(LEAST_THINKING_TOKENS)})
        }
        Dialect::Budget => json!({"type": "disabled"}),
        // The newest models cannot be told not to think. Left unasked, they keep it to themselves.
        _ => return body,
    };
    body
}

fn messages(request: Request, replay_thinking: bool) -> Vec<Value> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in request.messages {
        let (role, content) = match message {
            Message::User(text) | Message::Note(text) | Message::Quoted(text) => {
                ("user", vec![json!({"type": "text", "text": text})])
            }
            Message::Results(results) => ("user", results.iter().map(tool_result).collect()),
            Message::Assistant { model, blocks } => {
                let with_thinking = replay_thinking && *model == request.model.id;
                (
                    "assistant",
                    blocks
                        .iter()
                        .filter_map(|block| content_block(block, with_thinking))
                        .collect(),
                )
            }
        };
        match turns.last_mut() {
            Some((last_role, earlier)) if *last_role == role => earlier.extend(content),
            _ => turns.push((role, content)),
        }
    }
    // The provider looks back only twenty blocks from a mark, so the previous request's end is marked too.
    for (_, content) in turns
        .iter_mut()
        .rev()
        .filter(|(role, _)| *role == "user")
        .take(2)
    {
        if let Some(last) = content.last_mut() {
            last["cache_control"] = json!({"type": "ephemeral"});
        }
    }
    let turn = |(role, content): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", content.into())])
    };
    turns.into_iter().map(turn).collect()
}

/// Signed reasoning goes back only to the model that wrote it, and only if it arrived whole.
fn content_block(block: &Block, with_thinking: bool) -> Option<Value> {
    Some(match block {
        Block::Text { text } => json!({"type": "text", "text": text}),
        Block::Call(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input().unwrap_or_default()})
        }
        _ if !with_thinking => return None,
        Block::Thinking { text, signature } => {
            json!({"type": "thinking", "thinking": text, "signature": signature.as_ref()?})
        }
        Block::Opaque { item } => item.clone(),
    })
}

fn tool_result(result: &CallResult) -> Value {
    let mut block = json!({"type": "tool_result", "tool_use_id": result.call_id});
    block["content"] = if result.images.is_empty() {
        result.text.as_ref().into()
    } else {
        let images = result.images.iter().map(|image| {
            let mut part = json!({"type": "image"});
            part["source"] =
                json!({"type": "base64", "media_type": image.mime_type, "data": image.base64});
            part
        });
        std::iter::once(json!({"type": "text", "text": result.text}))
            .chain(images)
            .collect()
    };
    block["is_error"] = result.is_error.into();
    block
}
