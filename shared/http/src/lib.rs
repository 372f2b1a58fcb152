//! What every HTTP function shares: authority as a handler's argument, validated input, errors, pages and streams.

mod auth;
pub mod download;
mod error;
mod extract;
mod layer;
mod page;
mod request_id;
mod router;

pub mod sse;
pub mod usage;

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, HttpBody},
    response::Response,
};
use myelin_service::Service;
use tokio_util::task::TaskTracker;
use tower::util::ThenLayer;

pub use auth::{Admin, Caller, Operation, Tokens, bearer, op};
pub use error::{ApiError, ErrorBody, ErrorOut, Result};
pub use extract::{
    Deadline, IdempotencyKey, Live, Params, Path, Valid, read_body, read_object,
    read_object_within, take_fields, user_named, validated,
};
pub use layer::finish;
pub use myelin_service::telemetry::init_logs;
pub use page::{Page, PageParams, Paging};
pub use router::{Routes, router};

pub type App = axum::extract::State<Arc<Service>>;

/// Serves a function's routes on Lambda, with whole replies.
pub async fn run(router: Router) -> anyhow::Result<()> {
    lambda_http::run(finish(router))
        .await
        .map_err(anyhow::Error::from_boxed)
}

/// The same, for a function whose integration has `ResponseTransferMode: RESPONSE_STREAM`.
pub async fn run_streaming(router: Router) -> anyhow::Result<()> {
    let none = TaskTracker::new();
    none.close();
    run_streaming_until_done(router, none).await
}

/// The same, with each invocation lasting until the closed tracker is empty, whatever became of the reply.
pub async fn run_streaming_until_done(router: Router, tasks: TaskTracker) -> anyhow::Result<()> {
    // A streamed reply without a byte, as to a HEAD request, can hang or lose its status.
    let never_empty = |response: Response| match response.body().is_end_stream() {
        true => response.map(|_| Body::from("\n")),
        false => response,
    };
    let handler =
        tower::ServiceExt::<lambda_http::Request>::map_response(finish(router), never_empty);
    let tasks = &tasks;
    let after_tasks = |replied: std::result::Result<(), lambda_http::Error>| async move {
        tasks.wait().await;
        replied
    };
    lambda_http::streaming_runtime(handler)
        .layer(ThenLayer::new(after_tasks))
        .run()
        .await
        .map_err(anyhow::Error::from_boxed)
}
