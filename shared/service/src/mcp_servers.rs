//! MCP servers, and the sealing of their headers.

use std::collections::BTreeMap;

use myelin_domain::{
    id::{McpServerId, ProjectId},
    resource::{McpEndpoint, McpServer, Sealed},
    text::quote,
};

use crate::{Error, Result, Service, StoreError, resources::secret_context};

impl Service {
    pub async fn create_mcp_server(
        &self,
        project: ProjectId,
        name: String,
        url: String,
        headers: BTreeMap<String, String>,
    ) -> Result<McpServer> {
        let id = McpServerId::random();
        let sealed = self.seal_headers(project, id, &headers).await?;
        let header_names = headers.into_keys().collect();
        let server = McpServer {
            id,
            name,
            url,
            header_names,
            headers: sealed,
            created_at: self.now(),
        };
        self.store.put(project, &server).await?;
        Ok(server)
    }

    async fn seal_headers(
        &self,
        project: ProjectId,
        id: McpServerId,
        headers: &BTreeMap<String, String>,
    ) -> Result<Option<Sealed>> {
        if headers.is_empty() {
            return Ok(None);
        }
        let json = myelin_domain::to_json(headers);
        Ok(Some(
            self.vault.seal(&secret_context(project, id), json).await?,
        ))
    }

    /// The old headers never go to a new `url`, since they are all replaced.
    pub async fn update_mcp_server(
        &self,
        project: ProjectId,
        id: &str,
        url: Option<String>,
        headers: BTreeMap<String, String>,
    ) -> Result<McpServer> {
        let parsed = id.parse().map_err(|_| Error::missing("mcp_server", id))?;
        let sealed = self.seal_headers(project, parsed, &headers).await?;
        let update = |old: McpServer| McpServer {
            url: url.clone().unwrap_or(old.url),
            header_names: headers.keys().cloned().collect(),
            headers: sealed.clone(),
            ..old
        };
        self.edit(project, "mcp_server", id, update).await
    }

    /// For each id, how to reach that server, or a warning that says why it cannot be.
    pub async fn mcp_endpoints(
        &self,
        project: ProjectId,
        ids: &[String],
    ) -> Result<Vec<Result<McpEndpoint, String>>> {
        let ids: Vec<McpServerId> = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let servers = self.store.get_many::<McpServer>(project, &ids).await?;
        let mut endpoints = Vec::new();
        for (id, server) in ids.into_iter().zip(servers) {
            let Some(server) = server else {
                endpoints.push(Err(format!("MCP server {id} was deleted.")));
                continue;
            };
            endpoints.push(match self.open_headers(project, &server).await {
                Ok(headers) => Ok(McpEndpoint { id, name: server.name, url: server.url, headers }),
                Err(error) => {
                    tracing::error!(%error, mcp_server_id = %id, "an MCP server's headers could not be decrypted");
                    let name = quote(&server.name);
                    Err(format!("MCP server {name} ({id}) is unavailable in this turn: its headers could not be decrypted."))
                }
            });
        }
        Ok(endpoints)
    }

    async fn open_headers(
        &self,
        project: ProjectId,
        server: &McpServer,
    ) -> Result<BTreeMap<String, String>, StoreError> {
        let Some(sealed) = &server.headers else {
            return Ok(BTreeMap::new());
        };
        let json = self
            .vault
            .open(&secret_context(project, server.id), sealed)
            .await?;
        Ok(serde_json::from_str(&json)?)
    }
}
