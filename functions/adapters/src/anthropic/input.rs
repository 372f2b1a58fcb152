//! Reading the events that a client sends.

use myelin_domain::turn::Answer;
use myelin_service::{Error, Idempotency};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    content::{Attachment, Content, approval, not_fetched},
    errors::unsupported,
    request::parse_at,
};

const EVENTS_AT_ONCE: usize = 100;

pub enum Sent {
    Message(Content, Option<Idempotency>),
    Interrupt,
    Confirmation {
        call: String,
        answer: Answer,
    },
    Result {
        call: String,
        content: Content,
        is_error: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum EventIn {
    #[serde(rename = "user.message")]
    Message { content: Vec<Block> },
    #[serde(rename = "user.interrupt")]
    Interrupt {},
    #[serde(rename = "user.tool_confirmation")]
    Confirmation {
        tool_use_id: String,
        result: Verdict,
        deny_message: Option<String>,
    },
    #[serde(rename = "user.custom_tool_result")]
    Result {
        custom_tool_use_id: String,
        content: Option<Vec<Block>>,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Unknown,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Deny,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Image {
        source: Source,
    },
    Document {
        source: Source,
        title: Option<String>,
        context: Option<String>,
    },
    SearchResult {
        source: String,
        title: String,
        content: Vec<Block>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source {
    Base64 { media_type: String, data: String },
    Text { data: String },
    File { file_id: String },
    Url {},
}

fn content(path: &str, blocks: Vec<Block>) -> myelin_service::Result<Content> {
    let mut whole = Content::default();
    for block in blocks {
        let source = match block {
            Block::Text { text } => Source::Text { data: text },
            Block::Image { source } => source,
            Block::Document {
                source,
                title,
                context,
            } => {
                whole.texts.extend(title.into_iter().chain(context));
                source
            }
            Block::SearchResult {
                source,
                title,
                content: found,
            } => Source::Text {
                data: format!("{title} ({source})\n{}", content(path, found)?.text()),
            },
        };
        match source {
            Source::Text { data } => whole.texts.push(data),
            Source::File { file_id } => whole.files.push(Attachment::Stored(file_id)),
            Source::Base64 { media_type, data } => whole.files.push(Attachment::from_base64(
                path,
                None,
                Some(media_type),
                &data,
            )?),
            Source::Url {} => return Err(not_fetched(&format!("{path}.content.source.url"))),
        }
    }
    whole.check(path)?;
    Ok(whole)
}

/// All are read before any is acted on. `name` is the field that holds them.
pub fn read(name: &str, events: Vec<Value>) -> myelin_service::Result<Vec<Sent>> {
    if events.len() > EVENTS_AT_ONCE {
        return Err(Error::invalid(
            name,
            format!("must have at most {EVENTS_AT_ONCE} items"),
        ));
    }
    let read = |(position, event): (usize, Value)| {
        let path = &format!("{name}[{position}]");
        let kind = event["type"].to_string();
        Ok(match parse_at(path, event)? {
            EventIn::Message { content: blocks } => {
                let content = content(path, blocks)?;
                content.check_message(path)?;
                Sent::Message(content, None)
            }
            EventIn::Interrupt {} => Sent::Interrupt,
            EventIn::Confirmation {
                tool_use_id,
                result,
                deny_message,
            } => Sent::Confirmation {
                call: tool_use_id,
                answer: approval(result == Verdict::Allow, deny_message)?,
            },
            EventIn::Result {
                custom_tool_use_id,
                content: blocks,
                is_error,
            } => Sent::Result {
                call: custom_tool_use_id,
                content: content(path, blocks.unwrap_or_default())?,
                is_error: is_error.unwrap_or(false),
            },
            EventIn::Unknown => {
                return Err(unsupported(
                    path,
                    &format!("it is an event of the type {kind}"),
                ));
            }
        })
    };
    events.into_iter().enumerate().map(read).collect()
}
