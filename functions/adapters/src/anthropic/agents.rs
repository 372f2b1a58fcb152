//! Agents, and their versions.

use axum::Json;
use myelin_domain::{
    agent::{About, Agent, AgentVersion},
    limits::PAGE_ITEMS,
    settings::Settings,
};
use myelin_http::{Params, Path, Result, op, validated};
use myelin_service::{DocCursor, Error, StoreError};
use serde_json::{Value, json};

use super::{page, settings};
use crate::request::{Body, Client, parse_at};

pub fn settings_of(version: &AgentVersion) -> Result<Settings> {
    Ok(serde_json::from_str(version.settings.get()).map_err(StoreError::from)?)
}

async fn show(client: &Client, agent: &Agent, version: &AgentVersion) -> Result<Value> {
    let mut shown = settings::show(client, &settings_of(version)?).await?;
    shown["id"] = json!(agent.id);
    shown["name"] = json!(version.name);
    shown["version"] = json!(version.version);
    shown["description"] = json!(version.about.description);
    shown["metadata"] = json!(version.about.metadata);
    shown["created_at"] = json!(agent.created_at);
    shown["updated_at"] = json!(version.created_at);
    shown["archived_at"] = Value::Null;
    Ok(shown)
}

async fn load(client: &Client, agent: &Agent, version: u32) -> Result<Value> {
    let version = client
        .service
        .agent_version(client.project.id, agent.id, version)
        .await?;
    show(client, agent, &version).await
}

pub async fn create(client: Client, Body(mut fields): Body) -> Result<Json<Value>> {
    client.may::<op::CreateAgent>().await?;
    let name = page::name(&fields)?.ok_or_else(|| Error::invalid("name", "is required"))?;
    page::given(&fields, "model").ok_or_else(|| Error::invalid("model", "is required"))?;
    // Here an agent has only the tools that it lists.
    fields.entry("tools").or_insert(Value::Null);
    let about = page::about(&About::default(), &fields)?;
    let own = validated(settings::read(&client, &fields, &[]).await?)?;
    let (agent, version) = client
        .service
        .create_agent(&client, name, about, &own)
        .await?;
    Ok(Json(show(&client, &agent, &version).await?))
}

pub async fn get(client: Client, Path(id): Path<String>, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadAgents>().await?;
    let agent = client.service.agent(client.project.id, &id).await?;
    let version = params
        .parse("version", "a version's number")?
        .unwrap_or(agent.version);
    Ok(Json(load(&client, &agent, version).await?))
}

pub async fn update(
    client: Client,
    Path(id): Path<String>,
    Body(fields): Body,
) -> Result<Json<Value>> {
    client.may::<op::UpdateAgent>().await?;
    let (service, project) = (&client.service, client.project.id);
    let seen: Option<u32> = parse_at(
        "version",
        page::given(&fields, "version").cloned().unwrap_or_default(),
    )?;

    loop {
        let agent = service.agent(project, &id).await?;
        if seen.is_some_and(|seen| seen != agent.version) {
            return Err(Error::version_conflict(agent.version).into());
        }
        let newest = service
            .agent_version(project, agent.id, agent.version)
            .await?;
        let changes = settings::read(&client, &fields, &settings_of(&newest)?.mcp_servers).await?;
        let own = validated(newest.settings_with(changes).map_err(StoreError::from)?)?;
        let name = page::name(&fields)?.unwrap_or_else(|| newest.name.clone());
        let about = page::about(&newest.about, &fields)?;
        if let Some((agent, version)) = service
            .revise_agent(&client, &agent, name, about, &own)
            .await?
        {
            return Ok(Json(show(&client, &agent, &version).await?));
        }
    }
}

/// It is deleted, and its sessions go on.
pub async fn archive(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::DeleteAgent>().await?;
    let agent = client.service.agent(client.project.id, &id).await?;
    let mut shown = load(&client, &agent, agent.version).await?;
    client.service.delete_agent(client.project.id, &id).await?;
    shown["archived_at"] = json!(client.service.now());
    Ok(Json(shown))
}

pub async fn list(client: Client, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadAgents>().await?;
    let (mut listing, after) = page::begin(&params, PAGE_ITEMS, &["include_archived"])?;
    for agent in client
        .service
        .list::<Agent>(client.project.id, after, listing.limit + 1)
        .await?
    {
        if !listing.push(
            DocCursor::at(&agent),
            &load(&client, &agent, agent.version).await?,
        ) {
            break;
        }
    }
    Ok(page::end(listing))
}

pub async fn versions(
    client: Client,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Value>> {
    client.may::<op::ReadAgents>().await?;
    let agent = client.service.agent(client.project.id, &id).await?;
    let (mut listing, after) = page::begin(&params, PAGE_ITEMS, &[])?;
    for version in (1..after.unwrap_or(u32::MAX).min(agent.version + 1)).rev() {
        if !listing.push(version, &load(&client, &agent, version).await?) {
            break;
        }
    }
    Ok(page::end(listing))
}
