//! What a request says besides its input, and how a response says it back.

use std::{collections::BTreeMap, num::NonZeroU32};

use myelin_domain::{
    id::{AgentId, OverlayId},
    limits::METADATA_PAIRS,
    overlay::Overlay,
    rules,
    session::{Metadata, State},
    tools::BUILT_IN,
    user::User,
};
use myelin_service::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    ids::{Place, conversation_id},
    items::OUR_LABEL,
};
use crate::{
    errors::unsupported,
    request::{Client, Fields, parse, require},
    tools::{client_tool, clients_name},
};

#[derive(Deserialize)]
pub struct Options {
    pub model: Option<String>,
    instructions: Option<String>,
    #[serde(default)]
    tools: Vec<ToolIn>,
    reasoning: Option<Reasoning>,
    max_output_tokens: Option<NonZeroU32>,
    text: Option<Text>,
    pub previous_response_id: Option<String>,
    conversation: Option<Named>,
    #[serde(default)]
    pub stream: bool,
    #[serde(default)]
    pub background: bool,
    pub store: Option<bool>,
    #[serde(default)]
    pub metadata: Metadata,
    user: Option<User>,
    safety_identifier: Option<User>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Named {
    Id(String),
    Object { id: String },
}

#[derive(Deserialize)]
struct ToolIn {
    r#type: String,
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Value>,
    server_label: Option<String>,
    #[serde(default)]
    require_approval: Value,
    allowed_tools: Option<Value>,
}

#[derive(Deserialize)]
struct Reasoning {
    effort: Option<String>,
}

#[derive(Deserialize)]
struct Text {
    format: Option<Format>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    Text,
    JsonObject,
    JsonSchema { name: Option<String>, schema: Value },
}

/// What the log keeps of a request. Its settings are in the overlay.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub model: String,
    pub overlay: Option<OverlayId>,
    /// Set if this protocol's requests have brought all that its session has had, other than as a conversation.
    pub heard: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// The name of the answer's format, if that is JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// By our id of a call, the client's id of the request that it approves.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub approved: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_conversation: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub background: bool,
    /// Whether its request made the session.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_first: bool,
}

/// Each with the one value that means what Myelin does anyway.
fn refuse_unsupported(fields: &Fields) -> Result<()> {
    let options = [
        (
            "tool_choice",
            json!("auto"),
            "the model chooses among its tools, so leave it `auto`",
        ),
        (
            "parallel_tool_calls",
            json!(true),
            "a model may always make several calls at once",
        ),
        (
            "max_tool_calls",
            Value::Null,
            "the operator's `limits.max_steps` bounds a turn",
        ),
        ("top_logprobs", json!(0), "no probabilities are kept"),
        (
            "prompt",
            Value::Null,
            "save an agent, and give its id as `model`",
        ),
    ];
    for (name, usual, advice) in options {
        if fields
            .get(name)
            .is_some_and(|value| !value.is_null() && *value != usual)
        {
            return Err(unsupported(name, advice));
        }
    }
    Ok(())
}

pub fn check_metadata(metadata: &Metadata) -> Result<()> {
    let pairs = metadata.iter().map(|(key, value)| (key, Some(value)));
    require("metadata", rules::metadata(pairs, METADATA_PAIRS))
}

impl ToolIn {
    /// Clients declare an `mcp` tool in order to be asked for approvals, and may ask for more of them.
    fn approval_rules(&self) -> Result<Vec<String>> {
        if self.allowed_tools.is_some() {
            return Err(unsupported(
                "tools.allowed_tools",
                "save an agent with `builtin_tools`, and give its id as `model`",
            ));
        }
        let names = |filter: &str| {
            let filter = &self.require_approval[filter];
            if !filter["read_only"].is_null() {
                return Err(unsupported(
                    "tools.require_approval",
                    "it has `read_only`. Give `tool_names`",
                ));
            }
            let names = filter["tool_names"].as_array();
            Ok(names.map(|names| names.iter().filter_map(Value::as_str).collect::<Vec<_>>()))
        };
        let built_in = BUILT_IN.iter().map(|tool| tool.spec.name.as_str());
        let rules: Vec<_> = match (names("always")?, names("never")?) {
            (Some(always), _) => always,
            (None, Some(never)) => built_in.filter(|name| !never.contains(name)).collect(),
            (None, None) if self.require_approval == "always" => built_in.collect(),
            (None, None) => Vec::new(),
        };
        Ok(rules.into_iter().map(str::to_owned).collect())
    }
}

