//! `myelin users` and `myelin notes`.

mod adopt;
mod export;

use std::{
    io::{IsTerminal, Write, stdout},
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;

use crate::{
    api::{Api, field, given},
    args::{Notes, Users},
    output::{Printer, print, safe},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub async fn run(api: &Api, command: Users, out: Printer) -> Result<()> {
    match command {
        Users::List { month, list } => {
            let users = api
                .list(&["usage", "users"], &given([("month", month)]), list.limit)
                .await?;
            out.many(
                users,
                &["user", "turns", "input_tokens", "output_tokens", "cost_usd"],
            )
        }
        Users::Export { user, folder } => out.one(&export::run(api, &user, &folder).await?),
        Users::Adopt { key, dry_run } => adopt::run(api, &key, dry_run, out).await,
        Users::Erase { user } => {
            api.delete(&["users", &user]).await?;
            while api.get(&["users", &user]).await?["erasing"] == true {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            out.one(&json!({"erased": user}))
        }
    }
}

pub async fn notes(api: &Api, user: &str, command: Notes, out: Printer) -> Result<()> {
    out.one(&match command {
        Notes::List(list) => {
            let notes = api.list(&["users", user, "notes"], &[], list.limit).await?;
            return out.many(notes, &["name", "updated_at", "content"]);
        }
        Notes::Get { name } => {
            let note = api.get(&["users", user, "notes", &name]).await?;
            let content = field(&note, "content");
            match (out.json, stdout().is_terminal()) {
                (true, _) => note,
                (false, true) => return print(safe(&content)),
                (false, false) => return Ok(stdout().write_all(content.as_bytes())?),
            }
        }
        Notes::Put { name } => {
            let text = std::io::read_to_string(std::io::stdin())
                .context("standard input must be UTF-8")?;
            let body = json!({"content": text.trim_start_matches('\u{feff}')});
            Api::json(
                api.request(Method::PUT, &["users", user, "notes", &name])
                    .json(&body),
            )
            .await?
        }
        Notes::Delete { name } => {
            api.delete(&["users", user, "notes", &name]).await?;
            json!({"deleted": name})
        }
    })
}
