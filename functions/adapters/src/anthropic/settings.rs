//! An agent's model, tools, MCP servers and skills, to our settings and back.

use myelin_domain::{
    resource::McpServer, settings::Settings, tenant::Scope, tools::MCP_TOOL_PREFIX,
};
use myelin_http::Result;
use myelin_service::Error;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    page::{given, refuse},
    servers::{require_toolsets, server_for, servers_of},
};
use crate::{
    errors::unsupported,
    request::{Client, Fields, parse_at},
    tools::{client_tool, clients_name, inner_name, mcp_parts},
};

const TOOLSET: &str = "agent_toolset_20260401";
/// Theirs, and ours.
pub const TOOL_NAMES: [(&str, &str); 5] = [
    ("bash", "bash"),
    ("read", "read_file"),
    ("write", "write_file"),
    ("edit", "edit_file"),
    ("web_fetch", "web_fetch"),
];
/// The shell does their work.
const IN_THE_SHELL: [&str; 2] = ["glob", "grep"];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ToolIn {
    #[serde(rename = "agent_toolset_20260401")]
    Toolset(Toolset),
    McpToolset {
        mcp_server_name: String,
        #[serde(flatten)]
        tools: Toolset,
    },
    Custom {
        name: String,
        description: Option<String>,
        input_schema: Option<Value>,
        permission_policy: Option<Policy>,
    },
}

#[derive(Deserialize)]
struct Toolset {
    default_config: Option<Config>,
    configs: Option<Vec<Config>>,
}

#[derive(Default, Deserialize)]
struct Config {
    #[serde(default)]
    name: String,
    enabled: Option<bool>,
    permission_policy: Option<Policy>,
    #[serde(flatten)]
    rest: Fields,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Policy {
    AlwaysAllow,
    /// Nothing here can judge a call, so `auto` asks too.
    #[serde(alias = "auto")]
    AlwaysAsk,
}

impl Toolset {
    fn configs(&self) -> &[Config] {
        self.configs.as_deref().unwrap_or_default()
    }

    fn choice<T>(&self, name: &str, of: impl Fn(&Config) -> Option<T>) -> Option<T> {
        let own = self.configs().iter().find(|config| config.name == name);
        own.and_then(&of)
            .or(self.default_config.as_ref().and_then(&of))
    }

    fn is_enabled(&self, name: &str) -> bool {
        self.choice(name, |config| config.enabled).unwrap_or(true)
    }

    fn asks(&self, name: &str, usual: Policy) -> bool {
        self.choice(name, |config| config.permission_policy)
            .unwrap_or(usual)
            == Policy::AlwaysAsk
    }

    fn check_built_in(&self) -> myelin_service::Result<()> {
        for Config { name, rest, .. } in self
            .configs()
            .iter()
            .filter(|config| self.is_enabled(&config.name))
        {
            if !IN_THE_SHELL.contains(&name.as_str())
                && TOOL_NAMES.iter().all(|(theirs, _)| theirs != name)
            {
                return Err(unsupported(
                    &format!("tools.configs.{name}"),
                    "Myelin has no such tool. An MCP server can give one",
                ));
            }
            if let Some(option) = rest
                .keys()
                .find(|option| *option != "type" && given(rest, option).is_some())
            {
                return Err(unsupported(
                    &format!("tools.configs.{name}.{option}"),
                    "limit hosts in the environment's `networking`",
                ));
            }
        }
        Ok(())
    }

