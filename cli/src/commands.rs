//! What each command does.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result};
use clap::CommandFactory;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    agents,
    api::{Api, field, given, without_nulls},
    args::{
        Cli, Command, Config, Credentials, Files, Keys, McpServers, ProjectSettings, Projects,
        Sessions, Skills, Webhooks,
    },
    chat,
    config_file::read_config,
    events,
    exit::{Code, fail},
    openapi,
    output::{Printer, print, safe},
    schedules, serve, transfer, users, verify, workspace,
};

pub async fn run(cli: Cli) -> Result<()> {
    let out = Printer { json: cli.json };
    match cli.command {
        Command::Serve(args) => serve::run(args).await,
        Command::Dynamodb(args) => serve::dynamodb(args).await,
        Command::Openapi => print(openapi::document().to_pretty_json()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "myelin", &mut script);
            print(String::from_utf8_lossy(&script))
        }
        Command::Chat(args) => chat::run(Api::for_project()?, args, out).await,
        Command::Events { session, follow } => {
            events::show(&Api::for_project()?, &session, follow, out).await
        }
        Command::Verify(args) => verify::run(&Api::for_project()?, args, out).await,
        Command::Sessions(command) => sessions(&Api::for_project()?, command, out).await,
        Command::Files(command) => files(&Api::for_project()?, command, out).await,
        Command::Skills(command) => skills(&Api::for_project()?, command, out).await,
        Command::McpServers(command) => mcp_servers(&Api::for_project()?, command, out).await,
        Command::Credentials(command) => credentials(&Api::for_project()?, command, out).await,
        Command::Webhooks(command) => webhooks(&Api::for_project()?, command, out).await,
        Command::Models => out.many(
            Api::for_project()?.list(&["models"], &[], 0).await?,
            &["id", "context_window", "vision", "default"],
        ),
        Command::Agents(command) => agents::run(&Api::for_project()?, command, out).await,
        Command::Users(command) => users::run(&Api::for_project()?, command, out).await,
        Command::Notes { user, command } => {
            let user = user.ok_or_else(|| fail(Code::Usage, "pass --user"))?;
            users::notes(&Api::for_project()?, &user, command, out).await
        }
        Command::Schedules(command) => schedules::run(&Api::for_project()?, command, out).await,
        Command::Usage { from, to, user } => {
            let request = Api::for_project()?
                .request(Method::GET, &["usage"])
                .query(&given([("from", from), ("to", to), ("user", user)]));
            let rows = serde_json::from_value(Api::json(request).await?["items"].take())?;
            out.many(
                (rows, false),
                &[
                    "date",
                    "model_id",
                    "turns",
                    "input_tokens",
                    "cached_input_tokens",
                    "output_tokens",
                    "cost_usd",
                ],
            )
        }
        Command::Projects(command) => projects(&Api::for_admin()?, command, out).await,
        Command::Keys { project, command } => keys(&Api::for_admin()?, project, command, out).await,
        Command::Config(command) => config(command, out).await,
    }
}

async fn sessions(api: &Api, command: Sessions, out: Printer) -> Result<()> {
    out.one(&match command {
        Sessions::Workspace { id, folder } => {
            workspace::write(api, &id, &folder).await?;
            json!({"saved": folder.to_string_lossy()})
        }
        Sessions::List {
            list,
            metadata,
            user,
            agent,
            status,
            waiting,
            order,
        } => {
            let waiting = waiting.then(|| "true".to_owned());
            let mut query = given([
                ("user", user),
                ("agent_id", agent),
                ("status", status),
                ("waiting", waiting),
                ("order", order),
            ]);
            query.extend(
                metadata
                    .into_iter()
                    .map(|(key, value)| (format!("metadata.{key}"), value)),
            );
            return out.many(
                api.list(&["sessions"], &query, list.limit).await?,
                &["id", "status", "model_id", "user", "updated_at", "title"],
            );
        }
        Sessions::Common(command) => return api.common("sessions", command, out).await,
        Sessions::Create(setup) => api.create_session(setup).await?,
        Sessions::Rename { id, title } => {
            api.patch(&["sessions", &id], &json!({"title": title}))
                .await?
        }
        Sessions::Fork { id, up_to, model } => {
            api.post(
                &["sessions", &id, "fork"],
                &json!({"up_to_event_id": up_to, "model_id": model}),
            )
            .await?
        }
        Sessions::Cancel { id } => api.post(&["sessions", &id, "cancel"], &json!({})).await?,
    })
}

async fn files(api: &Api, command: Files, out: Printer) -> Result<()> {
    match command {
        Files::List {
            list,
            session,
            user,
        } => {
            let query = given([("session_id", session), ("user", user)]);
            out.many(
                api.list(&["files"], &query, list.limit).await?,
                &["id", "filename", "size_bytes", "user", "created_at"],
            )
        }
        Files::Upload { path, user } => {
            out.one(&transfer::upload(api, &path, user.as_deref()).await?)
        }
        Files::Download { id, output } => {
            let path = transfer::download(
                api,
                &id,
                &field(&api.get(&["files", &id]).await?, "filename"),
                &output,
            )
            .await?;
            out.one(&json!({"saved": path.to_string_lossy()}))
        }
        Files::Common(command) => api.common("files", command, out).await,
    }
}

async fn skills(api: &Api, command: Skills, out: Printer) -> Result<()> {
    match command {
        Skills::List(list) => out.many(
            api.list(&["skills"], &[], list.limit).await?,
            &["id", "name", "description"],
        ),
        Skills::Upload { path } => out.one(&transfer::post_form(api, "skills", &path, None).await?),
        Skills::Common(command) => api.common("skills", command, out).await,
    }
}

