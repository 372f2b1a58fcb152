//! The tools of a session's MCP servers.

use std::{collections::HashMap, time::Duration};

use myelin_domain::{
    id::McpServerId,
    limits::MCP_REPLY_BYTES,
    log::Image,
    session::{MCP_TOOL_PREFIX, ToolSpec, is_rule_for_server},
    sha256_hex,
    text::{causes, clip, is_plain_name, tool_name_stem},
};
use myelin_outbound::Guard;
use rmcp::{
    RoleClient,
    model::{CallToolRequestParams, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Map, Value};

use crate::tools::Output;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(300);
/// A server that ignores the probe for the newest revision costs 10 s before the older handshake is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TOOLS_PER_SERVER: usize = 256;
const LIST_PAGES: usize = 16;

pub struct Server {
    pub id: McpServerId,
    pub name: String,
    pub url: String,
    pub headers: HashMap<String, String>,
}

pub(crate) struct Tool {
    spec: ToolSpec,
    connection: usize,
    server_name: String,
    /// The name that its server knows it by.
    original: String,
}

impl Tool {
    /// By the name that the model is shown, or as `mcp__<server>__<tool>` with both names unaltered.
    fn goes_by(&self, rule: &str) -> bool {
        rule == self.spec.name
            || rule == format!("{MCP_TOOL_PREFIX}{}__{}", self.server_name, self.original)
    }
}

#[derive(Default)]
pub struct Mcp {
    connections: Vec<RunningService<RoleClient, ()>>,
    tools: Vec<Tool>,
}

/// `mcp__<server>__<tool>` where that is valid and can belong to no other tool; otherwise cleaned, and made unique by a
/// hash. It depends on no server's being up, so every worker arrives at the same name.
fn tool_name(server: &Server, all: &[Server], tool: &str) -> String {
    let prefix = |server: &Server| format!("{MCP_TOOL_PREFIX}{}__", server.name);
    let name = format!("{}{tool}", prefix(server));
    if is_plain_name(&name)
        && !all
            .iter()
            .any(|other| other.id != server.id && name.starts_with(&prefix(other)))
    {
        return name;
    }
    format!(
        "{}_{}",
        tool_name_stem(&name),
        &sha256_hex(format!("{}/{tool}", server.id))[..8]
    )
}

async fn connect(
    server: &Server,
    guard: &Guard,
) -> Result<(RunningService<RoleClient, ()>, Vec<rmcp::model::Tool>), String> {
    let (client, url) = guard.client_for(&server.url)?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.custom_headers = server
        .headers
        .iter()
        .filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()))
        .collect();
    config.max_json_response_size = MCP_REPLY_BYTES;
    config.max_sse_event_size = MCP_REPLY_BYTES;
    config.reinit_on_expired_session = true;
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: None,
    };
    let transport = StreamableHttpClientTransport::with_client(client, config);
    let connection =
        ().serve_with_lifecycle(transport, lifecycle)
            .await
            .map_err(|error| match &error {
                // The client's own error, which says why, is not among this one's sources.
                ClientInitializeError::TransportError { error: inner, .. } => match inner
                    .error
                    .downcast_ref()
                {
                    Some(StreamableHttpError::<reqwest::Error>::Client(cause)) => explain(cause),
                    _ => explain(&error),
                },
                _ => explain(&error),
            })?;
    let tools = connection
        .list_all_tools_with_max_pages(LIST_PAGES)
        .await
        .map_err(|error| explain(&error))?
        .items;
    if tools.len() > TOOLS_PER_SERVER {
        return Err(format!("it has more than {TOOLS_PER_SERVER} tools"));
    }
    Ok((connection, tools))
}

/// An error without the URL, whose path or query may be a secret that the session's readers should not see.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let words = causes(error);
    let words: Vec<_> = words
        .split(' ')
        .filter(|word| !word.contains("://") && !word.contains("::"))
        .collect();
    clip(&words.join(" "), 600)
}

