//! The database for clients whose replies can be lost: the functions under LocalStack, and the fault simulation.

use std::{
    collections::{HashSet, VecDeque},
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, header},
};
use serde::Deserialize;

use super::engine::{Engine, Reply, operation, refusal};

const CONTENT_TYPE: &str = "application/x-amz-json-1.0";
/// DynamoDB remembers them for ten minutes.
const TOKENS_KEPT: usize = 100_000;

pub struct Dynamo(Mutex<(Engine, Committed)>);

/// The tokens of the latest transactions, so that one that is sent again succeeds and does nothing.
#[derive(Default)]
struct Committed {
    tokens: HashSet<String>,
    oldest_first: VecDeque<String>,
}

impl Committed {
    fn add(&mut self, token: String) {
        self.tokens.insert(token.clone());
        self.oldest_first.push_back(token);
        if self.oldest_first.len() > TOKENS_KEPT {
            self.tokens
                .remove(&self.oldest_first.pop_front().unwrap_or_default());
        }
    }
}

fn token_of(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Request {
        client_request_token: String,
    }
    let request: Request = serde_json::from_slice(body).ok()?;
    Some(request.client_request_token)
}

impl Dynamo {
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self(Mutex::new((
            Engine::open(path)?,
            Committed::default(),
        ))))
    }

    /// Runs the operation that `x-amz-target` names. It blocks.
    pub fn call(&self, target: &str, body: &[u8]) -> Reply {
        let (engine, committed) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let operation = operation(target);
        let token = (operation == "TransactWriteItems")
            .then(|| token_of(body))
            .flatten();
        if token
            .as_ref()
            .is_some_and(|token| committed.tokens.contains(token))
        {
            return (200, "{}".to_owned());
        }
        let reply = engine.call(operation, body);
        if let (Some(token), 200) = (token, reply.0) {
            committed.add(token);
        }
        reply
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
