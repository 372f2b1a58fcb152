//! Writing all that is held on a user into a folder.

use std::{fs, path::Path};

use anyhow::Result;
use myelin_domain::text::file_name;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    api::{Api, field, given},
    transfer,
    workspace::{self, make_empty_folder},
};

fn write_json(path: &Path, value: &Value) -> Result<()> {
    Ok(fs::write(path, format!("{value:#}\n"))?)
}

pub async fn run(api: &Api, user: &str, folder: &Path) -> Result<Value> {
    let query = given([("user", Some(user.to_owned()))]);
    let usage = api
        .request(Method::GET, &["usage"])
        .query(&query)
        .query(&[("from", "1970-01-01")]);
    let usage = Api::json(usage).await?["items"].take();
    let (notes, _) = api.list(&["users", user, "notes"], &[], 0).await?;
    let (schedules, _) = api.list(&["schedules"], &query, 0).await?;
    let (files, _) = api.list(&["files"], &query, 0).await?;
    let (sessions, _) = api.list(&["sessions"], &query, 0).await?;

    make_empty_folder(folder)?;
    for session in &sessions {
        let id = field(session, "id");
        export_session(api, session, &folder.join("sessions").join(file_name(&id))).await?;
    }
    for file in &files {
        let id = field(file, "id");
        let own = folder.join("files").join(file_name(&id));
        make_empty_folder(&own)?;
        transfer::download(api, &id, &field(file, "filename"), &own).await?;
    }
    // It comes last, so a folder that has it is complete.
    let held = json!({"user": user, "usage": usage, "notes": notes, "schedules": schedules, "files": files});
    write_json(&folder.join("user.json"), &held)?;
    Ok(
        json!({"saved": folder.to_string_lossy(), "sessions": sessions.len(), "files": files.len(), "notes": notes.len()}),
    )
}

async fn export_session(api: &Api, session: &Value, folder: &Path) -> Result<()> {
    let id = field(session, "id");
    make_empty_folder(folder)?;
    write_json(&folder.join("session.json"), session)?;
    let (pending, _) = api
        .list(&["sessions", &id, "pending_messages"], &[], 0)
        .await?;
    write_json(&folder.join("pending_messages.json"), &pending.into())?;
    let oldest_first = given([("order", Some("asc".to_owned()))]);
    let (events, _) = api
        .list(&["sessions", &id, "events"], &oldest_first, 0)
        .await?;
    let lines: String = events
        .iter()
        .map(|event| event.to_string() + "\n")
        .collect();
    fs::write(folder.join("events.jsonl"), lines)?;
    workspace::write(api, &id, &folder.join("workspace")).await
}