impl Mcp {
    /// Connects to all at once. A server that fails is left out, with a message that says why.
    pub async fn connect(servers: &[Server], guard: &Guard) -> (Self, Vec<String>) {
        let attempts = servers
            .iter()
            .map(|server| tokio::time::timeout(CONNECT_TIMEOUT, connect(server, guard)));
        let mut mcp = Self::default();
        let mut problems = Vec::new();
        for (server, attempt) in servers
            .iter()
            .zip(futures::future::join_all(attempts).await)
        {
            match attempt.unwrap_or_else(|_| {
                Err(format!(
                    "it did not answer within {} s",
                    CONNECT_TIMEOUT.as_secs()
                ))
            }) {
                Ok((connection, tools)) => mcp.add(server, servers, connection, tools),
                Err(why) => problems.push(format!(
                    "MCP server {} ({}) is unavailable: {why}",
                    server.name, server.id
                )),
            }
        }
        (mcp, problems)
    }

    fn add(
        &mut self,
        server: &Server,
        all: &[Server],
        connection: RunningService<RoleClient, ()>,
        mut tools: Vec<rmcp::model::Tool>,
    ) {
        // A steady order keeps the provider's prompt cache valid.
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        for tool in tools {
            let name = tool_name(server, all, &tool.name);
            let mut schema = (*tool.input_schema).clone();
            schema.insert("type".to_owned(), "object".into());
            schema
                .entry("properties")
                .or_insert_with(|| Map::new().into());
            let description = clip(tool.description.as_deref().unwrap_or(&tool.name), 4096);
            if self.find(&name).is_none() {
                let spec = ToolSpec {
                    name,
                    description,
                    input_schema: schema.into(),
                };
                let server_name = server.name.clone();
                self.tools.push(Tool {
                    spec,
                    connection: self.connections.len(),
                    server_name,
                    original: tool.name.into_owned(),
                });
            }
        }
        self.connections.push(connection);
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| &tool.spec)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    /// A rule that names a server but none of its tools covers them all, so a misspelt or outdated one fails safe.
    pub(crate) fn is_covered(&self, tool: &Tool, rule: &str) -> bool {
        tool.goes_by(rule)
            || (is_rule_for_server(rule, &tool.server_name)
                && !self.tools.iter().any(|other| other.goes_by(rule)))
    }

    pub(crate) async fn call(&self, tool: &Tool, input: Map<String, Value>) -> Output {
        let request = CallToolRequestParams::new(tool.original.clone()).with_arguments(input);
        match tokio::time::timeout(
            CALL_TIMEOUT,
            self.connections[tool.connection].call_tool(request),
        )
        .await
        {
            Ok(Ok(result)) => output_of(&serde_json::to_value(result).unwrap_or_default()),
            Ok(Err(error)) => Output::error(format!(
                "The call failed, and may or may not have run: {}",
                explain(&error)
            )),
            Err(_) => Output::error(format!(
                "The call gave no result within {} s. It may have run.",
                CALL_TIMEOUT.as_secs()
            )),
        }
    }

    pub async fn close(self) {
        let closing =
            futures::future::join_all(self.connections.into_iter().map(RunningService::cancel));
        let _they_expire_anyway = tokio::time::timeout(Duration::from_secs(1), closing).await;
    }
}

fn output_of(result: &Value) -> Output {
    let mut parts = Vec::new();
    let mut image = None;
    for item in result["content"].as_array().into_iter().flatten() {
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        let is_usual_image = ["image/png", "image/jpeg", "image/gif", "image/webp"]
            .contains(&field("mimeType").as_str());
        if item["type"] == "image" && is_usual_image && image.is_none() {
            image = Some(Image {
                mime_type: field("mimeType"),
                base64: field("data"),
            });
        }
        let text = [&item["text"], &item["resource"]["text"], &item["uri"]]
            .into_iter()
            .find_map(Value::as_str);
        parts.push(text.map_or_else(|| format!("[{}]", field("type")), str::to_owned));
    }
    if parts.is_empty() && !result["structuredContent"].is_null() {
        parts.push(result["structuredContent"].to_string());
    }
    Output {
        text: parts.join("\n"),
        is_error: result["isError"] == true,
        image,
    }
}
