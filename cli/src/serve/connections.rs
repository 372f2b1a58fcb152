//! Accepting connections, and seeing that none holds its place without using it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::Request,
    serve::Listener,
};
use futures::StreamExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use myelin_domain::logged::Logged;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{Instant, sleep_until, timeout_at},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::unread;

const MOST_CONNECTIONS: u32 = 4096;
/// Besides its socket, a request may hold a file, a connection to the model and one to a sandbox.
const FILES_PER_CONNECTION: u32 = 4;
/// Longer than the 60 s for which common proxies keep a connection, so that none is closed as they reuse it.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(75);
/// What a new connection gets to send its request while others wait for its place.
const WHEN_CROWDED: Duration = Duration::from_millis(250);
/// A body must keep up a kilobyte a second.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

/// Raises the limit on open files as far as is of use, and gives how many connections that allows.
fn room_for_connections() -> u32 {
    let wanted = u64::from(MOST_CONNECTIONS * FILES_PER_CONNECTION);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|files| files < wanted) {
        let current = Some(maximum.map_or(wanted, |most| most.min(wanted)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum })
            .or_log("the limit on open files was not raised");
    }
    let files = getrlimit(Resource::Nofile).current.unwrap_or(wanted);
    files.min(wanted) as u32 / FILES_PER_CONNECTION
}

/// Serves until `stopping`, and then until the requests under way have ended. `stall` is how long a
/// client may keep the server waiting.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    stall: Duration,
    stopping: CancellationToken,
) {
    let room = room_for_connections();
    // With the usual backlog of 128, the rest of a burst of connections would wait a second for their retry.
    SockRef::from(&listener)
        .listen(room as i32)
        .or_log("bursts of connections will be slow");
    let places = Arc::new(Semaphore::new(room as usize));
    let accept = async {
        let mut make_way = stopping.child_token();
        loop {
            let (socket, _) = Listener::accept(&mut listener).await;
            if places.available_permits() == 0 {
                std::mem::replace(&mut make_way, stopping.child_token()).cancel();
            }
            let place = places.clone().acquire_owned().await;
            let router = router.clone();
            let make_way = make_way.clone();
            tokio::spawn(async move {
                let hang_up = CancellationToken::new();
                let served = serve_one(socket, router, stall, make_way, &hang_up);
                hang_up.run_until_cancelled(served).await;
                drop(place);
            });
        }
    };
    stopping.run_until_cancelled(accept).await;
    drop(listener);
    drop(places.acquire_many(room).await);
}

pub fn send_at_once(socket: &mut TcpStream) {
    socket
        .set_nodelay(true)
        .or_log("a connection will buffer small writes");
    // Linux otherwise takes megabytes at once and then nothing for long, so that a slow reader seems stalled.
    #[cfg(target_os = "linux")]
    SockRef::from(&*socket)
        .set_tcp_notsent_lowat(128 << 10)
        .or_log("a connection will buffer much that is unsent");
}

/// On `make_way` it closes as soon as it has no request under way.
async fn serve_one(
    mut socket: TcpStream,
    router: Router,
    stall: Duration,
    make_way: CancellationToken,
    hang_up: &CancellationToken,
) {
    let opened = Instant::now();
    send_at_once(&mut socket);
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(stall));
    let has_asked = AtomicBool::new(false);
    let answer = service_fn(|request: Request<Incoming>| {
        has_asked.store(true, Relaxed);
        let request = request.map(|body| paced(Body::new(body), stall));
        let answered = router.clone().oneshot(request);
        let hang_up = hang_up.clone();
        async move {
            let Ok(response) = answered.await;
            unread::watched(response, hang_up).await
        }
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(BETWEEN_REQUESTS)
            .serve_connection(TokioIo::new(Box::pin(socket)), answer)
    );
    let must_make_way = async {
        make_way.cancelled().await;
        sleep_until(opened + WHEN_CROWDED).await;
    };
    let is_silent = async {
        sleep_until(opened + stall).await;
        if has_asked.load(Relaxed) {
            std::future::pending().await
        }
    };
    // A connection's error is the client's: it left, stalled or spoke no HTTP.
    tokio::select! {
        biased;
        _ = connection.as_mut() => return,
        () = must_make_way => {}
        () = is_silent => {}
    }
    if has_asked.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        connection.await.ok();
    }
}

/// The body, which fails once it has stopped or slowed to a trickle.
fn paced(body: Body, stall: Duration) -> Body {
    if body.is_end_stream() {
        return body;
    }
    let mut chunks = body.into_data_stream();
    let chunks = async_stream::try_stream! {
        let mut due = Instant::now() + stall;
        while let Some(chunk) = timeout_at(due, chunks.next()).await.map_err(axum::Error::new)? {
            let chunk = chunk?;
            due = (due + TIME_PER_BYTE * chunk.len() as u32).min(Instant::now() + stall);
            yield chunk;
        }
    };
    Body::from_stream(chunks.map(|chunk: Result<_, axum::Error>| chunk))
}
