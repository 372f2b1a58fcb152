//! Saved agents, and their versions.

use std::sync::Arc;

use axum::{Json, extract::Request, http::StatusCode};
use futures::{StreamExt, TryStreamExt, stream};
use garde::Validate;
use myelin_domain::{
    agent::{Agent, AgentVersion},
    id::{AgentId, ProjectId},
    limits::NAME_CHARS,
    rules,
    settings::{Settings, SomeSettings},
    time::Time,
};
use myelin_http::{
    App, Caller, Page, PageParams, Paging, Path, Result, op, read_object, take_fields, validated,
};
use myelin_service::{DocCursor, Error, Service, StoreError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const READ_AT_ONCE: usize = 8;

#[derive(Deserialize, Validate, ToSchema)]
struct Naming {
    #[garde(custom(rules::text(NAME_CHARS)))]
    #[schema(min_length = 1, max_length = 128)]
    name: String,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct AgentIn {
    #[serde(flatten)]
    #[schema(inline)]
    naming: Naming,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Deserialize, Validate, ToSchema)]
struct Revision {
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(custom(rules::text(NAME_CHARS))))]
    #[schema(nullable = false, min_length = 1, max_length = 128)]
    name: Option<String>,
    /// The change is refused unless this is the newest.
    #[garde(skip)]
    version: Option<u32>,
    /// Starts from this version's settings, and not the newest's.
    #[garde(skip)]
    restore_version: Option<u32>,
}

/// Each setting that is given replaces the old one whole. Null resets it.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct AgentPatch {
    #[serde(flatten)]
    #[schema(inline)]
    revision: Revision,
    #[serde(flatten)]
    #[schema(inline)]
    settings: SomeSettings,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Agent)]
pub(crate) struct AgentOut {
    id: AgentId,
    name: String,
    version: u32,
    #[serde(flatten)]
    settings: Settings,
    created_at: Time,
    /// When this version was made.
    updated_at: Time,
}

fn show((agent, version): (Agent, Arc<AgentVersion>)) -> Result<AgentOut> {
    Ok(AgentOut {
        id: agent.id,
        name: version.name.clone(),
        version: version.version,
        settings: serde_json::from_str(version.settings.get()).map_err(StoreError::from)?,
        created_at: agent.created_at,
        updated_at: version.created_at,
    })
}

async fn load(
    service: &Service,
    project: ProjectId,
    agent: Agent,
    version: u32,
) -> Result<AgentOut> {
    let version = service.agent_version(project, agent.id, version).await?;
    show((agent, version))
}

/// Versions can be large, so no more are read than the page takes.
async fn fill(
    mut page: Paging,
    service: &Service,
    project: ProjectId,
    wanted: Vec<(String, Agent, u32)>,
) -> Result<Paging> {
    let loading = stream::iter(wanted).map(|(position, agent, version)| async move {
        load(service, project, agent, version)
            .await
            .map(|shown| (position, shown))
    });
    let mut loaded = loading.buffered(READ_AT_ONCE);
    while let Some((position, shown)) = loaded.try_next().await?
        && page.push(position, &shown)
    {}
    Ok(page)
}

/// Create an agent
#[utoipa::path(
    post, path = "/v1/agents", tag = "agents", request_body = AgentIn,
    responses((status = 201, body = AgentOut, description = "The new agent, at version 1")),
)]
pub(crate) async fn create_agent(
    service: App,
    caller: Caller<op::CreateAgent>,
    request: Request,
) -> Result<(StatusCode, Json<AgentOut>)> {
    let mut fields = read_object(request).await?;
    let Naming { name } = take_fields(&mut fields, &["name"])?;
    let created = service
        .create_agent(
            &caller,
            name.trim().to_owned(),
            Default::default(),
            &validated(fields)?,
        )
        .await?;
    Ok((StatusCode::CREATED, Json(show(created)?)))
}

/// List agents
#[utoipa::path(
    get, path = "/v1/agents", tag = "agents", params(PageParams),
    responses((status = 200, body = Page<AgentOut>, description = "A page of agents, each at its newest version")),
)]
pub(crate) async fn list_agents(
    service: App,
    caller: Caller<op::ReadAgents>,
    page: Paging,
) -> Result<Paging> {
    let project = caller.project.id;
    let agents = service
        .list::<Agent>(project, page.after()?, page.limit + 1)
        .await?;
    let newest = |agent: &Agent| {
        (
            DocCursor::at(agent).to_string(),
            agent.clone(),
            agent.version,
        )
    };
    fill(page, &service, project, agents.iter().map(newest).collect()).await
}

