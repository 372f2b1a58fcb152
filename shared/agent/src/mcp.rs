//! The tools of a session's MCP servers.

mod content;
mod mask;
mod transport;

use std::time::Duration;

use myelin_domain::{
    content::CallOutcome,
    json,
    limits::{MCP_REPLY_BYTES, MIB, SCHEMA_VALUES},
    logged::Logged,
    resource::McpEndpoint,
    sha256_hex,
    text::{causes, clip, is_plain_name, quote, tool_name_stem},
    to_json,
    tools::{MCP_TOOL_PREFIX, ToolSpec, is_rule_for_server},
};
use myelin_outbound::{Guard, Redirects};
use rmcp::model::{MetaObject, RequestMetaObject};
use rmcp::{
    RoleClient,
    model::{
        CallToolRequestParams, ClientRequest, ListToolsRequest, PaginatedRequestParams,
        ProtocolVersion,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Map, Value};

use self::{content::output_of, mask::Mask, transport::Measuring};
use crate::{notes::escape, output::Output};

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(300);
/// A server that ignores the probe for the newest revision costs 10 s before the older handshake is tried.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const TOOLS_PER_SERVER: usize = 256;
const LIST_PAGES: usize = 16;
const INSTRUCTIONS_BYTES: usize = 8 * 1024;

struct Connection {
    service: RunningService<RoleClient, ()>,
    mask: Mask,
    /// What the server says of its use, as a paragraph of the system prompt.
    instructions: Option<String>,
}

pub(crate) struct Tool {
    spec: ToolSpec,
    connection: usize,
    server_name: String,
    /// The name that its server knows it by.
    original: String,
    /// As its server declares it.
    pub is_read_only: bool,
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
    connections: Vec<Connection>,
    tools: Vec<Tool>,
    /// Sent with each call.
    meta: Map<String, Value>,
}

/// `mcp__<server>__<tool>` where that is valid and can belong to no other tool; otherwise cleaned, and made unique by a
/// hash. It depends on no server's being up, so every worker arrives at the same name.
fn tool_name(server: &McpEndpoint, all: &[McpEndpoint], tool: &str) -> String {
    let prefix = |server: &McpEndpoint| format!("{MCP_TOOL_PREFIX}{}__", server.name);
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

async fn connect(server: &McpEndpoint, guard: &Guard) -> Result<(Connection, Vec<Value>), String> {
    let mask = Mask::of(&server.headers);
    let (client, url) = guard.client_for(&server.url, Redirects::SameOrigin)?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
    config.custom_headers = server
        .headers
        .iter()
        .filter_map(|(name, value)| name.parse().ok().zip(value.parse().ok()))
        .collect();
    config.reinit_on_expired_session = true;
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: None,
    };
    let transport = StreamableHttpClientTransport::with_client(Measuring(client), config);
    let connection =
        ().serve_with_lifecycle(transport, lifecycle)
            .await
            .map_err(|error| match &error {
                // The client's own error, which says why, is not among this one's sources.
                ClientInitializeError::TransportError { error: inner, .. } => {
                    match inner.error.downcast_ref() {
                        Some(StreamableHttpError::<reqwest::Error>::Client(cause)) => {
                            explain(cause, &mask)
                        }
                        _ => explain(&error, &mask),
                    }
                }
                _ => explain(&error, &mask),
            })?;
    let tools = list_tools(&connection, &mask).await?;
    let info = connection.peer_info();
    let said = info.as_ref().and_then(|info| info.instructions.as_deref());
    let instructions = said.filter(|said| !said.trim().is_empty()).map(|said| {
        let said = clip(&escape(&mask.in_data(said)), INSTRUCTIONS_BYTES);
        format!(
            "The MCP server {} says this of its tools: {}",
            escape(&quote(&server.name)),
            quote(&said)
        )
    });
    Ok((
        Connection {
            service: connection,
            mask,
            instructions,
        },
        tools,
    ))
}

/// Of lists of tools, which are held as trees and sent with every request to the model.
#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    values: usize,
}

impl Size {
    fn with(self, more: &impl serde::Serialize) -> Result<Self, String> {
        let text = to_json(more);
        let sum = Self {
            bytes: self.bytes + text.len(),
            values: self.values + json::count_values(&text),
        };
        if sum.bytes > MCP_REPLY_BYTES || sum.values > SCHEMA_VALUES {
            return Err(format!(
                "its tools take the session's MCP tools over the limit of {} MiB or {SCHEMA_VALUES} JSON values",
                MCP_REPLY_BYTES / MIB
            ));
        }
        Ok(sum)
    }
}

