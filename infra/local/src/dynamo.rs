//! dynoxide, a DynamoDB on SQLite, behind the real SDK. Its own HTTP server checks no signature, so it is never used:
//! the SDK's connector calls it directly, and where processes share it, a port that demands a secret.

use std::{fmt, fs::File, path::Path, sync::Arc, sync::mpsc};

use aws_sdk_dynamodb::config::{
    BehaviorVersion, IdentityCache, Region, StalledStreamProtectionConfig, retry::RetryConfig,
    timeout::TimeoutConfig,
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, header},
};
use dynoxide::{Database, DynoxideError, actions::transact_write_items::TransactWriteItemsRequest};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::sync::oneshot;

pub const TABLE: &str = "myelin";
const CONTENT_TYPE: &str = "application/x-amz-json-1.0";

pub type Reply = (u16, String);

pub struct Dynamo(Database);

fn refusal(kind: &str, message: impl fmt::Display) -> Reply {
    (400, json!({"__type": format!("com.amazon.coral.service#{kind}"), "message": message.to_string()}).to_string())
}

fn run<Q: DeserializeOwned, A: Serialize>(
    body: &[u8],
    operation: impl FnOnce(Q) -> Result<A, DynoxideError>,
) -> Reply {
    match serde_json::from_slice(body).map(operation) {
        Ok(Ok(answer)) => (200, myelin_domain::to_json(&answer)),
        Ok(Err(error)) => (error.status_code(), error.to_json()),
        Err(error) => refusal("SerializationException", error),
    }
}

impl Dynamo {
    /// Opens the database, or one in memory, and makes the table if it is not there.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let database = path.map_or_else(Database::memory, |path| {
            Database::new(&path.to_string_lossy())
        })?;
        if database.get_table_metadata(TABLE)?.is_none() {
            database.create_table(serde_json::from_value(myelin_store::table_definition(
                TABLE,
            ))?)?;
        }
        if !database
            .get_table_metadata(TABLE)?
            .is_some_and(|table| table.ttl_enabled)
        {
            let expiry = json!({"TableName": TABLE, "TimeToLiveSpecification": {"AttributeName": "expires", "Enabled": true}});
            database.update_time_to_live(serde_json::from_value(expiry)?)?;
        }
        Ok(Self(database))
    }

    pub fn database(&self) -> &Database {
        &self.0
    }

    /// Runs the operation that `x-amz-target` names. It blocks.
    pub fn call(&self, target: &str, body: &[u8]) -> Reply {
        let database = &self.0;
        match target.rsplit('.').next().unwrap_or_default() {
            "GetItem" => run(body, |request| database.get_item(request)),
            "PutItem" => run(body, |request| database.put_item(request)),
            "UpdateItem" => run(body, |request| database.update_item(request)),
            "DeleteItem" => run(body, |request| database.delete_item(request)),
            "Query" => run(body, |request| database.query(request)),
            "Scan" => run(body, |request| database.scan(request)),
            "BatchGetItem" => run(body, |request| database.batch_get_item(request)),
            "BatchWriteItem" => run(body, |request| database.batch_write_item(request)),
            "TransactWriteItems" => run(body, |request| database.transact_write_items(request)),
            "DescribeTable" => run(body, |request| database.describe_table(request)),
            other => refusal("UnknownOperationException", other),
        }
    }

    /// No reply is ever lost within one process, so transactions' tokens need not be kept for ten minutes each.
    fn call_in_process(&self, target: &str, body: &[u8]) -> Reply {
        if !target.ends_with("TransactWriteItems") {
            return self.call(target, body);
        }
        run(body, |request| {
            self.0.transact_write_items(TransactWriteItemsRequest {
                client_request_token: None,
                ..request
            })
        })
    }

    /// For the functions under LocalStack. The secret is the access key id that they sign with.
    pub fn router(self: Arc<Self>, secret: String) -> Router {
        let handler = async move |headers: HeaderMap, body: Bytes| {
            let text = |name: &str| {
                headers
                    .get(name)
                    .and_then(|value| value.to_str().ok())
                    .unwrap_or_default()
                    .to_owned()
            };
            let authorization = text("authorization");
            let target = text("x-amz-target");
            let key_id = authorization
                .split_once("Credential=")
                .and_then(|(_, rest)| rest.split('/').next());
            let (status, reply) =
                match key_id.is_some_and(|key_id| myelin_domain::same_secret(key_id, &secret)) {
                    true => tokio::task::spawn_blocking(move || self.call(&target, &body))
                        .await
                        .unwrap_or((500, String::new())),
                    false => refusal(
                        "UnrecognizedClientException",
                        "the access key id is not this database's secret",
                    ),
                };
            (
                StatusCode::from_u16(status).unwrap_or_default(),
                [(header::CONTENT_TYPE, CONTENT_TYPE)],
                reply,
            )
        };
        Router::new()
            .route("/", axum::routing::post(handler))
            .layer(DefaultBodyLimit::max(32 << 20))
    }
}

