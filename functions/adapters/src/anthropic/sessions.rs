//! Sessions.

use axum::Json;
use myelin_domain::{
    limits::{PAGE_ITEMS, TITLE_CHARS},
    overlay::Overlay,
    rules,
    session::{Labels, Metadata},
};
use myelin_http::{Live, Params, Path, Result, op, validated};
use myelin_service::{Error, NewSession, Order, Session, SessionFilter};
use serde_json::{Value, json};

use super::{agents, environments, events, files, input, page, send, settings};
use crate::{
    errors::unsupported,
    listing::order,
    request::{Body, Client, Fields, parse_at, require},
};

fn status(session: &Session) -> &'static str {
    match session.labels.archived_at {
        Some(_) => "terminated",
        None if session.state.is_active() => "running",
        None => "idle",
    }
}

/// A session with no agent is shown as an agent of its own.
async fn show(client: &Client, session: &Session) -> Result<Value> {
    let Session {
        key, state, labels, ..
    } = session;
    let own = match labels.environment {
        Some(_) => client.service.own_settings(session, state).await?,
        None => client.service.settings(session).await?,
    };
    let mut agent = settings::show(client, &own).await?;
    agent["id"] = json!(key.session);
    agent["name"] = json!(state.model_id);
    agent["version"] = json!(1);
    if let Some(link) = state.agent {
        let version = client
            .service
            .agent_version(key.project, link.id, link.version)
            .await?;
        agent["id"] = json!(link.id);
        agent["name"] = json!(version.name);
        agent["version"] = json!(link.version);
        agent["description"] = json!(version.about.description);
    }
    let usage = state.usage.map(|usage| {
        let mut shown = events::usage(usage);
        shown["cache_creation"] =
            json!({"ephemeral_5m_input_tokens": usage.cache_write_input_tokens});
        shown
    });
    Ok(json!({
        "id": key.session,
        "type": "session",
        "agent": agent,
        "environment_id": labels.environment.map(|id| id.to_string()).unwrap_or_default(),
        "status": status(session),
        "title": labels.title,
        "metadata": if client.token.is_none() { labels.metadata.clone() } else { Metadata::new() },
        "resources": labels.mounts.iter().map(files::show_mount).collect::<Vec<_>>(),
        "usage": usage.unwrap_or(json!({})),
        "stats": {},
        "vault_ids": [],
        "outcome_evaluations": [],
        "async_tools": {"type": "disabled"},
        "created_at": state.created_at,
        "updated_at": session.updated_at(),
        "archived_at": labels.archived_at,
    }))
}

fn relabel(labels: &mut Labels, fields: &Fields) -> myelin_service::Result<()> {
    page::refuse(
        fields,
        "vault_ids",
        "",
        "give headers to an MCP server, or a credential to an agent, on /v1",
    )?;
    page::refuse(
        fields,
        "budget",
        "",
        "a project and its users have monthly limits of tokens",
    )?;
    page::refuse(
        fields,
        "async_tools",
        "disabled",
        "a turn waits for all of a step's calls",
    )?;
    if let Some(title) = fields.get("title") {
        labels.title = parse_at::<Option<String>>("title", title.clone())?
            .filter(|title| !title.trim().is_empty());
        labels
            .title
            .iter()
            .try_for_each(|title| require("title", rules::text(TITLE_CHARS)(title, &())))?;
    }
    labels.metadata = page::patched(&labels.metadata, fields)?;
    Ok(())
}

/// It keeps to the version that its agent has now, unless it names another.
async fn draft(client: &Client, fields: &Fields) -> Result<NewSession> {
    let service = &client.service;
    let required =
        |name| page::given(fields, name).ok_or_else(|| Error::invalid(name, "is required"));
    let named = required("agent")?;
    let id = named
        .as_str()
        .or(named["id"].as_str())
        .ok_or_else(|| Error::invalid("agent", "must be an id, or have one"))?;
    let environment = environments::load(
        client,
        required("environment_id")?.as_str().unwrap_or_default(),
    )
    .await?;
    let agent = service.agent(client.project.id, id).await?;
    let version = parse_at::<Option<u32>>("agent.version", named["version"].clone())?
        .unwrap_or(agent.version);
    let own = agents::settings_of(
        &*service
            .agent_version(client.project.id, agent.id, version)
            .await?,
    )?;
    let mut overrides = match named.as_object() {
        Some(fields) => settings::read(client, fields, &own.mcp_servers).await?,
        None => Fields::new(),
    };
    let sandbox = service
        .sandbox_in(client.project.id, &environment, own.sandbox().clone())
        .await?;
    if sandbox != *own.sandbox() {
        overrides.insert("sandbox".to_owned(), json!(sandbox));
    }
    let (agent, merged) = service
        .choose_agent(client, id, Some(version), overrides)
        .await?;
    let mut new = NewSession {
        agent: Some(agent),
        ..NewSession::of(validated(merged)?)
    };
    new.labels.environment = Some(environment.id);
    if new.settings.uses_sandbox() {
        let overlay = Overlay {
            preamble: files::ABOUT_PATHS.to_owned(),
            ..Overlay::default()
        };
        new = service.overlaid(client, new, overlay)?;
    }
    Ok(new)
}