async fn mcp_servers(api: &Api, command: McpServers, out: Printer) -> Result<()> {
    match command {
        McpServers::List(list) => out.many(
            api.list(&["mcp_servers"], &[], list.limit).await?,
            &["id", "name", "url"],
        ),
        McpServers::Create { name, url, header } => out.one(
            &api.post(
                &["mcp_servers"],
                &json!({"name": name, "url": url, "headers": Value::from_iter(header)}),
            )
            .await?,
        ),
        McpServers::Update { id, header, url } => {
            let body = json!({"headers": Value::from_iter(header), "url": url});
            out.one(&api.patch(&["mcp_servers", &id], &body).await?)
        }
        McpServers::Common(command) => api.common("mcp_servers", command, out).await,
    }
}

/// A secret among the arguments would show in the shell's history and in the list of processes.
fn read_secret() -> Result<String> {
    if stdin().is_terminal() {
        eprintln!("Type the value, then Enter and Ctrl-D:");
    }
    let text = std::io::read_to_string(stdin()).context("standard input must be UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

async fn credentials(api: &Api, command: Credentials, out: Printer) -> Result<()> {
    match command {
        Credentials::List(list) => out.many(
            api.list(&["credentials"], &[], list.limit).await?,
            &["id", "name", "host", "header"],
        ),
        Credentials::Create { name, host, header } => {
            let body =
                json!({"name": name, "host": host, "header": header, "value": read_secret()?});
            out.one(&api.post(&["credentials"], &body).await?)
        }
        Credentials::Update { id } => {
            let body = json!({"value": read_secret()?});
            out.one(&api.patch(&["credentials", &id], &body).await?)
        }
        Credentials::Common(command) => api.common("credentials", command, out).await,
    }
}

async fn webhooks(api: &Api, command: Webhooks, out: Printer) -> Result<()> {
    match command {
        Webhooks::List(list) => out.many(
            api.list(&["webhooks"], &[], list.limit).await?,
            &["id", "url", "events"],
        ),
        Webhooks::Create { url, event } => out.one(
            &api.post(
                &["webhooks"],
                &json!({"url": url, "events": (!event.is_empty()).then_some(event)}),
            )
            .await?,
        ),
        Webhooks::Deliveries { id, list } => {
            let deliveries = api
                .list(&["webhooks", &id, "deliveries"], &[], list.limit)
                .await?;
            out.many(
                deliveries,
                &["id", "event_type", "session_id", "status", "created_at"],
            )
        }
        Webhooks::Common(command) => api.common("webhooks", command, out).await,
    }
}

async fn projects(api: &Api, command: Projects, out: Printer) -> Result<()> {
    let body = |name: Option<String>, settings: ProjectSettings| {
        let mut body = json!(settings);
        body["name"] = name.into();
        without_nulls(body)
    };
    out.one(&match command {
        Projects::List(list) => {
            let columns = [
                "id",
                "name",
                "max_running_turns",
                "writes_per_minute",
                "disabled",
            ];
            return out.many(
                api.list(&["admin", "projects"], &[], list.limit).await?,
                &columns,
            );
        }
        Projects::Get { id } => api.get(&["admin", "projects", &id]).await?,
        Projects::Create { name, settings } => {
            api.post(&["admin", "projects"], &body(Some(name), settings))
                .await?
        }
        Projects::Update {
            id,
            name,
            clear,
            settings,
        } => {
            let mut body = body(name, settings);
            clear
                .iter()
                .for_each(|limit| body[limit.replace('-', "_")] = Value::Null);
            api.patch(&["admin", "projects", &id], &body).await?
        }
    })
}

async fn keys(api: &Api, project: Option<String>, command: Keys, out: Printer) -> Result<()> {
    let project = match project {
        Some(project) => project,
        None => match api.list(&["admin", "projects"], &[], 2).await?.0.as_slice() {
            [only] => field(only, "id"),
            _ => {
                return Err(fail(
                    Code::Usage,
                    "pass --project; `myelin projects list` shows them",
                ));
            }
        },
    };
    let path = ["admin", "projects", &project, "keys"];
    match command {
        Keys::List(list) => out.many(
            api.list(&path, &[], list.limit).await?,
            &["id", "name", "scopes", "created_at"],
        ),
        Keys::Create { name, scope } => out.one(
            &api.post(&path, &json!({"name": name, "scopes": scope}))
                .await?,
        ),
        Keys::Delete { id } => {
            api.delete(&[&path[..], &[&id]].concat()).await?;
            out.one(&json!({"deleted": id}))
        }
    }
}

async fn config(command: Config, out: Printer) -> Result<()> {
    let config = match command {
        Config::Show => {
            let reply = Api::for_admin()?.get(&["admin", "config"]).await?;
            return if out.json {
                out.one(&reply)
            } else {
                print(safe(&field(&reply, "toml")))
            };
        }
        Config::Check { file } => read_config(&file)?.1,
        Config::Push { file } => {
            let (toml, config) = read_config(&file)?;
            Api::send(
                Api::for_admin()?
                    .request(Method::PUT, &["admin", "config"])
                    .json(&json!({"toml": toml})),
            )
            .await?;
            config
        }
    };
    let models: Vec<_> = config.models.iter().map(|model| &model.id).collect();
    out.one(&json!({
        "models": models,
        "default_model": config.default_model(),
        "delta_interval_ms": config.delta_interval_ms,
        "outbound_allow": config.outbound_allow,
        "sandbox": config.sandbox.enabled,
        "sandbox_network": !config.sandbox.allow_hosts.is_empty(),
        "allow_hosts": config.sandbox.allow_hosts,
    }))
}