impl Options {
    pub fn read(fields: Fields) -> Result<Self> {
        refuse_unsupported(&fields)?;
        let options: Self = parse(fields)?;
        check_metadata(&options.metadata)?;
        if options.conversation.is_some() && options.previous_response_id.is_some() {
            return Err(Error::invalid(
                "previous_response_id",
                "cannot be given with `conversation`",
            ));
        }
        if options.store == Some(false) && (options.background || options.conversation.is_some()) {
            return Err(Error::invalid(
                "store",
                "cannot be false with `background` or `conversation`, which keep the response",
            ));
        }
        Ok(options)
    }

    pub fn conversation(&self) -> Option<&str> {
        self.conversation
            .as_ref()
            .map(|(Named::Id(id) | Named::Object { id })| id.as_str())
    }

    /// A request that names its user must not go on in another's session.
    pub fn fits(&self, state: &State) -> bool {
        self.user()
            .zip(state.user.as_ref())
            .is_none_or(|(named, own)| named == own)
    }

    /// The user that it names, if the session has none.
    pub fn new_user(&self, state: &State) -> Option<&User> {
        self.user().filter(|_| state.user.is_none())
    }

    pub fn user(&self) -> Option<&User> {
        self.user.as_ref().or(self.safety_identifier.as_ref())
    }

    fn format(&self) -> Option<(&str, Value)> {
        match self.text.as_ref()?.format.as_ref()? {
            Format::Text => None,
            Format::JsonObject => Some(("", json!({"type": "object"}))),
            Format::JsonSchema { name, schema } => {
                Some((name.as_deref().unwrap_or("answer"), schema.clone()))
            }
        }
    }

    /// Those besides the model.
    fn settings(&self) -> Result<Fields> {
        let mut tools = Vec::new();
        let mut rules = Vec::new();
        for tool in &self.tools {
            match (tool.r#type.as_str(), &tool.name) {
                ("function", Some(name)) => tools.push(client_tool(
                    name,
                    tool.description.clone(),
                    tool.parameters.clone(),
                )),
                ("function", None) => return Err(Error::invalid("tools.name", "is required")),
                ("mcp", _) if tool.server_label.as_deref() == Some(OUR_LABEL) => {
                    rules.extend(tool.approval_rules()?)
                }
                (kind, _) => {
                    let advice = format!(
                        "it has a tool of the type {kind:?}. Give functions here, and MCP servers to an agent"
                    );
                    return Err(unsupported("tools", &advice));
                }
            }
        }
        let effort = self
            .reasoning
            .as_ref()
            .and_then(|reasoning| reasoning.effort.as_deref());
        let nearest = match effort {
            None | Some("none") => None,
            Some("minimal") => Some("low"),
            Some("xhigh" | "max") => Some("high"),
            known => known,
        };
        let settings = [
            (
                "instruction",
                json!(self.instructions.as_ref().filter(|text| !text.is_empty())),
            ),
            ("tools", json!((!tools.is_empty()).then_some(tools))),
            (
                "require_approval",
                json!((!rules.is_empty()).then_some(rules)),
            ),
            (
                "thinking_enabled",
                json!(effort.map(|effort| effort != "none")),
            ),
            ("reasoning_effort", json!(nearest)),
            ("max_output_tokens", json!(self.max_output_tokens)),
            (
                "output_schema",
                json!(self.format().map(|(_, schema)| schema)),
            ),
        ];
        let given = settings.into_iter().filter(|(_, value)| !value.is_null());
        Ok(given
            .map(|(name, value)| (name.to_owned(), value))
            .collect())
    }

