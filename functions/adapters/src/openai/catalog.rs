//! Models and files.

use axum::{Json, extract::Request};
use myelin_domain::resource::File;
use myelin_http::{Params, Path, Result, op};
use myelin_service::{DocCursor, Order};
use serde_json::{Value, json};

use super::items;
use crate::{
    errors::unsupported,
    files,
    listing::{Listing, order},
    request::Client,
};

fn model(id: &str) -> Value {
    json!({"id": id, "object": "model", "created": 0, "owned_by": "myelin"})
}

pub async fn list_models(client: Client) -> Result<Json<Value>> {
    let config = client.service.config().await?;
    let allowed = config
        .models
        .iter()
        .filter(|known| client.project.allows_model(&known.id));
    Ok(Json(
        json!({"object": "list", "data": allowed.map(|known| model(&known.id)).collect::<Vec<_>>()}),
    ))
}

pub async fn get_model(client: Client, Path(name): Path<String>) -> Result<Json<Value>> {
    Ok(Json(model(
        &client.service.model_named(&client.project, &name).await?,
    )))
}

fn show(file: &File) -> Value {
    json!({
        "id": file.id,
        "object": "file",
        "bytes": file.size_bytes,
        "created_at": file.created_at.seconds(),
        "filename": file.filename,
        "purpose": if file.path.is_some() { "assistants_output" } else { "user_data" },
        "status": "processed",
    })
}

pub async fn upload_file(client: Client, request: Request) -> Result<Json<Value>> {
    Ok(Json(show(&files::upload(&client, request).await?)))
}

pub async fn get_file(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    Ok(Json(show(&files::get(&client, id).await?)))
}

pub async fn delete_file(client: Client, Path(id): Path<String>) -> Result<Json<Value>> {
    files::delete(&client, &id).await?;
    Ok(Json(json!({"id": id, "object": "file", "deleted": true})))
}

pub async fn list_files(client: Client, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadFiles>().await?;
    client.require_key_for("a list of the project's files")?;
    if params.get("purpose").is_some() || order(&params, Order::NewestFirst)? != Order::NewestFirst
    {
        return Err(unsupported("purpose or order", "all files are listed, newest first").into());
    }
    let after = match params.get("after") {
        Some(id) => Some(DocCursor::at(
            &client.service.file(&client, id.to_owned()).await?,
        )),
        None => None,
    };
    let mut listing = Listing::new(&params, items::PAGE)?;
    let found = client
        .service
        .list::<File>(client.project.id, after, listing.limit + 1)
        .await?;
    found.iter().all(|file| listing.push(file.id, &show(file)));
    Ok(items::list(listing))
}
