//! The request of OpenAI's Responses API. Nothing is stored with the provider, so reasoning comes
//! back encrypted and is sent again with each request.

mod parse;

use myelin_domain::content::Block;
use serde_json::{Value, json};

pub(crate) use parse::Parser;

use crate::{
    CallResult, Inline, Message, Request,
    document::Document,
    fields::{named_schema, object, response_format, sound_arguments},
};

const LEAST_OUTPUT_TOKENS: u32 = 16;

fn fields(request: Request) -> Value {
    let mut body = request.common_fields();
    body["store"] = false.into();
    body["instructions"] = request.system.into();

    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.input_schema,
                "strict": false,
            })
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = request.max_tokens() {
        body["max_output_tokens"] = limit.max(LEAST_OUTPUT_TOKENS).into();
    }
    if let Some(schema) = request.enforced_schema() {
        body["text"]["format"] = named_schema(schema);
        body["text"]["format"]["type"] = "json_schema".into();
        if request.model.profile.schema_as_in_chat {
            body["response_format"] = response_format(schema);
        }
    }
    body
}

pub(crate) fn document(request: Request) -> Document {
    let mut document = Document::new(fields(request), "input");
    let from_user = || json!({"type": "message", "role": "user", "content": []});
    for message in request.messages {
        match message {
            Message::User(text) | Message::Note(text) | Message::Quoted(text) => {
                document.add_parts("user", [text_part(text)], from_user)
            }
            Message::Attached(media) => document.add_parts("user", [media_part(media)], from_user),
            Message::Assistant { model, blocks } => {
                for item in reply(blocks, request.is_own(model)) {
                    document.push(item);
                }
            }
            Message::Results(results) => {
                for result in results {
                    document.push(call_output(result));
                }
            }
        }
    }
    document
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn media_part(media: &Inline) -> Value {
    if media.is_pdf() {
        object([
            ("type", "input_file".into()),
            ("filename", Inline::PDF_NAME.into()),
            ("file_data", media.data_url()),
        ])
    } else {
        object([
            ("type", "input_image".into()),
            ("detail", "auto".into()),
            ("image_url", media.data_url()),
        ])
    }
}

fn reply(blocks: &[&Block], is_own: bool) -> Vec<Value> {
    let mut items = Vec::new();
    let mut phase = None;
    for block in blocks {
        match block {
            Block::Opaque { item } if is_own && item["type"] == "reasoning" => {
                items.push(item.clone())
            }
            // It stands just before the text that it is about.
            Block::Opaque { item } if is_own && item["type"] == "message" => {
                phase = item.get("phase")
            }
            Block::Opaque { .. } | Block::Thinking { .. } => {}
            Block::Text { text } => {
                let message = items
                    .push_mut(json!({"type": "message", "role": "assistant", "content": text}));
                if let Some(phase) = phase.take() {
                    message["phase"] = phase.clone();
                }
            }
            Block::Call(call) => items.push(json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": sound_arguments(call),
            })),
        }
    }
    // Reasoning with nothing after it is refused.
    while items.pop_if(|last| last["type"] == "reasoning").is_some() {}
    items
}

fn call_output(result: &CallResult) -> Value {
    let output = if result.media.is_empty() {
        result.text.as_ref().into()
    } else {
        let media = result.media.iter().map(media_part);
        std::iter::once(text_part(&result.text))
            .chain(media)
            .collect()
    };
    object([
        ("type", "function_call_output".into()),
        ("call_id", result.call_id.into()),
        ("output", output),
    ])
}
