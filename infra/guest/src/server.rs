//! The guest's routes.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Query, Request},
    http::{StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use futures::{FutureExt, StreamExt, channel::mpsc, stream};
use hyper_util::rt::TokioIo;
use myelin_protocol::{HOOKS, INPUTS, Report, Run, Trust};
use serde::Deserialize;

use crate::{
    bodies::{self, Refused, consume},
    fence::{self, Fence},
    files, handover, inputs,
    locking::lock,
    memory, processes, repeats, run,
    state::Held,
    validate::validate,
};

#[derive(Deserialize)]
struct Named {
    path: String,
}

pub(crate) fn router(secret: Option<String>) -> Router {
    let fence = Arc::new(Fence::new(secret));
    Router::new()
        .route("/ping", get(async || ()))
        .route("/memory", get(async || Json(memory::in_use())))
        .route("/open", post(handover::open))
        .route("/restore", put(handover::restore))
        .route("/save", post(handover::save))
        .route("/trust", put(set_trust))
        .route("/tunnel", get(open_tunnel))
        .route("/run", post(run_command))
        .route("/stop", post(processes::kill_commands))
        .route("/kill", post(processes::kill_all))
        .route("/set-up", put(note_set_up))
        .route("/file", get(read_file).put(write_file))
        .route("/input", put(place_input))
        .route("/output", get(read_output))
        .route("/skill", put(place_skill))
        .with_state(Arc::default())
        .layer(middleware::from_fn_with_state(
            Arc::default(),
            repeats::run_once,
        ))
        .layer(middleware::from_fn_with_state(fence.clone(), fence::admit))
        .route(&format!("{HOOKS}/run"), post(fence::accept_secret))
        .route(&format!("{HOOKS}/validate"), post(validate))
        .route(&format!("{HOOKS}/{{hook}}"), post(async || ()))
        .layer(DefaultBodyLimit::disable())
        .with_state(fence)
}

async fn set_trust(held: Held, Json(trust): Json<Trust>) {
    lock(&held.guest.environment).trust = Some(trust);
}

async fn note_set_up(held: Held) {
    lock(&held.guest.environment).is_set_up = true;
}

/// Answers a WebSocket's handshake.
async fn open_tunnel(held: Held, request: Request) -> Response {
    let Some(key) = request.headers().get(header::SEC_WEBSOCKET_KEY) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let accept = myelin_tunnel::derive_accept_key(key.as_bytes());
    let upgrade = hyper::upgrade::on(request);
    tokio::spawn(held.superseded.run_until_cancelled_owned(async move {
        if let (Ok(socket), Some(proxy)) = (upgrade.await, held.guest.proxy.get()) {
            proxy.carry(TokioIo::new(socket)).await;
        }
    }));
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
    ];
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

/// Empty lines go out while the command is silent, so that no proxy takes the connection for dead.
async fn run_command(held: Held, Json(command): Json<Run>) -> Body {
    let variables = {
        let environment = lock(&held.guest.environment);
        // This fails when `/tmp` is full, and a command must still be able to empty it.
        environment.write_certificates().ok();
        environment.variables()
    };
    let (sender, reports) = mpsc::unbounded();
    let running = async move {
        if held.superseded.is_cancelled() {
            return;
        }
        // This fails only once the client has gone, and the command is then dropped too.
        let report = |report| drop(sender.unbounded_send(report));
        report(Report::Ended(
            run::run(command, variables, |text| report(Report::Printed(text))).await,
        ));
    };
    let lines = stream::unfold(reports, async |mut reports| {
        let line = match tokio::time::timeout(Duration::from_secs(15), reports.next()).await {
            Ok(report) => serde_json::to_string(&report?),
            Err(_) => Ok(String::new()),
        };
        Some((line.map(|line| line + "\n"), reports))
    });
    Body::from_stream(stream::select(
        running.map(|()| stream::empty()).flatten_stream(),
        lines,
    ))
}

async fn read_file(Query(Named { path }): Query<Named>) -> Result<Body, Refused> {
    Ok(bodies::of_file(files::open(path)?))
}

async fn read_output(held: Held, Query(Named { path }): Query<Named>) -> Result<Body, Refused> {
    let opened = held.with_workspace(move |workspace| workspace.outputs.open(&path));
    Ok(bodies::of_file(opened.await?))
}

async fn write_file(
    held: Held,
    Query(Named { path }): Query<Named>,
    body: Body,
) -> Result<(), Refused> {
    consume(body, held.superseded, move |source| {
        io::copy(source, &mut files::create(&path)?).map(drop)
    })
    .await
}

async fn place_input(
    held: Held,
    Query(Named { path }): Query<Named>,
    body: Body,
) -> Result<Json<String>, Refused> {
    let place =
        move |source: &mut dyn io::Read| inputs::place(&files::resolve(INPUTS)?, &path, source);
    consume(body, held.superseded, place).await.map(Json)
}

async fn place_skill(
    held: Held,
    Query(Named { path }): Query<Named>,
    archive: Bytes,
) -> Result<(), Refused> {
    let placed = held.with_workspace(move |workspace| workspace.skills.place(&path, &archive[..]));
    Ok(placed.await?)
}
