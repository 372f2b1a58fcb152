//! `myelin agents`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use myelin_domain::settings::Settings;
use serde_json::{Map, Value, json};

use crate::{
    api::{Api, field},
    args::Agents,
    output::Printer,
};

const COLUMNS: [&str; 5] = ["id", "name", "version", "model_id", "updated_at"];

pub async fn run(api: &Api, command: Agents, out: Printer) -> Result<()> {
    match command {
        Agents::List(list) => out.many(api.list(&["agents"], &[], list.limit).await?, &COLUMNS),
        Agents::Versions { id, list } => out.many(
            api.list(&["agents", &id, "versions"], &[], list.limit)
                .await?,
            &COLUMNS,
        ),
        Agents::Rollback { id, version } => out.one(
            &api.patch(&["agents", &id], &json!({"restore_version": version}))
                .await?,
        ),
        Agents::Apply { file } => {
            let applied = apply(api, &file).await;
            out.one(&applied.with_context(|| format!("{} was not applied", file.display()))?)
        }
        Agents::Common(command) => api.common("agents", command, out).await,
    }
}

async fn apply(api: &Api, file: &Path) -> Result<Value> {
    let text = std::fs::read_to_string(file).context("it cannot be read as UTF-8 text")?;
    // A checkout with CRLF must not make a new version.
    let mut fields: Map<String, Value> = toml::from_str(&text.replace("\r\n", "\n"))?;
    let name = fields
        .get("name")
        .and_then(Value::as_str)
        .context("it needs a `name`")?
        .trim()
        .to_owned();
    if let Some(key) = ["version", "restore_version"]
        .iter()
        .find(|key| fields.contains_key(**key))
    {
        bail!("`{key}` does not belong in the file, since the server numbers the versions");
    }
    let existing = match fields.shift_remove("id") {
        Some(id) => Some(
            api.get(&["agents", id.as_str().context("`id` must be text")?])
                .await?,
        ),
        None => named(api, &name).await?,
    };
    let agent = match &existing {
        None => api.post(&["agents"], &fields.into()).await?,
        Some(old) => {
            let every_setting = json!(Settings::for_model(""));
            for setting in every_setting.as_object().into_iter().flat_map(Map::keys) {
                fields.entry(setting).or_insert(Value::Null);
            }
            api.patch(&["agents", &field(old, "id")], &fields.into())
                .await?
        }
    };
    let changed = existing.is_none_or(|old| old["version"] != agent["version"]);
    Ok(
        json!({"id": agent["id"], "name": agent["name"], "version": agent["version"], "changed": changed}),
    )
}

async fn named(api: &Api, name: &str) -> Result<Option<Value>> {
    let (mut agents, _) = api.list(&["agents"], &[], 0).await?;
    agents.retain(|agent| agent["name"] == name);
    if agents.len() > 1 {
        let ids: Vec<_> = agents.iter().map(|agent| field(agent, "id")).collect();
        bail!(
            "several agents are named {name:?}; add the `id` of one to the file: {}",
            ids.join(", ")
        );
    }
    Ok(agents.pop())
}