pub fn response((status, body): Reply) -> HttpResponse {
    HttpResponse::new(
        StatusCode::from_u16(status).unwrap_or_default().into(),
        body.into(),
    )
}

type Call = (HttpRequest, oneshot::Sender<Reply>);

/// Hands each request to the database's own thread: one lock serves all calls anyway, and they wait for the disk.
#[derive(Debug)]
struct InProcess(mpsc::Sender<Call>);

/// Whether the call's answer must wait until what it wrote is on the disk.
fn needs_sync(target: &str, body: &[u8]) -> bool {
    if target.ends_with("UpdateItem") {
        let request: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
        return !request["Key"]["pk"]["S"]
            .as_str()
            .is_some_and(myelin_store::is_advisory);
    }
    !target.ends_with("GetItem") && !target.ends_with("Query")
}

/// Group commit. SQLite is told not to sync each write; the calls that are waiting run together, one sync of its log
/// covers them all, and only then is any of them answered. So nobody sees what a power cut could still undo.
fn serve_calls(dynamo: &Dynamo, log: &File, calls: &mpsc::Receiver<Call>) {
    const GROUP: usize = 32;
    while let Ok(first) = calls.recv() {
        let mut unsynced = Vec::new();
        for (request, caller) in std::iter::once(first).chain(calls.try_iter()).take(GROUP) {
            let target = request.headers().get("x-amz-target").unwrap_or_default();
            let body = request.body().bytes().unwrap_or_default();
            let reply = dynamo.call_in_process(target, body);
            if unsynced.is_empty() && !needs_sync(target, body) {
                // This fails only for a caller that has stopped waiting.
                caller.send(reply).ok();
            } else {
                unsynced.push((caller, reply));
            }
        }
        // After a failed sync nothing says what is on the disk, so every later call fails too.
        if let Some(Err(error)) = (!unsynced.is_empty()).then(|| log.sync_data()) {
            return tracing::error!(%error, "the database cannot be written to disk; restart the server");
        }
        for (caller, reply) in unsynced {
            caller.send(reply).ok();
        }
    }
}

impl HttpConnector for InProcess {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (sender, reply) = oneshot::channel();
        // If the thread has stopped, so has the sender, and the caller gets that error.
        self.0.send((request, sender)).ok();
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

/// Opens the database at `path`, and gives the client that `myelin serve` uses.
pub fn open_in_process(path: &Path) -> anyhow::Result<(Arc<Dynamo>, aws_sdk_dynamodb::Client)> {
    let dynamo = Arc::new(Dynamo::open(Some(path))?);
    // The one way in which dynoxide lets us set `synchronous = NORMAL`.
    dynamo.0.disable_bulk_loading()?;
    let log = File::options()
        .write(true)
        .open(format!("{}-wal", path.display()))?;
    let (sender, calls) = mpsc::channel();
    let for_thread = dynamo.clone();
    std::thread::spawn(move || serve_calls(&for_thread, &log, &calls));
    Ok((dynamo, client(InProcess(sender), RetryConfig::disabled())))
}
