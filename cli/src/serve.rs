//! `myelin serve`: every function in one process, on the embedded stores.

mod banner;
mod connections;
mod drain;
mod models;
mod unread;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use axum::{
    Extension, Router,
    extract::Request,
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
    routing::get,
    serve::ListenerExt,
};
use myelin_domain::{
    config::seconds,
    logged::Logged,
    resource::QueueMessage,
    sha256,
    tenant::{Project, Scope},
    time::Clock,
};
use myelin_local::{
    DataFolder, Disk, EnvSecrets, LocalQueue,
    dynamo::{self, Dynamo, InProcess},
};
use myelin_sandbox::{Launcher, Local};
use myelin_service::{Parts, Runner, Service, Sweep};
use myelin_store::{Store, secrets::ADMIN_KEY_CHARS, vault::FixedKey};
use myelin_worker::Worker;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use tokio_util::task::TaskTracker;

use crate::{
    api::{LocalServer, SERVER_FILE, data_folder, variable},
    args,
    output::print,
};

const EXPIRY_INTERVAL: Duration = Duration::from_secs(3600);
/// How long running turns get to save their workspaces and hand themselves over, and deletions to finish.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(args: args::Serve) -> Result<()> {
    myelin_service::telemetry::init_logs();
    let config = models::config(&args).await?;
    let data = data_folder(args.data.clone())?;
    ensure!(
        !config.sandbox.enabled || !myelin_sandbox::can_see(&data),
        "the data folder is among the system's files, which every sandbox can read: choose one outside /usr with --data"
    );
    let folder = DataFolder::open(&data)?;
    let database =
        InProcess::open(&folder.join("myelin.db")).context("the database cannot be opened")?;
    let admin_key = variable("MYELIN_ADMIN_KEY").map_or_else(|| folder.secret("admin.key"), Ok)?;
    ensure!(
        admin_key.len() >= ADMIN_KEY_CHARS,
        "MYELIN_ADMIN_KEY must have at least {ADMIN_KEY_CHARS} characters"
    );
    let listener = TcpListener::bind((args.host, args.port)).await;
    let listener = listener.with_context(|| {
        format!(
            "port {} of {} cannot be used; choose another with --port",
            args.port, args.host
        )
    })?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let vault_key = folder.secret("vault.key")?;
    let disk = Arc::new(Disk::open(folder.join("objects"), &vault_key)?);
    let (messages, inbox) = mpsc::unbounded_channel();
    let service = Service::new(Parts {
        store: Store::new(database.client(), dynamo::TABLE.to_owned(), disk.clone()),
        queue: Arc::new(LocalQueue(messages)),
        vault: Arc::new(FixedKey(sha256(&vault_key))),
        secrets: Arc::new(EnvSecrets {
            admin_key: admin_key.clone(),
        }),
        clock: Clock::system(),
        config: Some(config.clone()),
        signals: !args.polled,
    });
    let origin = banner::origin(listener.local_addr()?);
    let (key, is_first_start) = first_key(&service, &folder).await?;
    let server = LocalServer {
        api: format!("{origin}/v1"),
        key,
        admin_key,
    };
    folder.write(SERVER_FILE, &myelin_domain::to_json(&server))?;

    // On Linux this name leads to the running binary even after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };
    let launcher = config
        .sandbox
        .enabled
        .then(|| Arc::new(Local::new(program, config.sandbox.clone())) as Arc<dyn Launcher>);
    let worker = Arc::new(Worker {
        service: service.clone(),
        launcher: launcher.clone(),
        provider: Arc::new(myelin_llm::Client::default()),
    });
    let turns = TaskTracker::new();
    let runner = worker.clone().runner(true, turns.clone());
    service.void_leases().await?;
    tokio::spawn(consume_queue(inbox, worker, turns.clone()));
    tokio::spawn(keep_sweeping(
        service.clone(),
        seconds(config.limits.sweep_seconds),
    ));
    tokio::spawn(keep_expiring(database.clone(), disk.clone()));
    let http = tokio::spawn(connections::serve(
        listener,
        router(&service, runner, disk),
        seconds(config.limits.client_stall_seconds),
        service.stopping.clone(),
    ));

    print(format!("Myelin is listening on {origin}"))?;
    let sandbox = match &launcher {
        Some(launcher) => launcher.inventory().await,
        None => Err("it is turned off in the configuration".to_owned()),
    };
    service.set_sandbox_problem(sandbox.clone().err());
    print(banner::text(
        &config,
        &server,
        &folder.join(SERVER_FILE),
        sandbox.err(),
        is_first_start,
    ))
    .or_log("the start-up banner was not printed");
    database.set_space_aside();

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    service.stopping.cancel();
    turns.close();
    let (turns_stopped, _streams_closed) = tokio::join!(
        tokio::time::timeout(STOP_PATIENCE, turns.wait()),
        tokio::time::timeout(Duration::from_secs(2), http)
    );
    turns_stopped.or_log("some turns did not stop in time; the next start takes them over");
    database.scrub().await;
    Ok(())
}