/// As plain JSON, since the library's own type refuses the whole list over one odd tool.
async fn list_tools(
    service: &RunningService<RoleClient, ()>,
    mask: &Mask,
) -> Result<Vec<Value>, String> {
    let mut tools = Vec::new();
    let mut cursor = None;
    let mut size = Size::default();
    for _ in 0..LIST_PAGES {
        let request =
            ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = service
            .send_request(ClientRequest::ListToolsRequest(request))
            .await;
        let mut page = serde_json::json!(page.map_err(|error| explain(&error, mask))?);
        size = size.with(&page)?;
        let listed = page.get_mut("tools").and_then(Value::as_array_mut);
        tools.append(listed.ok_or("its list of tools cannot be read")?);
        if tools.len() > TOOLS_PER_SERVER {
            return Err(format!("it has more than {TOOLS_PER_SERVER} tools"));
        }
        cursor = page["nextCursor"]
            .as_str()
            .filter(|next| !next.is_empty())
            .map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!(
        "its list of tools has more than {LIST_PAGES} pages"
    ))
}

/// An error without the URL, whose path or query may be a secret that the session's readers should not see.
fn explain(error: &(dyn std::error::Error + 'static), mask: &Mask) -> String {
    let words = mask.in_error(&causes(error));
    let words: Vec<_> = words
        .split(' ')
        .filter(|word| !word.contains("://") && !word.contains("::"))
        .collect();
    clip(&words.join(" "), 600)
}

impl Mcp {
    /// Connects to all at once. A server that fails is left out, with a message that says why.
    pub async fn connect(
        servers: &[McpEndpoint],
        guard: &Guard,
        meta: Map<String, Value>,
    ) -> (Self, Vec<String>) {
        let attempts = servers
            .iter()
            .map(|server| tokio::time::timeout(CONNECT_TIMEOUT, connect(server, guard)));
        let mut mcp = Self {
            meta,
            ..Self::default()
        };
        let mut problems = Vec::new();
        let mut size = Size::default();
        for (server, attempt) in servers
            .iter()
            .zip(futures::future::join_all(attempts).await)
        {
            let too_slow = || format!("it did not answer within {} s", CONNECT_TIMEOUT.as_secs());
            let connected = attempt.unwrap_or_else(|_| Err(too_slow()));
            let admitted = connected.and_then(|(connection, tools)| {
                size = size.with(&tools)?;
                Ok((connection, tools))
            });
            match admitted {
                Ok((connection, tools)) => mcp.add(server, servers, connection, tools),
                Err(why) => problems.push(format!(
                    "MCP server {} ({}) is unavailable in this turn: {}",
                    quote(&server.name),
                    server.id,
                    quote(&why)
                )),
            }
        }
        (mcp, problems)
    }

    fn add(
        &mut self,
        server: &McpEndpoint,
        all: &[McpEndpoint],
        connection: Connection,
        mut tools: Vec<Value>,
    ) {
        // A steady order keeps the provider's prompt cache valid.
        tools.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        for tool in tools {
            let Some(original) = tool["name"].as_str() else {
                continue;
            };
            let name = tool_name(server, all, original);
            let clean = |text: &str| escape(&connection.mask.in_data(text)).into_owned();
            let description = clip(
                &clean(tool["description"].as_str().unwrap_or(original)),
                4096,
            );
            let mut input_schema = tool["inputSchema"].clone();
            edit_strings(&mut input_schema, &clean);
            if self.find(&name).is_none() {
                let spec = ToolSpec {
                    name,
                    description,
                    input_schema,
                };
                let server_name = server.name.clone();
                self.tools.push(Tool {
                    spec,
                    connection: self.connections.len(),
                    server_name,
                    original: original.to_owned(),
                    is_read_only: tool["annotations"]["readOnlyHint"] == true,
                });
            }
        }
        self.connections.push(connection);
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| &tool.spec)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &str> {
        self.connections
            .iter()
            .filter_map(|connection| connection.instructions.as_deref())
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
        let mut request = CallToolRequestParams::new(tool.original.clone())
            .with_arguments(tool.spec.coerce(input));
        request.meta = Some(RequestMetaObject(MetaObject(self.meta.clone())));
        let Connection { service, mask, .. } = &self.connections[tool.connection];
        match tokio::time::timeout(CALL_TIMEOUT, service.call_tool(request)).await {
            Ok(Ok(result)) => {
                let output = output_of(result);
                let text = if output.outcome == CallOutcome::Succeeded {
                    mask.in_data(&output.text)
                } else {
                    mask.in_error(&output.text)
                };
                Output { text, ..output }
            }
            Ok(Err(error)) => Output::error(format!(
                "The call failed, and may or may not have run: {}",
                explain(&error, mask)
            )),
            Err(_) => Output::error(format!(
                "The call gave no result within {} s. It may have run.",
                CALL_TIMEOUT.as_secs()
            )),
        }
    }

    pub async fn close(self) {
        let closing = self
            .connections
            .into_iter()
            .map(|connection| connection.service.cancel());
        let closed =
            tokio::time::timeout(Duration::from_secs(1), futures::future::join_all(closing)).await;
        closed.or_log("an MCP session was not closed, and is left to expire");
    }
}

fn edit_strings(value: &mut Value, edit: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_strings(item, edit)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| edit_strings(field, edit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
