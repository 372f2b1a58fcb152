//! The Chat Completions request.

mod calls;
mod parse;

use std::collections::HashSet;

use myelin_domain::{
    content::{Block, Call},
    sha256_hex,
};
use serde_json::{Value, json};

pub(crate) use parse::Parser;

use crate::{
    CallResult, Inline, Message, Request,
    document::Document,
    fields::{object, response_format, sound_arguments},
};

/// The type of the opaque block that holds OpenRouter's field of this name.
const DETAILS: &str = "reasoning_details";
/// Put in the model's mouth where the user may not speak right after a tool.
const BRIDGE: &str = "I have the results.";

fn fields(request: Request) -> Value {
    let profile = &request.model.profile;
    let mut body = request.common_fields();
    if profile.stream_usage {
        body["stream_options"] = json!({"include_usage": true});
    }

    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
            object([("type", "function".into()), ("function", function)])
        });
        body["tools"] = tools.collect();
    }
    if let Some(limit) = request.max_tokens() {
        body[&profile.max_tokens_field] = limit.into();
    }
    if let Some(schema) = request.enforced_schema() {
        body["response_format"] = response_format(schema);
    }
    body
}

struct Builder<'a> {
    request: Request<'a>,
    document: Document,
    used_ids: HashSet<String>,
    /// The latest reply's calls: Myelin's id for each, and the one that it is sent under.
    ids: Vec<(&'a str, String)>,
}

pub(crate) fn document(request: Request) -> Document {
    let mut builder = Builder {
        request,
        document: Document::new(fields(request), "messages"),
        used_ids: HashSet::new(),
        ids: Vec::new(),
    };
    builder
        .document
        .push(json!({"role": "system", "content": request.system}));
    for message in request.messages {
        match message {
            Message::User(text) | Message::Note(text) | Message::Quoted(text) => {
                builder.add_text(text)
            }
            Message::Attached(media) => builder.add_media(media),
            Message::Assistant { model, blocks } => {
                builder.add_reply(request.is_own(model), blocks)
            }
            Message::Results(results) => builder.add_results(results),
        }
    }
    builder.document
}

fn text_part(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

impl<'a> Builder<'a> {
    /// The content of the user's message at the end, which is begun if need be. Many chat templates
    /// demand that the roles alternate.
    fn user_content(&mut self) -> &mut Value {
        if self.document.last_role() == "tool" && !self.request.model.profile.user_may_follow_tool {
            self.push_reply(BRIDGE.to_owned(), "");
        }
        self.document.content_of("user", || json!({"role": "user"}))
    }

    fn add_text(&mut self, text: &str) {
        match self.user_content() {
            Value::String(earlier) => earlier.extend(["\n\n", text]),
            Value::Array(parts) => parts.push(text_part(text)),
            empty => *empty = text.into(),
        }
    }

    fn add_media(&mut self, media: &Inline) {
        let part = if media.is_pdf() {
            let file = object([
                ("filename", Inline::PDF_NAME.into()),
                ("file_data", media.data_url()),
            ]);
            object([("type", "file".into()), ("file", file)])
        } else {
            object([
                ("type", "image_url".into()),
                ("image_url", object([("url", media.data_url())])),
            ])
        };
        let content = self.user_content();
        let mut parts = match content.take() {
            Value::Array(parts) => parts,
            text => Vec::from_iter(text.as_str().map(text_part)),
        };
        parts.push(part);
        *content = parts.into();
    }

    fn add_results(&mut self, results: &[CallResult]) {
        for result in results {
            let sent = self.ids.iter().find(|(id, _)| *id == result.call_id);
            let id = sent.map_or(result.call_id, |(_, sent)| sent);
            self.document
                .push(json!({"role": "tool", "tool_call_id": id, "content": result.text}));
        }
        // A tool's message holds only text.
        for media in results.iter().flat_map(|result| &result.media) {
            self.add_media(media);
        }
    }

    fn add_reply(&mut self, is_own: bool, blocks: &[&'a Block]) {
        let mut content = String::new();
        let mut reasoning = String::new();
        let mut details = None;
        let mut calls = Vec::new();
        self.ids.clear();
        for block in blocks {
            match block {
                Block::Text { text } => content.push_str(text),
                Block::Call(call) => calls.push(self.tool_call(call, is_own)),
                Block::Thinking { text, .. } if is_own => reasoning.push_str(text),
                Block::Opaque { item } if is_own && item["type"] == DETAILS => {
                    details = item.get(DETAILS)
                }
                Block::Thinking { .. } | Block::Opaque { .. } => {}
            }
        }
        let message = self.push_reply(content, &reasoning);
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        if let Some(details) = details {
            message[DETAILS] = details.clone();
        }
    }

    fn push_reply(&mut self, content: String, reasoning: &str) -> &mut Value {
        let profile = &self.request.model.profile;
        let content = (!content.is_empty()).then_some(content);
        let mut message = object([("role", "assistant".into()), ("content", content.into())]);
        if profile.reasoning_required || !reasoning.is_empty() {
            for field in &profile.reasoning_fields {
                message[field] = reasoning.into();
            }
        }
        self.document.push(message)
    }

    /// A model gets its own calls back as they came, unless that would repeat an id.
    fn tool_call(&mut self, call: &'a Call, is_own: bool) -> Value {
        let as_it_came = call.provider_id.as_ref().unwrap_or(&call.id);
        let id = if is_own && !as_it_came.is_empty() && !self.used_ids.contains(as_it_came) {
            as_it_came.clone()
        } else if self.request.model.profile.short_call_ids {
            sha256_hex(&call.id)[..9].to_owned()
        } else {
            call.id.clone()
        };
        let function = json!({"name": call.name, "arguments": sound_arguments(call)});
        let mut sent = object([
            ("id", id.as_str().into()),
            ("type", "function".into()),
            ("function", function),
        ]);
        if let Some(extra) = call.extra_content.as_deref().filter(|_| is_own) {
            sent["extra_content"] = extra.clone();
        }
        self.used_ids.insert(id.clone());
        self.ids.push((&call.id, id));
        sent
    }
}