    /// Its preamble is the caller's to fill in.
    pub async fn overlay(&self, client: &Client) -> Result<Overlay> {
        let mut overlay = Overlay {
            fields: self.settings()?,
            ..Overlay::default()
        };
        match &self.model {
            Some(id) if id.parse::<AgentId>().is_ok() => overlay.agent_id = Some(id.clone()),
            Some(name) => {
                let model_id = client.service.model_named(&client.project, name).await?;
                overlay
                    .fields
                    .insert("model_id".to_owned(), model_id.into());
            }
            None => {}
        }
        Ok(overlay)
    }

    pub fn origin(&self) -> Origin {
        Origin {
            model: self.model.clone().unwrap_or_default(),
            previous: self.previous_response_id.clone(),
            format: self.format().map(|(name, _)| name.to_owned()),
            metadata: self.metadata.clone(),
            in_conversation: self.conversation.is_some(),
            background: self.background,
            ..Origin::default()
        }
    }
}

/// Clients require a `model`, so a token may name its session's own, and nothing else.
pub fn require_nothing_new(overlay: &Overlay, state: &State) -> Result<()> {
    let own_agent = state.agent.map(|link| link.id.to_string());
    let is_own_model =
        |(name, value): &(&String, &Value)| *name == "model_id" && **value == state.model_id;
    let what = match overlay.fields.iter().find(|field| !is_own_model(field)) {
        Some((name, _)) => format!("the setting `{name}`"),
        None if overlay.agent_id.is_some() && overlay.agent_id != own_agent => {
            "another agent".to_owned()
        }
        None if !overlay.preamble.is_empty() => "a system message".to_owned(),
        None => return Ok(()),
    };
    Err(Error::NotForTokens(what))
}

impl Origin {
    pub fn of(stored: Option<&Value>) -> Self {
        stored
            .and_then(|json| Self::deserialize(json).ok())
            .unwrap_or_default()
    }

    /// The fields of a response that never change. Options that are ignored have their defaults.
    pub fn echo(&self, place: Place, overlay: &Overlay, state: &State) -> Value {
        let setting = |name| overlay.fields.get(name).unwrap_or(&Value::Null);
        let function = |tool: &Value| {
            let name = clients_name(tool["name"].as_str().unwrap_or_default());
            json!({"type": "function", "name": name, "description": tool["description"], "parameters": tool["input_schema"], "strict": false})
        };
        let tools: Vec<_> = setting("tools")
            .as_array()
            .into_iter()
            .flatten()
            .map(function)
            .collect();
        let format = match self.format.as_deref() {
            None => json!({"type": "text"}),
            Some("") => json!({"type": "json_object"}),
            Some(name) => {
                json!({"type": "json_schema", "name": name, "schema": setting("output_schema").as_object().cloned().unwrap_or_default(), "strict": true})
            }
        };
        json!({
            "id": place.response_id(),
            "object": "response",
            "session_id": place.session,
            "model": if self.model.is_empty() { &state.model_id } else { &self.model },
            "previous_response_id": self.previous,
            "conversation": self.in_conversation.then(|| json!({"id": conversation_id(place.session)})),
            "instructions": setting("instruction"),
            "tools": tools,
            "text": {"format": format},
            "reasoning": {"effort": setting("reasoning_effort"), "summary": null},
            "max_output_tokens": setting("max_output_tokens"),
            "store": state.expires_at.is_none(),
            "background": self.background,
            "metadata": self.metadata,
            "safety_identifier": state.user,
            "tool_choice": "auto",
            "parallel_tool_calls": true,
            "truncation": "auto",
            "service_tier": "default",
            "temperature": 1,
            "top_p": 1,
            "presence_penalty": 0,
            "frequency_penalty": 0,
            "top_logprobs": 0,
            "max_tool_calls": null,
            "prompt_cache_key": null,
        })
    }
}
