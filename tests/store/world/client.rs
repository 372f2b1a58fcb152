//! A client of the public API. Each request goes to one of several instances of the functions.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Router,
    body::{Body, BodyDataStream},
    http::{Request, Response},
};
use futures::StreamExt;
use myelin_service::Service;
use serde_json::Value;
use tower::ServiceExt;

use super::{World, chance::millis};

#[derive(Clone)]
pub struct Client {
    instances: Arc<[Router]>,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub id: String,
    pub event: Value,
}

impl Frame {
    pub fn is(&self, kind: &str) -> bool {
        self.event["type"] == kind
    }

    pub fn is_delta(&self) -> bool {
        self.event.get("delta").is_some()
    }

    /// Whether it was shown before its text was stored.
    pub fn is_from_memory(&self) -> bool {
        self.id.matches('-').count() == 2
    }

    pub fn is_terminal(&self) -> bool {
        ["turn.completed", "turn.cancelled", "turn.failed"]
            .into_iter()
            .any(|kind| self.is(kind))
    }
}

impl Client {
    pub fn new(services: Vec<Arc<Service>>, key: String) -> Self {
        let routes = myelin_sessions::routes()
            .merge(myelin_history::routes())
            .merge(myelin_stream::routes());
        Self {
            instances: services
                .into_iter()
                .map(|service| myelin_http::finish(myelin_http::router(routes.clone(), service)))
                .collect(),
            key,
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self {
            key: key.to_owned(),
            ..self.clone()
        }
    }

    fn build(&self, method: &str, path: &str, header: (&str, &str), body: &Value) -> Request<Body> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {}", self.key));
        let request = if header.1.is_empty() {
            request
        } else {
            request.header(header.0, header.1)
        };
        let body = if body.is_null() {
            Body::empty()
        } else {
            body.to_string().into()
        };
        request.body(body).unwrap()
    }

    async fn request(
        &self,
        method: &str,
        path: &str,
        header: (&str, &str),
        body: &Value,
    ) -> Response<Body> {
        let instance = self.instances[fastrand::usize(..self.instances.len())].clone();
        instance
            .oneshot(self.build(method, &format!("/v1/sessions{path}"), header, body))
            .await
            .unwrap()
    }

    /// Posts to the `/stream` of `path`, which follows `/v1/sessions`.
    pub async fn live(
        &self,
        world: &Arc<World>,
        path: &str,
        idempotency_key: &str,
        body: &Value,
    ) -> Result<Connection, u16> {
        let path = format!("/v1/sessions{path}/stream");
        self.post_live(world, &path, idempotency_key, body).await
    }

    /// Posts to the live function, again for as long as the answer is to try again. An error is the status.
    pub async fn post_live(
        &self,
        world: &Arc<World>,
        path: &str,
        idempotency_key: &str,
        body: &Value,
    ) -> Result<Connection, u16> {
        loop {
            let request = self.build("POST", path, ("idempotency-key", idempotency_key), body);
            match world
                .invoke_live(request)
                .await
                .map(|reply| (reply.status().as_u16(), reply))
            {
                None | Some((503 | 429, _)) => tokio::time::sleep(millis(100..2000)).await,
                Some((200, reply)) => return Ok(Connection::new(reply)),
                Some((status, _)) => return Err(status),
            }
        }
    }

    /// `path` follows `/v1/sessions`.
    pub async fn once(
        &self,
        method: &str,
        path: &str,
        idempotency_key: &str,
        body: &Value,
    ) -> (u16, Value) {
        let response = self
            .request(method, path, ("idempotency-key", idempotency_key), body)
            .await;
        let status = response.status().as_u16();
        assert!(
            status < 500 || (status == 503 && response.headers().contains_key("retry-after")),
            "{method} {path} gave {status}"
        );
        let body = axum::body::to_bytes(response.into_body(), usize::MAX)
            .await
            .unwrap();
        (status, serde_json::from_slice(&body).unwrap_or_default())
    }

    /// Repeats the request for as long as the answer is to try again.
    pub async fn call(
        &self,
        method: &str,
        path: &str,
        idempotency_key: &str,
        body: &Value,
    ) -> (u16, Value) {
        loop {
            match self.once(method, path, idempotency_key, body).await {
                (503 | 429, _) => tokio::time::sleep(millis(100..2000)).await,
                reply => return reply,
            }
        }
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.call("GET", path, "", &Value::Null).await;
        assert_eq!(status, 200, "GET {path}: {body}");
        body
    }

    /// Reads on one connection until it closes or has given `most` frames. True if the server said that it has no more.
    pub async fn read(
        &self,
        session: &str,
        turn: &str,
        frames: &mut Vec<Frame>,
        most: usize,
    ) -> bool {
        let cursor = frames
            .last()
            .map(|frame| frame.id.clone())
            .unwrap_or_default();

        let path = format!("/{session}/events/stream?turn_id={turn}");
        let response = self
            .request("GET", &path, ("last-event-id", &cursor), &Value::Null)
            .await;
        if response.status() == 503 {
            return false;
        }
        assert_eq!(response.status(), 200, "the stream of {session}");
        match Connection::new(response).read(frames, most).await {
            Read::Enough | Read::ComeBack => false,
            Read::NoMore => true,
            Read::Broken => panic!("a stream closed without a retry time"),
        }
    }
}

pub struct Connection {
    chunks: BodyDataStream,
    blocks: VecDeque<String>,
}

#[derive(Debug, PartialEq)]
pub enum Read {
    Enough,
    ComeBack,
    NoMore,
    Broken,
}

impl Connection {
    fn new(response: Response<Body>) -> Self {
        Self {
            chunks: response.into_body().into_data_stream(),
            blocks: VecDeque::new(),
        }
    }

    /// Adds at most `most` frames, and none of the turn after.
    pub async fn read(&mut self, frames: &mut Vec<Frame>, most: usize) -> Read {
        let enough = frames.len().saturating_add(most);
        while frames.len() < enough {
            let Some(block) = self.blocks.pop_front() else {
                let Some(chunk) = self.chunks.next().await else {
                    return Read::Broken;
                };
                self.blocks.extend(
                    str::from_utf8(&chunk.unwrap())
                        .unwrap()
                        .split("\n\n")
                        .map(str::to_owned),
                );
                continue;
            };
            let field = |name: &str| block.lines().find_map(|line| line.strip_prefix(name));
            if let Some((id, data)) = field("id: ").zip(field("data: ")) {
                frames.push(Frame {
                    id: id.to_owned(),
                    event: serde_json::from_str(data).unwrap(),
                });
                if frames
                    .last()
                    .is_some_and(|frame| frame.event["next_turn_id"].is_string())
                {
                    break;
                }
            }
            if let Some(retry) = field("retry: ") {
                return if retry.len() > 4 {
                    Read::NoMore
                } else {
                    Read::ComeBack
                };
            }
        }
        Read::Enough
    }
}
