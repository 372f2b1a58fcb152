//! The function for every route that runs turns.

use std::sync::Arc;

use axum::{
    Extension,
    body::{Body, HttpBody},
    extract::State,
    middleware::map_response_with_state,
    response::Response,
};
use futures::{FutureExt, StreamExt, stream};
use myelin_domain::config::seconds;
use myelin_service::{Service, lambda::variable};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let worker = Arc::new(myelin_worker::lambda::start().await?);
    let service = worker.service.clone();
    let turns = TaskTracker::new();
    // Once closed it still takes tasks, and can be waited on whenever it has some.
    turns.close();
    let runner = worker.runner(variable("MYELIN_LIVE_TURNS")? == "on", turns.clone());
    let router = myelin_http::router(myelin_live::routes(), service.clone())
        .merge(
            myelin_jobs::routes()
                .merge(myelin_adapters::routes())
                .with_state(service.clone()),
        )
        .layer(map_response_with_state((service, turns.clone()), hold_open))
        .layer(Extension(runner));
    myelin_http::run_streaming_until_done(router, turns).await
}

/// Lambda may freeze an environment once its reply has ended. So the body stays open until the
/// turn's snapshot and queue messages are out, or for a tenth longer than a stream may last. By
/// default that is longer than any invocation.
async fn hold_open(
    State((service, turns)): State<(Arc<Service>, TaskTracker)>,
    response: Response,
) -> Response {
    // A stream may yet take up a turn.
    if turns.is_empty() && response.body().size_hint().exact().is_some() {
        return response;
    }
    let limits = service.config().await.unwrap_or_default().limits.clone();
    let until = Instant::now() + seconds(limits.stream_seconds).mul_f64(1.1);
    let done = async move { timeout_at(until, turns.wait()).await }.map(|_| stream::empty());
    response.map(|body| Body::from_stream(body.into_data_stream().chain(done.flatten_stream())))
}