pub async fn create(client: Client, Live(here): Live, Body(fields): Body) -> Result<Json<Value>> {
    client.may::<op::CreateSession>().await?;
    let service = &client.service;
    let mut new = Box::pin(draft(&client, &fields)).await?;
    relabel(&mut new.labels, &fields)?;
    let list =
        |name| parse_at::<Option<Vec<Value>>>(name, fields.get(name).cloned().unwrap_or_default());
    for resource in list("resources")?.unwrap_or_default() {
        files::add_to(
            &mut new.labels.mounts,
            &files::read_mount(&client, &resource).await?,
        )?;
    }
    let initial = input::read(
        "initial_events",
        list("initial_events")?.unwrap_or_default(),
    )?;
    let mut session = service.create_session(&client, &new, None).await?;
    if !initial.is_empty() {
        if let Err(error) = Box::pin(send::act(&client, session.key, initial, here.as_ref())).await
        {
            service.discard(session.key).await?;
            return Err(error);
        }
        session = service.session(session.key).await?;
    }
    Ok(Json(show(&client, &session).await?))
}

pub async fn get(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let session = client.service.session(client.session_named(&id)?).await?;
    Ok(Json(show(&client, &session).await?))
}

pub async fn update(
    client: Client,
    Path(id): Path<String>,
    Body(fields): Body,
) -> Result<Json<Value>> {
    client.may::<op::UpdateSession>().await?;
    page::refuse(
        &fields,
        "agent",
        "",
        "a session keeps the tools that it began with",
    )?;
    let session = client
        .service
        .relabel(client.session_named(&id)?, |labels| {
            relabel(labels, &fields)
        })
        .await?;
    Ok(Json(show(&client, &session).await?))
}

pub async fn archive(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::UpdateSession>().await?;
    let (service, key) = (&client.service, client.session_named(&id)?);
    service.cancel_all(key, service.state(key).await?).await?;
    let archived = service.relabel(key, |labels| {
        labels.archived_at.get_or_insert(labels.updated_at);
        Ok(())
    });
    Ok(Json(show(&client, &archived.await?).await?))
}

/// To these clients a session that waits is idle, and so can be deleted.
pub async fn delete(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::DeleteSession>().await?;
    let (service, key) = (&client.service, client.session_named(&id)?);
    let state = service.state(key).await?;
    if state.is_waiting() {
        service.stop(&client, key, state).await?;
    }
    service.delete_session(key).await?;
    Ok(Json(json!({"id": id, "type": "session_deleted"})))
}

pub async fn list(client: Client, params: Params) -> Result<Json<Value>> {
    client.may::<op::ListSessions>().await?;
    let (mut listing, mut after) = page::begin(
        &params,
        PAGE_ITEMS,
        &[
            "agent_id",
            "agent_version",
            "statuses",
            "include_archived",
            "order",
        ],
    )?;
    if order(&params, Order::NewestFirst)? != Order::NewestFirst {
        return Err(unsupported("order", "sessions are listed newest first").into());
    }
    let filter = SessionFilter {
        agent: params.parse("agent_id", "an agent's id")?,
        ..SessionFilter::default()
    };
    let version: Option<u32> = params.parse("agent_version", "a version's number")?;
    let with_archived = params.parse("include_archived", "true or false")? == Some(true);
    let statuses = page::values(&params, "statuses");
    let is_wanted = |session: &Session| {
        (with_archived || session.labels.archived_at.is_none())
            && (statuses.is_empty() || statuses.contains(&status(session)))
            && version.is_none_or(|version| {
                session
                    .state
                    .agent
                    .is_some_and(|link| link.version == version)
            })
    };
    // These clients take an empty page for the last one.
    while listing.data.is_empty() {
        let (found, next) = client
            .service
            .list_sessions(client.project.id, &filter, after, listing.limit)
            .await?;
        for (position, session) in found.iter().filter(|(_, session)| is_wanted(session)) {
            if !listing.push(position, &show(&client, session).await?) {
                return Ok(page::end(listing));
            }
        }
        after = next;
        listing.has_more = next.is_some();
        listing.last = next.map(|position| position.to_string());
        if next.is_none() {
            break;
        }
    }
    Ok(page::end(listing))
}