/// Get an agent
#[utoipa::path(
    get, path = "/v1/agents/{agent_id}", tag = "agents", params(("agent_id" = String, Path)),
    responses((status = 200, body = AgentOut, description = "Its newest version")),
)]
pub(crate) async fn get_agent(
    service: App,
    caller: Caller<op::ReadAgents>,
    Path(id): Path<String>,
) -> Result<Json<AgentOut>> {
    let agent = service.agent(caller.project.id, &id).await?;
    let version = agent.version;
    load(&service, caller.project.id, agent, version)
        .await
        .map(Json)
}

/// Make an agent's next version
///
/// If nothing would change, no version is made.
#[utoipa::path(
    patch, path = "/v1/agents/{agent_id}", tag = "agents", request_body = AgentPatch, params(("agent_id" = String, Path)),
    responses((status = 200, body = AgentOut, description = "Its newest version")),
)]
pub(crate) async fn update_agent(
    service: App,
    caller: Caller<op::UpdateAgent>,
    Path(id): Path<String>,
    request: Request,
) -> Result<Json<AgentOut>> {
    let project = caller.project.id;
    let mut fields = read_object(request).await?;
    let revision: Revision = take_fields(&mut fields, &["name", "version", "restore_version"])?;
    loop {
        let agent = service.agent(project, &id).await?;
        if revision.version.is_some_and(|seen| seen != agent.version) {
            return Err(Error::version_conflict(agent.version).into());
        }
        let newest = service
            .agent_version(project, agent.id, agent.version)
            .await?;
        let base = revision.restore_version.unwrap_or(agent.version);
        let base = service.agent_version(project, agent.id, base).await?;
        let settings = validated(
            base.settings_with(fields.clone())
                .map_err(StoreError::from)?,
        )?;
        let name = revision
            .name
            .as_ref()
            .unwrap_or(&newest.name)
            .trim()
            .to_owned();
        if let Some(revised) = service
            .revise_agent(&caller, &agent, name, newest.about.clone(), &settings)
            .await?
        {
            return show(revised).map(Json);
        }
    }
}

/// Delete an agent
///
/// Its sessions go on with its last version.
#[utoipa::path(
    delete, path = "/v1/agents/{agent_id}", tag = "agents", params(("agent_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_agent(
    service: App,
    caller: Caller<op::DeleteAgent>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service.delete_agent(caller.project.id, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List an agent's versions
#[utoipa::path(
    get, path = "/v1/agents/{agent_id}/versions", tag = "agents", params(("agent_id" = String, Path), PageParams),
    responses((status = 200, body = Page<AgentOut>, description = "A page of versions, newest first")),
)]
pub(crate) async fn list_agent_versions(
    service: App,
    caller: Caller<op::ReadAgents>,
    Path(id): Path<String>,
    page: Paging,
) -> Result<Paging> {
    let agent = service.agent(caller.project.id, &id).await?;
    let below = page.after()?.unwrap_or(u32::MAX).min(agent.version + 1);
    let versions = (1..below).rev().take(page.limit + 1);
    let wanted = versions.map(|version| (version.to_string(), agent.clone(), version));
    fill(page, &service, caller.project.id, wanted.collect()).await
}

/// Get a version of an agent
#[utoipa::path(
    get, path = "/v1/agents/{agent_id}/versions/{version}", tag = "agents",
    params(("agent_id" = String, Path), ("version" = u32, Path)),
    responses((status = 200, body = AgentOut, description = "The agent at that version")),
)]
pub(crate) async fn get_agent_version(
    service: App,
    caller: Caller<op::ReadAgents>,
    Path((id, version)): Path<(String, String)>,
) -> Result<Json<AgentOut>> {
    let agent = service.agent(caller.project.id, &id).await?;
    let version = version
        .parse()
        .map_err(|_| Error::missing("agent_version", version))?;
    load(&service, caller.project.id, agent, version)
        .await
        .map(Json)
}
