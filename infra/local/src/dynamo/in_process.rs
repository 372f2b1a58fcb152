//! The database of `myelin serve`. It has a thread of its own: its calls run one at a time anyway, and
//! they wait for the disk.

use std::{
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use aws_sdk_dynamodb::config::{
    BehaviorVersion, IdentityCache, Region, StalledStreamProtectionConfig, retry::RetryConfig,
    timeout::TimeoutConfig,
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use axum::http::StatusCode;
use tokio::sync::oneshot;

use super::{
    engine::{Reply, operation},
    files::Files,
};
use crate::reserve::Reserve;

/// How many calls one sync may cover.
const GROUP: usize = 32;
/// How long what is deleted or overwritten may stay in the database's files.
const SCRUB_AFTER: Duration = Duration::from_secs(60);

enum Order {
    Call(Box<HttpRequest>, oneshot::Sender<Reply>),
    SetSpaceAside,
    Scrub(oneshot::Sender<()>),
}

#[derive(Clone, Debug)]
pub struct InProcess(mpsc::Sender<Order>);

impl InProcess {
    /// Do this before all else that writes in its folder: it frees the space that a start needs.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let reserve = Reserve::open(&path.with_file_name("reserve"))?;
        let files = Files::open(path, reserve)?;
        let (sender, orders) = mpsc::channel();
        std::thread::spawn(move || serve(files, &orders));
        Ok(Self(sender))
    }

    pub fn client(&self) -> aws_sdk_dynamodb::Client {
        client(self.clone(), RetryConfig::disabled())
    }

    /// Do this once the start has written all that it must.
    pub fn set_space_aside(&self) {
        // It fails only if the thread has stopped, and it has logged why.
        self.0.send(Order::SetSpaceAside).ok();
    }

    /// Clears the files of all that was deleted.
    pub async fn scrub(&self) {
        let (sender, done) = oneshot::channel();
        // Both fail only if the thread has stopped, and it has logged why.
        self.0.send(Order::Scrub(sender)).ok();
        done.await.ok();
    }
}

/// Whether the call's answer must wait until what it wrote is on the disk.
fn needs_sync(operation: &str, body: &[u8]) -> bool {
    if operation == "UpdateItem" {
        let request: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        return !request["Key"]["pk"]["S"]
            .as_str()
            .is_some_and(myelin_store::is_advisory);
    }
    !matches!(operation, "GetItem" | "BatchGetItem" | "Query" | "Scan")
}

/// Group commit. The calls that are waiting run together, one sync of SQLite's log covers them all, and only then is
/// any of them answered. So nobody sees what a power cut could still undo.
fn serve(mut files: Files, orders: &mpsc::Receiver<Order>) {
    // A crash may have left something.
    let mut scrub_at = Some(Instant::now() + SCRUB_AFTER);
    loop {
        if scrub_at.is_some_and(|at| at <= Instant::now()) {
            scrub_at = (!files.scrub()).then(|| Instant::now() + SCRUB_AFTER);
        }
        let patience = scrub_at.map_or(Duration::MAX, |at| at - Instant::now());
        let first = match orders.recv_timeout(patience) {
            Ok(order) => order,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let mut unsynced = Vec::new();
        // A send below fails only for a caller that has stopped waiting.
        for order in std::iter::once(first).chain(orders.try_iter()).take(GROUP) {
            let (request, caller) = match order {
                Order::Call(request, caller) => (request, caller),
                Order::SetSpaceAside => {
                    files.set_space_aside();
                    continue;
                }
                Order::Scrub(caller) => {
                    files.scrub();
                    caller.send(()).ok();
                    continue;
                }
            };
            let operation = operation(request.headers().get("x-amz-target").unwrap_or_default());
            let body = request.body().bytes().unwrap_or_default();
            let reply = files.call(operation, body);
            if unsynced.is_empty() && !needs_sync(operation, body) {
                caller.send(reply).ok();
            } else {
                unsynced.push((caller, reply));
            }
        }
        if unsynced.is_empty() {
            continue;
        }
        // After a failed sync nothing says what is on the disk, so every later call fails too.
        if let Err(error) = files.sync() {
            return tracing::error!(%error, "the database cannot be written to disk; restart the server");
        }
        scrub_at.get_or_insert_with(|| Instant::now() + SCRUB_AFTER);
        for (caller, reply) in unsynced {
            caller.send(reply).ok();
        }
    }
}

pub fn response((status, body): Reply) -> HttpResponse {
    HttpResponse::new(
        StatusCode::from_u16(status).unwrap_or_default().into(),
        body.into(),
    )
}

impl HttpConnector for InProcess {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (sender, reply) = oneshot::channel();
        // If the thread has stopped, so has the sender, and the caller gets that error.
        self.0.send(Order::Call(Box::new(request), sender)).ok();
        HttpConnectorFuture::new(async {
            reply
                .await
                .map(response)
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}

/// A client whose requests all go to `connector`. It signs nothing, and its address is never dialled.
pub fn client(
    connector: impl HttpConnector + 'static,
    retries: RetryConfig,
) -> aws_sdk_dynamodb::Client {
    let connector = SharedHttpConnector::new(connector);
    let config = aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("local"))
        .endpoint_url("http://127.0.0.1:1")
        .allow_no_auth()
        .identity_cache(IdentityCache::no_cache())
        .retry_config(retries)
        .timeout_config(TimeoutConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .http_client(http_client_fn(move |_, _| connector.clone()));
    aws_sdk_dynamodb::Client::from_conf(config.build())
}