    /// A server's tools are all offered, and either all ask or those that are named.
    fn rules_for(&self, server: &str) -> myelin_service::Result<Vec<String>> {
        let names = || self.configs().iter().map(|config| config.name.as_str());
        let asks = |name: &&str| self.asks(name, Policy::AlwaysAsk);
        if !self.is_enabled("") || !names().all(|name| self.is_enabled(name)) {
            return Err(unsupported(
                "tools.mcp_toolset.enabled",
                "all of a server's tools are offered",
            ));
        }
        match asks(&"") {
            true if names().all(|name| asks(&name)) => {
                Ok(vec![format!("{MCP_TOOL_PREFIX}{server}")])
            }
            true => Err(unsupported(
                "tools.mcp_toolset.configs",
                "allow a server's tools by default, and name those that ask",
            )),
            false => Ok(names()
                .filter(asks)
                .map(|name| format!("{MCP_TOOL_PREFIX}{server}__{name}"))
                .collect()),
        }
    }
}

fn read_tools(tools: Vec<ToolIn>) -> myelin_service::Result<Fields> {
    let (mut built_in, mut custom, mut rules) = (Vec::new(), Vec::new(), Vec::new());
    for tool in tools {
        match tool {
            ToolIn::Toolset(toolset) => {
                toolset.check_built_in()?;
                for (theirs, ours) in TOOL_NAMES
                    .into_iter()
                    .filter(|(theirs, _)| toolset.is_enabled(theirs))
                {
                    built_in.push(ours);
                    rules.extend(
                        toolset
                            .asks(theirs, Policy::AlwaysAllow)
                            .then(|| ours.to_owned()),
                    );
                }
            }
            ToolIn::McpToolset {
                mcp_server_name,
                tools,
            } => rules.extend(tools.rules_for(&mcp_server_name)?),
            ToolIn::Custom {
                name,
                description,
                input_schema,
                permission_policy,
            } => {
                rules.extend(
                    (permission_policy == Some(Policy::AlwaysAsk)).then(|| inner_name(&name)),
                );
                custom.push(client_tool(&name, description, input_schema));
            }
        }
    }
    let fields = [
        ("builtin_tools", json!(built_in)),
        ("tools", json!(custom)),
        ("require_approval", json!(rules)),
    ];
    Ok(fields
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect())
}

/// Our settings for those of an agent's fields that are given. Null empties a list. `servers` are the
/// ids of those that it has now.
pub async fn read(client: &Client, fields: &Fields, servers: &[String]) -> Result<Fields> {
    require_toolsets(client, fields, servers).await?;
    refuse(
        fields,
        "multiagent",
        "",
        "an agent made on /v1 can have the tool `task`",
    )?;
    refuse(
        fields,
        "execution_identity",
        "service_account",
        "a sandbox has no role",
    )?;
    let list = |name| {
        fields.get(name).map(|value| {
            if value.is_null() {
                json!([])
            } else {
                value.clone()
            }
        })
    };
    let mut settings = Fields::new();
    if let Some(model) = given(fields, "model") {
        let name = model
            .as_str()
            .or(model["id"].as_str())
            .ok_or_else(|| Error::invalid("model", "must be a name, or have an `id`"))?;
        if !model["inference_geo"].is_null() {
            return Err(unsupported(
                "model.inference_geo",
                "the operator chooses where a model runs",
            )
            .into());
        }
        let effort = model["effort"]
            .as_str()
            .or(model["effort"]["type"].as_str());
        let effort = effort.map(|effort| {
            if matches!(effort, "xhigh" | "max") {
                "high"
            } else {
                effort
            }
        });
        settings.insert(
            "model_id".to_owned(),
            client
                .service
                .model_named(&client.project, name)
                .await?
                .into(),
        );
        settings.insert("reasoning_effort".to_owned(), json!(effort));
    }
    settings.extend(
        fields
            .get("system")
            .map(|text| ("instruction".to_owned(), text.clone())),
    );
    if let Some(tools) = list("tools") {
        settings.extend(read_tools(parse_at("tools", tools)?)?);
    }
    if let Some(skills) = list("skills") {
        let skills: Vec<Value> = parse_at("skills", skills)?;
        if skills.iter().any(|skill| skill["type"] != "custom") {
            return Err(unsupported(
                "skills",
                "give `custom` ones, by the ids that /v1/skills gave them",
            )
            .into());
        }
        settings.insert(
            "skills".to_owned(),
            skills
                .iter()
                .map(|skill| skill["skill_id"].clone())
                .collect(),
        );
    }
    if let Some(servers) = list("mcp_servers") {
        let servers: Vec<Fields> = parse_at("mcp_servers", servers)?;
        if servers.len() > myelin_domain::limits::SESSION_MCP_SERVERS {
            return Err(Error::invalid("mcp_servers", "has too many items").into());
        }
        let mut ids = Vec::new();
        for server in servers {
            ids.push(server_for(client, server).await?);
        }
        settings.insert("mcp_servers".to_owned(), json!(ids));
    }
    Ok(settings)
}

fn config(is_enabled: bool, asks: bool) -> Value {
    json!({"enabled": is_enabled, "permission_policy": {"type": if asks { "always_ask" } else { "always_allow" }}})
}

fn named(name: &str, mut config: Value) -> Value {
    config["name"] = name.into();
    config
}

fn show_tools(settings: &Settings, servers: &[McpServer]) -> Vec<Value> {
    let asks = |name: &str| settings.require_approval.iter().any(|rule| rule == name);
    let offers = |name: &str| {
        settings
            .builtin_tools
            .as_ref()
            .is_none_or(|names| names.iter().any(|own| own == name))
    };
    let mut tools = Vec::new();
    if TOOL_NAMES.iter().any(|(_, ours)| offers(ours)) {
        let all_ask = TOOL_NAMES
            .iter()
            .all(|(_, ours)| asks(ours) || !offers(ours));
        let usual = config(true, all_ask);
        let own = TOOL_NAMES.map(|(theirs, ours)| (theirs, config(offers(ours), asks(ours))));
        let lacking = [("web_search", config(false, false))];
        let unusual = own
            .into_iter()
            .chain(lacking)
            .filter(|(_, config)| *config != usual);
        let typed = |(name, mut config): (&str, Value)| {
            config["type"] = name.into();
            named(name, config)
        };
        tools.push(json!({"type": TOOLSET, "configs": unusual.map(typed).collect::<Vec<_>>(), "default_config": usual}));
    }
    for McpServer { name, .. } in servers {
        let rules = settings
            .require_approval
            .iter()
            .filter_map(|rule| mcp_parts(rule));
        let configs: Vec<_> = rules
            .filter(|(server, _)| server == name)
            .map(|(_, tool)| named(tool, config(true, true)))
            .collect();
        let usual = config(true, asks(&format!("{MCP_TOOL_PREFIX}{name}")));
        tools.push(json!({"type": "mcp_toolset", "mcp_server_name": name, "default_config": usual, "configs": configs}));
    }
    for tool in &settings.tools {
        let mut shown = json!({"type": "custom", "name": clients_name(&tool.name), "description": tool.description, "input_schema": tool.input_schema});
        if asks(&tool.name) {
            shown["permission_policy"] = json!({"type": "always_ask"});
        }
        tools.push(shown);
    }
    tools
}

/// The fields that an agent and a session's copy of it share. A server's URL may hold a secret, so it
/// is shown only to those who may read servers.
pub async fn show(client: &Client, settings: &Settings) -> Result<Value> {
    let servers = match client.require(Scope::McpServersRead) {
        Ok(()) => servers_of(client, &settings.mcp_servers).await?,
        Err(_) => Vec::new(),
    };
    let server =
        |server: &McpServer| json!({"type": "url", "name": server.name, "url": server.url});
    let skill = |id| json!({"type": "custom", "skill_id": id, "version": "1"});
    Ok(json!({
        "type": "agent",
        "model": {"id": settings.model_id, "effort": settings.reasoning_effort.map(|effort| json!({"type": effort}))},
        "system": settings.instruction.as_ref().filter(|_| client.token.is_none()),
        "tools": show_tools(settings, &servers),
        "mcp_servers": servers.iter().map(server).collect::<Vec<_>>(),
        "skills": settings.skills.iter().map(skill).collect::<Vec<_>>(),
        "execution_identity": {"type": "service_account"},
    }))
}
