//! Reading the rest of a request that was refused early, as API Gateway does on AWS.
//!
//! A connection that is closed with bytes unread is reset, and the client then sees a network error in place of the
//! refusal, or on its next request.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderValue, header},
    middleware::Next,
    response::Response,
};
use futures::StreamExt;

const MOST_BYTES: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn drain(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let (parts, body) = request.into_parts();
    let declared = parts.headers.get(header::CONTENT_LENGTH);
    let declared = declared.and_then(|length| length.to_str().ok()?.parse().ok());
    let is_small = declared.is_none_or(|length: usize| length <= MOST_BYTES);
    let shared = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    let reader = || {
        let shared = shared.clone();
        futures::stream::poll_fn(move |context| {
            shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .poll_next_unpin(context)
        })
    };
    let mut response = next
        .run(Request::from_parts(parts, Body::from_stream(reader())))
        .await;
    let read_rest = async {
        let mut rest = reader();
        let mut bytes = 0;
        while let Some(Ok(chunk)) = rest.next().await.filter(|_| bytes <= MOST_BYTES) {
            bytes += chunk.len();
        }
        bytes <= MOST_BYTES
    };
    let is_read = shared.lock().is_ok_and(|body| body.is_done());
    if !(is_read || (is_small && tokio::time::timeout(PATIENCE, read_rest).await == Ok(true))) {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
