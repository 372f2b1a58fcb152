//! An agent's MCP servers, which are resources of its project here.

use myelin_domain::{resource::McpServer, tenant::Scope};
use myelin_http::{Result, op};
use myelin_service::{DocCursor, Error};
use serde_json::json;

use crate::request::{Client, Fields};

const SERVERS_SEARCHED: usize = 100;

/// The project's server of this name and URL, which may have headers, or else a new one.
pub async fn server_for(client: &Client, mut wanted: Fields) -> Result<String> {
    client.require(Scope::McpServersRead)?;
    wanted.retain(|name, _| name == "name" || name == "url");
    let is_it = |server: &&McpServer| {
        json!({"name": server.name, "url": server.url}).as_object() == Some(&wanted)
    };
    let mut after = None;
    loop {
        let servers = client
            .service
            .list::<McpServer>(client.project.id, after, SERVERS_SEARCHED)
            .await?;
        if let Some(server) = servers.iter().find(is_it) {
            return Ok(server.id.to_string());
        }
        after = servers.last().map(DocCursor::at);
        if servers.len() < SERVERS_SEARCHED {
            break;
        }
    }
    let caller = client.may::<op::CreateMcpServer>().await?;
    Ok(
        myelin_resources::register_mcp_server(&client.service, &caller, wanted)
            .await?
            .id
            .to_string(),
    )
}

pub async fn servers_of(client: &Client, ids: &[String]) -> Result<Vec<McpServer>> {
    let mut servers = Vec::new();
    for id in ids {
        match client
            .service
            .require::<McpServer>(client.project.id, "mcp_server", id)
            .await
        {
            Err(Error::Missing(..)) => {}
            server => servers.push(server?),
        }
    }
    Ok(servers)
}

/// A server that no toolset names would have its tools offered with no approval.
pub async fn require_toolsets(client: &Client, fields: &Fields, current: &[String]) -> Result<()> {
    let names = |list: &str, name: &str| {
        let items = fields.get(list)?.as_array().into_iter().flatten();
        Some(
            items
                .filter_map(|item| item[name].as_str().map(str::to_owned))
                .collect::<Vec<_>>(),
        )
    };
    let current: Vec<_> = servers_of(client, current)
        .await?
        .into_iter()
        .map(|server| server.name)
        .collect();
    let named = names("tools", "mcp_server_name").unwrap_or_else(|| current.clone());
    match names("mcp_servers", "name")
        .unwrap_or(current)
        .iter()
        .find(|server| !named.contains(server))
    {
        Some(server) => Err(Error::invalid(
            "mcp_servers",
            format!("has {server:?}, which no mcp_toolset in `tools` names"),
        )
        .into()),
        None => Ok(()),
    }
}