fn router(service: &Arc<Service>, runner: Arc<Runner>, disk: Arc<Disk>) -> Router {
    let api = myelin_http::router(crate::openapi::routes(), service.clone())
        .merge(
            myelin_jobs::routes()
                .merge(myelin_adapters::routes())
                .with_state(service.clone()),
        )
        .layer(Extension(runner));
    let home = get(async || Redirect::temporary("console/"));
    myelin_http::finish(
        api.merge(myelin_console::routes(None))
            .merge(disk.router())
            .route("/", home),
    )
    .layer(axum::middleware::from_fn(drain::drain))
    .layer(axum::middleware::from_fn(see_through))
}

/// As on Lambda, a request that changes something is not stopped half way because its client has left.
async fn see_through(request: Request, next: Next) -> Response {
    if request.method().is_safe() {
        return next.run(request).await;
    }
    let handled = tokio::spawn(next.run(request)).await;
    handled.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// The key that the first start made, and whether this is that start.
async fn first_key(service: &Service, folder: &DataFolder) -> Result<(String, bool)> {
    if let Some(earlier) = LocalServer::read(&folder.join("")) {
        return Ok((earlier.key, false));
    }
    let project = Project::new("default".to_owned(), service.now());
    service.create_project(&project).await?;
    Ok((
        service
            .create_key(project.id, Some("first".to_owned()), Scope::ALL.to_vec())
            .await?
            .1,
        true,
    ))
}

/// What SQS and Lambda do on AWS. A queue message that fails is not sent again from here: the watchdog or the sweeper will.
async fn consume_queue(
    mut inbox: mpsc::UnboundedReceiver<QueueMessage>,
    worker: Arc<Worker>,
    turns: TaskTracker,
) {
    while let Some(message) = inbox.recv().await {
        let worker = worker.clone();
        let answer = async move {
            let answered = match message {
                QueueMessage::Webhook { .. } | QueueMessage::Trace { .. } => {
                    Box::pin(myelin_webhooks::handle(&worker.service, message)).await
                }
                QueueMessage::Watchdog(key) => Box::pin(worker.service.watch_turn(key)).await,
                QueueMessage::Turn(_)
                | QueueMessage::Takeover(_)
                | QueueMessage::Erase(_)
                | QueueMessage::Deleted { .. } => worker.handle(message, None).await,
            };
            if let Err(error) = answered {
                tracing::error!(%error, "a queue message failed");
            }
        };
        match message {
            QueueMessage::Turn(_)
            | QueueMessage::Takeover(_)
            | QueueMessage::Erase(_)
            | QueueMessage::Deleted { .. } => turns.spawn(answer),
            QueueMessage::Webhook { .. }
            | QueueMessage::Trace { .. }
            | QueueMessage::Watchdog(_) => tokio::spawn(answer),
        };
    }
}

async fn keep_sweeping(service: Arc<Service>, interval: Duration) {
    let mut kind = Sweep::AfterRestart;
    loop {
        let next = tokio::time::sleep(interval);
        if let Err(error) = service
            .sweep(std::mem::replace(&mut kind, Sweep::Routine))
            .await
        {
            tracing::error!(%error, "a sweep failed");
        }
        next.await;
    }
}

/// It waits first: a turn that was stranded for days is then taken over before its last deltas expire and free their places.
async fn keep_expiring(database: InProcess, disk: Arc<Disk>) {
    let mut wait = EXPIRY_INTERVAL / 12;
    loop {
        tokio::time::sleep(std::mem::replace(&mut wait, EXPIRY_INTERVAL)).await;
        let disk = disk.clone();
        tokio::task::spawn_blocking(move || disk.expire_uploads());
        dynamo::remove_expired(&database.client(), Clock::system().now())
            .await
            .or_log("expired items were not all removed");
    }
}

pub async fn dynamodb(args: args::Dynamodb) -> Result<()> {
    let Some(data) = args.data.filter(|_| !args.schema) else {
        return print(myelin_store::table_definition(dynamo::TABLE));
    };
    let secret = variable("MYELIN_DYNAMODB_SECRET")
        .context("set MYELIN_DYNAMODB_SECRET to the access key id that clients will use")?;
    let folder = DataFolder::open(&data)?;
    let dynamo = Arc::new(Dynamo::open(Some(&folder.join("myelin.db")))?);
    let listener = TcpListener::bind(("127.0.0.1", args.port)).await?;
    print(format!("http://{}", listener.local_addr()?))?;
    Ok(axum::serve(
        listener.tap_io(connections::send_at_once),
        dynamo.router(secret),
    )
    .await?)
}
