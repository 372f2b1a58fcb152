//! The guest's routes, and the secret and epoch that guard them.

use std::{
    io,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, Query, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use futures::{FutureExt, StreamExt, TryStreamExt, channel::mpsc, stream};
use myelin_protocol::{EPOCH_HEADER, HOOKS, INPUTS, Report, Run, SECRET_HEADER, Scan};
use serde::Deserialize;
use tokio_util::{
    io::{ReaderStream, StreamReader, SyncIoBridge},
    sync::CancellationToken,
};

use crate::{files, inputs, processes, run, tree};

const CHUNK_BYTES: usize = 128 * 1024;

#[derive(Default)]
struct Guest {
    secret: OnceLock<String>,
    /// The newest epoch seen, and what ends its requests when a newer one comes.
    epoch: Mutex<(u64, CancellationToken)>,
    mark: Mutex<String>,
}

type Shared = State<Arc<Guest>>;

/// The operation could not be done; the text says why, for the model to read.
struct Refused(io::Error);

impl From<io::Error> for Refused {
    fn from(error: io::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, self.0.to_string()).into_response()
    }
}

#[derive(Deserialize)]
struct Params {
    #[serde(default)]
    path: String,
    #[serde(default)]
    outputs: bool,
}

pub(crate) fn router(secret: Option<String>) -> Router {
    let guest = Arc::new(Guest {
        secret: secret.map(OnceLock::from).unwrap_or_default(),
        ..Guest::default()
    });
    Router::new()
        .route("/ping", get(async || ()))
        .route("/run", post(run_command))
        .route("/kill", post(async || processes::kill_all().await))
        .route("/file", get(read_file).put(write_file))
        .route("/input", put(place_input))
        .route("/tree", get(pack).put(unpack))
        .route("/scan", get(scan))
        .route(
            "/mark",
            put(async |State(guest): Shared, mark: String| *lock(&guest.mark) = mark),
        )
        .layer(middleware::from_fn_with_state(guest.clone(), fence))
        .route(&format!("{HOOKS}/run"), post(accept_secret))
        .route(&format!("{HOOKS}/{{hook}}"), post(async || ()))
        .layer(DefaultBodyLimit::disable())
        .with_state(guest)
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Commands can reach this port too, so only the first secret counts.
async fn accept_secret(State(guest): Shared, body: String) -> StatusCode {
    let hook: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    match hook["runHookPayload"]
        .as_str()
        .filter(|secret| !secret.is_empty())
    {
        Some(secret) if guest.secret.get_or_init(|| secret.to_owned()) == secret => StatusCode::OK,
        _ => StatusCode::FORBIDDEN,
    }
}

async fn fence(State(guest): Shared, request: Request, next: Next) -> Response {
    let (secret, epoch) = {
        let header = |name: &str| {
            request
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        (
            header(SECRET_HEADER).to_owned(),
            header(EPOCH_HEADER).parse().unwrap_or(0),
        )
    };
    match guest.secret.get() {
        None => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Some(known) if *known != secret => return StatusCode::UNAUTHORIZED.into_response(),
        Some(_) => {}
    }
    let (superseded, is_new) = {
        let mut current = lock(&guest.epoch);
        if epoch < current.0 {
            return StatusCode::CONFLICT.into_response();
        }
        let is_new = epoch > current.0;
        if is_new {
            std::mem::replace(&mut *current, (epoch, CancellationToken::new()))
                .1
                .cancel();
        }
        (current.1.clone(), is_new)
    };
    if is_new {
        processes::kill_all().await;
    }
    superseded
        .run_until_cancelled(next.run(request))
        .await
        .unwrap_or_else(|| StatusCode::CONFLICT.into_response())
}

/// Empty lines go out while the command is silent, so that no proxy takes the connection for dead.
async fn run_command(State(guest): Shared, Json(command): Json<Run>) -> Body {
    let superseded = lock(&guest.epoch).1.clone();
    let (sender, reports) = mpsc::unbounded();
    let running = async move {
        if superseded.is_cancelled() {
            return;
        }
        // This fails only once the client has gone, and the command is then dropped too.
        let report = |report| drop(sender.unbounded_send(report));
        report(Report::Ended(
            run::run(command, |text| report(Report::Printed(text))).await,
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

/// Reads the body to its end whatever `work` does with it: an earlier answer would reach the client as a broken connection.
async fn consume<T: Send + 'static>(
    body: Body,
    work: impl FnOnce(&mut dyn io::Read) -> io::Result<T> + Send + 'static,
) -> Result<T, Refused> {
    let mut source = SyncIoBridge::new(StreamReader::new(
        body.into_data_stream().map_err(io::Error::other),
    ));
    let read = move || {
        let done = work(&mut source);
        io::copy(&mut source, &mut io::sink()).and(done)
    };
    Ok(tokio::task::spawn_blocking(read)
        .await
        .map_err(io::Error::other)??)
}

async fn read_file(Query(params): Query<Params>) -> Result<Body, Refused> {
    let file = tokio::fs::File::from_std(files::open(&params.path)?);
    Ok(Body::from_stream(ReaderStream::with_capacity(
        file,
        CHUNK_BYTES,
    )))
}

async fn write_file(Query(params): Query<Params>, body: Body) -> Result<(), Refused> {
    consume(body, move |source| {
        io::copy(source, &mut files::create(&params.path)?).map(drop)
    })
    .await
}

async fn place_input(Query(params): Query<Params>, body: Body) -> Result<Json<String>, Refused> {
    let place = move |source: &mut dyn io::Read| {
        inputs::place(&files::resolve(INPUTS)?, &params.path, source)
    };
    consume(body, place).await.map(Json)
}

async fn unpack(Query(params): Query<Params>, body: Body) -> Result<(), Refused> {
    consume(body, move |source| tree::replace(&params.path, source)).await
}

/// A failure part of the way breaks the body, so that half an archive is never taken for a whole one.
async fn pack() -> Body {
    let (near, far) = tokio::io::duplex(CHUNK_BYTES);
    let sink = SyncIoBridge::new(near);
    let packing = tokio::task::spawn_blocking(move || tree::pack(sink));
    let ending = stream::once(async {
        packing
            .await
            .map_err(io::Error::other)?
            .map(|()| bytes::Bytes::new())
    });
    Body::from_stream(ReaderStream::with_capacity(far, CHUNK_BYTES).chain(ending))
}

async fn scan(State(guest): Shared, Query(params): Query<Params>) -> Result<Json<Scan>, Refused> {
    let mark = lock(&guest.mark).clone();
    Ok(Json(Scan {
        mark,
        ..tree::scan(params.outputs)?
    }))
}
