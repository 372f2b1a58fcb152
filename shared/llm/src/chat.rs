//! The Chat Completions request.

mod parse;

use myelin_domain::{config::Dialect, content::Block};
use serde_json::{Value, json};

pub(crate) use parse::Parser;

use crate::{Message, Request};

pub(crate) fn body(request: Request) -> Value {
    let dialect = request.model.dialect();
    let mut body = json!({"model": request.upstream_model(), "stream": true, "stream_options": {"include_usage": true}});
    body["messages"] = messages(request).into();
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
            json!({"type": "function", "function": function})
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = request
        .max_output_tokens
        .or(request.model.max_output_tokens)
    {
        body[if dialect == Dialect::Openai {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = limit.into();
    }
    match dialect {
        Dialect::Deepseek => {
            body["thinking"] =
                json!({"type": if request.thinking { "enabled" } else { "disabled" }})
        }
        Dialect::Openai => {
            // On this API, OpenAI's current models refuse to reason and call tools in one request.
            body["reasoning_effort"] = if request.thinking && request.tools.is_empty() {
                "medium"
            } else {
                "none"
            }
            .into();
            body["prompt_cache_key"] = request.cache_key.into();
        }
        // Asking a model that cannot think to do so is an error there; one that can does so unasked.
        Dialect::Ollama if !request.thinking => body["reasoning_effort"] = "none".into(),
        Dialect::Template => {
            body["chat_template_kwargs"] = json!({"enable_thinking": request.thinking})
        }
        Dialect::Ollama | Dialect::Plain | Dialect::Adaptive | Dialect::Budget => {}
    }
    body
}

fn messages(request: Request) -> Vec<Value> {
    let mut out = vec![json!({"role": "system", "content": request.system})];
    for message in request.messages {
        match message {
            // Many chat templates demand that the roles alternate.
            Message::User(text) | Message::Note(text) | Message::Quoted(text) => {
                match out
                    .last_mut()
                    .filter(|last| last["role"] == "user")
                    .map(|last| &mut last["content"])
                {
                    Some(Value::String(earlier)) => *earlier = format!("{earlier}\n\n{text}"),
                    Some(Value::Array(parts)) => parts.push(json!({"type": "text", "text": text})),
                    _ => out.push(json!({"role": "user", "content": text})),
                }
            }
            Message::Assistant { model, blocks } => {
                out.push(assistant(request, *model == request.model.id, blocks))
            }
            Message::Results(results) => {
                let tool = |id: &str, content: &str| json!({"role": "tool", "tool_call_id": id, "content": content});
                out.extend(
                    results
                        .iter()
                        .map(|result| tool(result.call_id, &result.text)),
                );
                // A tool message cannot hold an image.
                let images = results.iter().flat_map(|result| &result.images);
                let urls =
                    images.map(|image| format!("data:{};base64,{}", image.mime_type, image.base64));
                let parts: Vec<_> = urls
                    .map(|url| json!({"type": "image_url", "image_url": {"url": url}}))
                    .collect();
                if !parts.is_empty() {
                    let mut message = json!({"role": "user"});
                    message["content"] = parts.into();
                    out.push(message);
                }
            }
        }
    }
    out
}

fn assistant(request: Request, is_own: bool, blocks: &[&Block]) -> Value {
    let mut content = String::new();
    let mut reasoning = String::new();
    let mut calls = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text } => content.push_str(text),
            Block::Thinking { text, .. } if is_own => reasoning.push_str(text),
            Block::Thinking { .. } | Block::Opaque { .. } => {}
            Block::Call(call) => {
                // Servers parse these again, and refuse the whole request over broken ones.
                let is_sound = !call.arguments.trim().is_empty() && call.input().is_ok();
                let function = json!({"name": call.name, "arguments": if is_sound { &call.arguments } else { "{}" }});
                calls.push(json!({"id": call.id, "type": "function", "function": function}));
            }
        }
    }
    let mut message = json!({"role": "assistant"});
    message["content"] = (!content.is_empty()).then_some(content).into();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let fields: &[&str] = match request.model.dialect() {
        // DeepSeek refuses a history in which any reply lacks the field.
        Dialect::Deepseek => &["reasoning_content"],
        _ if reasoning.is_empty() => &[],
        Dialect::Ollama => &["reasoning"],
        // llama.cpp reads the first, and vLLM the second.
        Dialect::Template => &["reasoning_content", "reasoning"],
        Dialect::Openai | Dialect::Plain | Dialect::Adaptive | Dialect::Budget => &[],
    };
    for field in fields {
        message[field] = reasoning.as_str().into();
    }
    message
}
