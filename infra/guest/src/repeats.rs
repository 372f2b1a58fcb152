//! Making a request safe to repeat. A MicroVM's proxy can lose a reply to one that has arrived.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    http::{HeaderValue, StatusCode},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use myelin_protocol::CALL_HEADER;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::locking::lock;

/// Several times what one turn has under way.
const CALLS_KEPT: usize = 32;
/// A call that nobody has listened to for this long is dropped, and its command with it.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Reply {
    status: Option<StatusCode>,
    chunks: Vec<Bytes>,
    is_over: bool,
}

#[derive(Default)]
pub(crate) struct Calls(Mutex<VecDeque<(HeaderValue, watch::Sender<Reply>)>>);

pub(crate) async fn run_once(
    State(calls): State<Arc<Calls>>,
    request: Request,
    next: Next,
) -> Response {
    let Some(id) = request.headers().get(CALL_HEADER).cloned() else {
        return next.run(request).await;
    };
    // A request that was cut short has not arrived.
    let (parts, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let reply = {
        let mut calls = lock(&calls.0);
        match calls.iter().find(|(earlier, _)| *earlier == id) {
            Some((_, reply)) => reply.subscribe(),
            None => {
                if calls.len() >= CALLS_KEPT
                    && let Some(oldest) = calls.iter().position(|(_, reply)| reply.borrow().is_over)
                {
                    calls.remove(oldest);
                }
                let (sender, reply) = watch::channel(Reply::default());
                calls.push_back((id, sender.clone()));
                tokio::spawn(record(
                    Request::from_parts(parts, body.into()),
                    next,
                    sender,
                ));
                reply
            }
        }
    };
    replay(reply).await
}

async fn record(request: Request, next: Next, sender: watch::Sender<Reply>) {
    let superseded: CancellationToken = request.extensions().get().cloned().unwrap_or_default();
    let answering = async {
        let response = next.run(request).await;
        sender.send_modify(|reply| reply.status = Some(response.status()));
        let mut chunks = response.into_body().into_data_stream();
        while let Some(Ok(chunk)) = chunks.next().await {
            sender.send_modify(|reply| reply.chunks.push(chunk));
        }
    };
    let abandoned = async {
        while sender.receiver_count() > 0 {
            sender.closed().await;
            tokio::time::sleep(PATIENCE).await;
        }
    };
    tokio::select! {
        biased;
        () = answering => {}
        () = superseded.cancelled() => {}
        () = abandoned => {}
    }
    sender.send_modify(|reply| reply.is_over = true);
}

async fn replay(mut reply: watch::Receiver<Reply>) -> Response {
    let begun = reply
        .wait_for(|reply| reply.status.is_some() || reply.is_over)
        .await;
    let Some(status) = begun.ok().and_then(|reply| reply.status) else {
        return StatusCode::GONE.into_response();
    };
    let chunks = stream::unfold((reply, 0), async |(mut reply, sent)| {
        let news = reply
            .wait_for(|reply| reply.chunks.len() > sent || reply.is_over)
            .await;
        let chunk = news.ok()?.chunks.get(sent)?.clone();
        Some((Ok::<_, Infallible>(chunk), (reply, sent + 1)))
    });
    (status, Body::from_stream(chunks)).into_response()
}
