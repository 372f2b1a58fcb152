//! Files, and those that a session has as resources.

use axum::{Json, extract::Request};
use myelin_domain::{
    limits::{MESSAGE_FILES, PAGE_ITEMS},
    resource::{Delivered, File},
    session::Mount,
    text::{file_name, fit_file_name},
};
use myelin_http::{Params, Path, Result, op};
use myelin_service::{DocCursor, Error};
use serde_json::{Value, json};

use super::page;
use crate::{
    errors::unsupported,
    files,
    request::{Body, Client},
};

/// Prompts that were written for Anthropic's sandboxes name these folders.
pub const ABOUT_PATHS: &str = "What is said to be in /mnt/session/uploads, or to be mounted at another path, \
    is in /workspace/inputs here. Where /mnt/session/outputs is named, use /workspace/outputs.";

fn show(file: &File) -> Value {
    json!({
        "id": file.id,
        "type": "file",
        "filename": file.filename,
        "mime_type": file.mime_type,
        "size_bytes": file.size_bytes,
        "created_at": file.created_at,
        "downloadable": true,
        "scope": file.session_id.map(|id| json!({"type": "session", "id": id})),
    })
}

pub async fn upload(client: Client, request: Request) -> Result<Json<Value>> {
    Ok(Json(show(&files::upload(&client, request).await?)))
}

pub async fn get(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(show(&files::get(&client, id).await?)))
}

pub async fn delete(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    files::delete(&client, &id).await?;
    Ok(Json(json!({"id": id, "type": "file_deleted"})))
}

pub async fn list(client: Client, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadFiles>().await?;
    let service = &client.service;
    let (mut listing, after) = page::begin(&params, PAGE_ITEMS, &["scope_id"])?;
    let own = client.token.as_ref().map(|token| token.session.to_string());
    let found = match params.get("scope_id").or(own.as_deref()) {
        Some(id) => {
            let key = client.session_named(id)?;
            service.state(key).await?;
            let delivered = service
                .list::<Delivered>(key, after, listing.limit + 1)
                .await?;
            delivered.into_iter().map(|Delivered(file)| file).collect()
        }
        None => {
            service
                .list::<File>(client.project.id, after, listing.limit + 1)
                .await?
        }
    };
    found
        .iter()
        .all(|file| listing.push(DocCursor::at(file), &show(file)));
    Ok(page::end(listing))
}

pub fn show_mount(
    Mount {
        file,
        name,
        created_at,
    }: &Mount,
) -> Value {
    json!({
        "id": format!("sesrsc_{}", file.0.simple()),
        "type": "file",
        "file_id": file,
        "mount_path": format!("/workspace/inputs/{name}"),
        "created_at": created_at,
        "updated_at": created_at,
    })
}

pub async fn read_mount(client: &Client, resource: &Value) -> Result<Mount> {
    if resource["type"] != "file" {
        return Err(unsupported(
            "resources",
            &format!(
                "it has one of the type {}, and only files are taken",
                resource["type"]
            ),
        )
        .into());
    }
    let id = resource["file_id"]
        .as_str()
        .ok_or_else(|| Error::invalid("file_id", "is required"))?;
    let file = files::get(client, id.to_owned()).await?;
    let name = resource["mount_path"]
        .as_str()
        .map_or(file.filename, |path| fit_file_name(&file_name(path), ""));
    Ok(Mount {
        file: file.id,
        name,
        created_at: client.service.now(),
    })
}

/// One message must be able to bring them all, each under its own name.
pub fn add_to(mounts: &mut Vec<Mount>, mount: &Mount) -> myelin_service::Result<()> {
    if mounts
        .iter()
        .any(|earlier| earlier.file == mount.file || earlier.name == mount.name)
    {
        return Err(Error::invalid(
            "resources",
            format!("already has this file, or one called {}", mount.name),
        ));
    }
    if mounts.len() == MESSAGE_FILES {
        return Err(Error::invalid(
            "resources",
            format!("may have at most {MESSAGE_FILES} files"),
        ));
    }
    mounts.push(mount.clone());
    Ok(())
}

pub async fn add_mount(
    client: Client,
    Path(id): Path<String>,
    Body(fields): Body,
) -> Result<Json<Value>> {
    client.may::<op::UpdateSession>().await?;
    let mount = read_mount(&client, &fields.into()).await?;
    client
        .service
        .relabel(client.session_named(&id)?, |labels| {
            add_to(&mut labels.mounts, &mount)
        })
        .await?;
    Ok(Json(show_mount(&mount)))
}

pub async fn list_mounts(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let session = client.service.session(client.session_named(&id)?).await?;
    Ok(Json(
        json!({"data": session.labels.mounts.iter().map(show_mount).collect::<Vec<_>>(), "next_page": null}),
    ))
}
