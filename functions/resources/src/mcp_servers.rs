//! MCP servers that sessions can take tools from.

use std::collections::BTreeMap;

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    id::McpServerId,
    limits::{HEADER_BYTES, NAME_CHARS},
    resource::McpServer,
    rules::{self, check},
    time::Time,
    to_json,
};
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, Valid, op};

use myelin_service::{Principal, Service};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::headers::{check_name, is_value};

const HEADERS: usize = 20;
/// Sealed, they must still fit in an item, together with the index's copy.
const ALL_HEADERS_BYTES: usize = 128 * 1024;
const SET_BY_THE_CLIENT: [&str; 5] = [
    "accept",
    "content-type",
    "last-event-id",
    "mcp-protocol-version",
    "mcp-session-id",
];

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpServerIn {
    /// The model sees its tools as `mcp__<name>__<tool>`.
    #[garde(custom(rules::text(NAME_CHARS)))]
    #[schema(min_length = 1, max_length = 128)]
    name: String,
    /// A Streamable HTTP endpoint.
    #[garde(skip)]
    url: String,
    /// Sent with every request. The values are encrypted, and never returned.
    #[serde(default)]
    #[garde(custom(sendable))]
    headers: BTreeMap<String, String>,
}

fn sendable(headers: &BTreeMap<String, String>, _: &()) -> garde::Result {
    check(headers.len() <= HEADERS, || {
        format!("must have at most {HEADERS} items")
    })?;
    for (name, value) in headers {
        check_name(name, &SET_BY_THE_CLIENT)?;
        check(is_value(value), || {
            format!("the value of {name} must be one line of at most {HEADER_BYTES} bytes")
        })?;
    }
    check(to_json(headers).len() <= ALL_HEADERS_BYTES, || {
        format!("must be at most {ALL_HEADERS_BYTES} bytes together, as JSON")
    })
}

#[derive(Serialize, ToSchema)]
#[schema(as = McpServer)]
pub(crate) struct McpServerOut {
    id: McpServerId,
    name: String,
    url: String,
    header_names: Vec<String>,
    created_at: Time,
}

fn show(
    McpServer {
        id,
        name,
        url,
        header_names,
        created_at,
        ..
    }: McpServer,
) -> McpServerOut {
    McpServerOut {
        id,
        name,
        url,
        header_names,
        created_at,
    }
}

/// Register an MCP server
#[utoipa::path(
    post, path = "/v1/mcp_servers", tag = "mcp_servers", request_body = McpServerIn,
    responses((status = 201, body = McpServerOut, description = "The new server")),
)]
pub(crate) async fn create_mcp_server(
    service: App,
    caller: Caller<op::CreateMcpServer>,
    Valid(body): Valid<McpServerIn>,
) -> Result<(StatusCode, Json<McpServerOut>)> {
    Ok((
        StatusCode::CREATED,
        Json(show(create(&service, &caller, body).await?)),
    ))
}

async fn create(service: &Service, caller: &Principal, body: McpServerIn) -> Result<McpServer> {
    crate::urls::check_url(service, caller, &body.url).await?;
    let name = body.name.trim().to_owned();
    Ok(service
        .create_mcp_server(caller.project.id, name, body.url, body.headers)
        .await?)
}

/// For another protocol, which gives a name and a URL.
pub async fn register_mcp_server(
    service: &Service,
    caller: &Caller<op::CreateMcpServer>,
    fields: serde_json::Map<String, serde_json::Value>,
) -> Result<McpServer> {
    create(service, caller, myelin_http::validated(fields)?).await
}

/// List MCP servers
#[utoipa::path(
    get, path = "/v1/mcp_servers", tag = "mcp_servers", params(PageParams),
    responses((status = 200, body = Page<McpServerOut>, description = "A page of servers")),
)]
pub(crate) async fn list_mcp_servers(
    service: App,
    caller: Caller<op::ReadMcpServers>,
    page: Paging,
) -> Result<Paging> {
    page.docs(&service, caller.project.id, show).await
}

/// Get an MCP server
#[utoipa::path(
    get, path = "/v1/mcp_servers/{mcp_server_id}", tag = "mcp_servers", params(("mcp_server_id" = String, Path)),
    responses((status = 200, body = McpServerOut, description = "The server")),
)]
pub(crate) async fn get_mcp_server(
    service: App,
    caller: Caller<op::ReadMcpServers>,
    Path(id): Path<String>,
) -> Result<Json<McpServerOut>> {
    Ok(Json(show(
        service
            .require(caller.project.id, "mcp_server", &id)
            .await?,
    )))
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct McpServerPatch {
    /// They replace all that it had.
    #[garde(custom(sendable))]
    headers: BTreeMap<String, String>,
    #[garde(skip)]
    url: Option<String>,
}

/// Change an MCP server's headers, and perhaps its URL
///
/// A running turn gets them at its next wait or hand-off.
#[utoipa::path(
    patch, path = "/v1/mcp_servers/{mcp_server_id}", tag = "mcp_servers", request_body = McpServerPatch,
    params(("mcp_server_id" = String, Path)),
    responses((status = 200, body = McpServerOut, description = "The server")),
)]
pub(crate) async fn update_mcp_server(
    service: App,
    caller: Caller<op::UpdateMcpServer>,
    Path(id): Path<String>,
    Valid(body): Valid<McpServerPatch>,
) -> Result<Json<McpServerOut>> {
    if let Some(url) = &body.url {
        crate::urls::check_url(&service, &caller, url).await?;
    }
    let server = service.update_mcp_server(caller.project.id, &id, body.url, body.headers);
    Ok(Json(show(server.await?)))
}

/// Delete an MCP server
///
/// Sessions that use it go on without its tools, with a `turn.warning`.
#[utoipa::path(
    delete, path = "/v1/mcp_servers/{mcp_server_id}", tag = "mcp_servers", params(("mcp_server_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_mcp_server(
    service: App,
    caller: Caller<op::DeleteMcpServer>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service
        .remove::<McpServer>(caller.project.id, "mcp_server", &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
