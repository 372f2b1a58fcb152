//! Environments. They take the scopes of agents.

use axum::Json;
use myelin_domain::{
    agent::About,
    environment::{Environment, Networking, Packages},
    id::EnvironmentId,
    limits::PAGE_ITEMS,
    rules::check,
};
use myelin_http::{Params, Path, Result, op};
use myelin_service::{DocCursor, Error};
use serde_json::{Value, json};

use super::page;
use crate::{
    errors::unsupported,
    request::{Body, Client, Fields, parse_at, require},
};

const CONFIG_BYTES: usize = 32 * 1024;

fn show(environment: &Environment) -> Value {
    let Environment {
        id,
        name,
        about,
        networking,
        packages,
        created_at,
        updated_at,
    } = environment;
    let limited = |hosts: Value, packages: &Option<bool>| json!({"type": "limited", "allowed_hosts": hosts, "allow_package_managers": packages.unwrap_or(false), "allow_mcp_servers": true});
    let networking = match networking {
        Some(Networking::Unrestricted) => json!({"type": "unrestricted"}),
        Some(Networking::Limited {
            allowed_hosts,
            allow_package_managers,
            ..
        }) => limited(
            json!(allowed_hosts.as_deref().unwrap_or_default()),
            allow_package_managers,
        ),
        None => limited(json!([]), &None),
    };
    let packages = json!({"type": "packages", "pip": packages.pip, "npm": packages.npm, "cargo": packages.cargo, "apt": [], "gem": [], "go": []});
    json!({
        "id": id,
        "type": "environment",
        "name": name,
        "description": about.description,
        "metadata": about.metadata,
        "config": {"type": "cloud", "networking": networking, "packages": packages},
        "created_at": created_at,
        "updated_at": updated_at,
        "archived_at": null,
    })
}

/// What is left out stays as it was.
fn edited(mut environment: Environment, fields: &Fields) -> myelin_service::Result<Environment> {
    page::refuse(
        fields,
        "config",
        "cloud",
        "sandboxes run in this deployment, so its type is `cloud`",
    )?;
    environment.name = page::name(fields)?.unwrap_or(environment.name);
    environment.about = page::about(&environment.about, fields)?;
    let config = page::given(fields, "config").unwrap_or(&Value::Null);
    require(
        "config",
        check(config.to_string().len() <= CONFIG_BYTES, || {
            format!("must be at most {CONFIG_BYTES} bytes")
        }),
    )?;
    let networking: Option<Networking> =
        parse_at("config.networking", config["networking"].clone())?;
    environment.networking = networking.or(environment.networking);
    let packages: Option<Fields> = parse_at("config.packages", config["packages"].clone())?;
    for (manager, names) in packages
        .into_iter()
        .flatten()
        .filter(|(name, _)| name != "type")
    {
        let path = format!("config.packages.{manager}");
        let names: Vec<String> = parse_at::<Option<_>>(&path, names)?.unwrap_or_default();
        match manager.as_str() {
            "pip" => environment.packages.pip = names,
            "npm" => environment.packages.npm = names,
            "cargo" => environment.packages.cargo = names,
            _ if names.is_empty() => {}
            _ => {
                return Err(unsupported(
                    &path,
                    "a sandbox installs with pip, npm and cargo",
                ));
            }
        }
    }
    Ok(environment)
}

pub async fn create(client: Client, Body(fields): Body) -> Result<Json<Value>> {
    client.may::<op::CreateAgent>().await?;
    let now = client.service.now();
    let blank = Environment {
        id: EnvironmentId::random(),
        name: page::name(&fields)?.ok_or_else(|| Error::invalid("name", "is required"))?,
        about: About::default(),
        networking: None,
        packages: Packages::default(),
        created_at: now,
        updated_at: now,
    };
    let environment = edited(blank, &fields)?;
    client
        .service
        .create_environment(&client, &environment)
        .await?;
    Ok(Json(show(&environment)))
}

pub async fn load(client: &Client, id: &str) -> myelin_service::Result<Environment> {
    client.may::<op::ReadAgents>().await?;
    client
        .service
        .require(client.project.id, "environment", id)
        .await
}

pub async fn get(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(show(&load(&client, &id).await?)))
}

pub async fn update(
    client: Client,
    Path(id): Path<String>,
    Body(fields): Body,
) -> Result<Json<Value>> {
    client.may::<op::UpdateAgent>().await?;
    let updated = client
        .service
        .update_environment(&client, &id, |old| edited(old, &fields));
    Ok(Json(show(&updated.await?)))
}

/// Its sessions keep what it gave them.
pub async fn delete(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::DeleteAgent>().await?;
    client
        .service
        .remove::<Environment>(client.project.id, "environment", &id)
        .await?;
    Ok(Json(
        json!({"id": id, "environment_id": id, "type": "environment_deleted"}),
    ))
}

/// As with an agent, this deletes it.
pub async fn archive(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    let mut shown = show(&load(&client, &id).await?);
    shown["archived_at"] = json!(client.service.now());
    delete(client, Path(id)).await.map(|_| Json(shown))
}

pub async fn list(client: Client, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadAgents>().await?;
    let (mut listing, after) = page::begin(&params, PAGE_ITEMS, &["include_archived"])?;
    let found = client
        .service
        .list::<Environment>(client.project.id, after, listing.limit + 1)
        .await?;
    found
        .iter()
        .all(|environment| listing.push(DocCursor::at(environment), &show(environment)));
    Ok(page::end(listing))
}
