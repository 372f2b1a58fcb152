//! Reading the items that a client sends.

use std::collections::HashSet;

use myelin_domain::{content::Call, sha256_hex, tools::MCP_TOOL_PREFIX};
use myelin_service::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ids::Place, items::OUR_LABEL};
use crate::{
    content::{Attachment, Content, not_fetched},
    errors::unsupported,
    request::parse_at,
    tools::inner_name,
};

pub struct Given {
    /// The response that it came from or answers, if that was one of ours.
    pub place: Option<Place>,
    pub said: Said,
}

pub enum Said {
    System(String),
    User(Content),
    Assistant(String),
    Reasoning,
    Reference(String),
    FunctionCall(Call),
    OurCall {
        call: Call,
        output: Option<String>,
        has_failed: bool,
    },
    ApprovalRequest(Call),
    Output {
        call_id: String,
        content: Content,
    },
    Approval {
        request_id: String,
        approve: bool,
        reason: Option<String>,
    },
}

impl Given {
    pub fn is_answer(&self) -> bool {
        matches!(self.said, Said::Output { .. } | Said::Approval { .. })
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ItemIn {
    Message {
        role: Role,
        content: Value,
    },
    Reasoning {},
    ItemReference {
        id: String,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: String,
        output: Value,
    },
    McpCall {
        #[serde(flatten)]
        call: McpCallIn,
        output: Option<String>,
        #[serde(default)]
        error: Value,
    },
    McpApprovalRequest(McpCallIn),
    McpApprovalResponse {
        approval_request_id: String,
        approve: bool,
        reason: Option<String>,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
}

#[derive(Deserialize)]
struct McpCallIn {
    server_label: Option<String>,
    name: String,
    arguments: Option<String>,
}

impl McpCallIn {
    fn into_call(self, id: String) -> Call {
        let name = match self.server_label.filter(|label| label != OUR_LABEL) {
            Some(server) => format!("{MCP_TOOL_PREFIX}{server}__{}", self.name),
            None => self.name,
        };
        Call {
            id,
            name,
            arguments: self.arguments.unwrap_or_default(),
            ..Call::default()
        }
    }
}

#[derive(Deserialize)]
struct PartIn {
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    file_id: Option<String>,
    filename: Option<String>,
    file_data: Option<String>,
    image_url: Option<String>,
    file_url: Option<String>,
}

impl PartIn {
    fn into_attachment(self, path: &str) -> Result<Attachment> {
        let field = match (&self.file_data, &self.image_url) {
            (Some(_), _) => "file_data",
            (None, Some(_)) => "image_url",
            (None, None) => "file_url",
        };
        let path = &format!("{path}.{field}");
        match (
            self.file_id,
            self.file_data,
            self.image_url.or(self.file_url),
        ) {
            (Some(id), _, _) => Ok(Attachment::Stored(id)),
            (_, Some(data), _) if !data.starts_with("data:") => {
                Attachment::from_base64(path, self.filename, None, &data)
            }
            (_, Some(url), _) | (_, _, Some(url)) => {
                Attachment::from_url(path, self.filename, &url)
            }
            (None, None, None) => Err(not_fetched(path)),
        }
    }
}

fn content(path: &str, value: Value) -> Result<Content> {
    let mut content = Content::default();
    match value {
        Value::String(text) => content.texts.push(text),
        parts => {
            for (position, part) in parse_at::<Vec<PartIn>>(path, parts)?
                .into_iter()
                .enumerate()
            {
                let path = &format!("{path}[{position}]");
                match part.r#type.as_str() {
                    "input_text" | "output_text" | "text" | "refusal" => {
                        content.texts.extend(part.text)
                    }
                    "input_image" | "input_file" => content.files.push(part.into_attachment(path)?),
                    other => {
                        return Err(unsupported(
                            path,
                            &format!("it has a part of the type {other:?}"),
                        ));
                    }
                }
            }
        }
    }
    Ok(content)
}

/// `name` is the field that holds them: a list of items, or a user's text.
pub fn read(name: &str, input: Value) -> Result<Vec<Given>> {
    let items = match input {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        Value::String(text) if text.is_empty() => Vec::new(),
        text @ Value::String(_) => vec![json!({"role": "user", "content": text})],
        _ => return Err(Error::invalid(name, "must be a string or a list of items")),
    };
    let read = |(position, item)| read_item(&format!("{name}[{position}]"), item);
    items.into_iter().enumerate().map(read).collect()
}

pub fn read_item(path: &str, mut item: Value) -> Result<Given> {
    if let Some(fields) = item
        .as_object_mut()
        .filter(|fields| fields.get("type").is_none_or(Value::is_null))
    {
        let kind = if fields.contains_key("role") {
            "message"
        } else {
            "item_reference"
        };
        fields.insert("type".to_owned(), kind.into());
    }
    let ours = |name| item[name].as_str().and_then(Place::of_item);
    let mut place = match item["type"].as_str() {
        Some("function_call" | "function_call_output") => ours("call_id"),
        Some("mcp_approval_response") => ours("approval_request_id"),
        _ => ours("id"),
    };
    let id = item["id"].as_str().unwrap_or(path).to_owned();
    let kind = item["type"].to_string();
    let checked = |content: Content| content.check(path).map(|()| content);
    let said = match parse_at(path, item)? {
        ItemIn::Message {
            role,
            content: value,
        } => {
            let content = content(&format!("{path}.content"), value)?;
            place.take_if(|_| !matches!(role, Role::Assistant));
            match role {
                Role::User => Said::User(checked(content)?),
                _ if !content.files.is_empty() => {
                    return Err(unsupported(path, "only a user's message can have files"));
                }
                Role::System | Role::Developer => Said::System(content.text()),
                Role::Assistant => Said::Assistant(content.texts.concat()),
            }
        }
        ItemIn::Reasoning {} => Said::Reasoning,
        ItemIn::ItemReference { id } => Said::Reference(id),
        ItemIn::FunctionCall {
            call_id,
            name,
            arguments,
        } => Said::FunctionCall(Call {
            id: call_id,
            name: inner_name(&name),
            arguments,
            ..Call::default()
        }),
        ItemIn::FunctionCallOutput { call_id, output } => Said::Output {
            call_id,
            content: checked(content(&format!("{path}.output"), output)?)?,
        },
        ItemIn::McpCall {
            call,
            output,
            error,
        } => Said::OurCall {
            call: call.into_call(id),
            output: output.or(error
                .as_str()
                .or(error["content"].as_str())
                .map(str::to_owned)),
            has_failed: !error.is_null(),
        },
        ItemIn::McpApprovalRequest(call) => Said::ApprovalRequest(call.into_call(id)),
        ItemIn::McpApprovalResponse {
            approval_request_id,
            approve,
            reason,
        } => Said::Approval {
            request_id: approval_request_id,
            approve,
            reason,
        },
        ItemIn::Unknown => {
            return Err(unsupported(
                path,
                &format!("it is an item of the type {kind}"),
            ));
        }
    };
    Ok(Given { place, said })
}

/// A digest of all that the client has said, given that of what it said before these items. It tells
/// a history that is sent again from one that has been edited.
pub fn heard<'a>(before: &str, items: impl IntoIterator<Item = &'a Given>) -> String {
    let add = |digest: String, given: &Given| match &given.said {
        Said::User(content) | Said::Output { content, .. } => {
            format!("{:.16}", sha256_hex(digest + &content.digest()))
        }
        _ => digest,
    };
    items.into_iter().fold(before.to_owned(), add)
}

/// Takes the system and developer messages out.
pub fn take_system(items: &mut Vec<Given>) -> Vec<String> {
    let taken = items.extract_if(.., |given| matches!(given.said, Said::System(_)));
    let text = |given: Given| match given.said {
        Said::System(text) => Some(text),
        _ => None,
    };
    taken.filter_map(text).collect()
}

/// Some clients send theirs again with every request, so each is added once.
pub fn preamble(earlier: String, system: Vec<String>) -> String {
    let mut texts: Vec<&str> = vec![&earlier];
    let mut paragraphs: HashSet<_> = earlier.split("\n\n").collect();
    for text in &system {
        let before = paragraphs.len();
        paragraphs.extend(text.split("\n\n"));
        if paragraphs.len() > before {
            texts.push(text);
        }
    }
    texts.retain(|text| !text.is_empty());
    texts.join("\n\n")
}

/// A request's items: what has happened, and then what the model is to respond to.
pub struct Input {
    pub history: Vec<Given>,
    pub answers: Vec<Given>,
    pub message: Option<Content>,
}

impl Input {
    /// For a conversation that ends with a user's message.
    pub fn nothing() -> Self {
        Self {
            history: Vec::new(),
            answers: Vec::new(),
            message: Some(Content::default()),
        }
    }

    pub fn split(mut history: Vec<Given>) -> Result<Self> {
        let mut take_last = |is_taken: fn(&Given) -> bool| {
            let kept = history
                .iter()
                .rposition(|given| !is_taken(given))
                .map_or(0, |last| last + 1);
            history.split_off(kept)
        };
        let mut message = None;
        for given in take_last(|given| matches!(given.said, Said::User(_))) {
            if let Said::User(content) = given.said {
                message.get_or_insert_with(Content::default).append(content);
            }
        }
        let answers = take_last(Given::is_answer);
        match &message {
            Some(content) => content.check_message("input")?,
            None if answers.is_empty() => {
                return Err(Error::invalid(
                    "input",
                    "must end with a user's message, or with answers to the model's calls",
                ));
            }
            None => {}
        }
        Ok(Self {
            history,
            answers,
            message,
        })
    }
}
