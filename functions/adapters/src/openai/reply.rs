//! Answering with a response that is under way: as events, or whole once it has ended.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use myelin_domain::{
    id::SessionKey,
    logged::Logged,
    narration::{Beat, Narrator},
    to_json,
    turn::{Failure, FailureKind, Outcome},
};
use myelin_http::{ErrorBody, sse};
use myelin_service::{Closed, Follower, Here, Service};
use serde_json::json;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{events::Event, output::Output};
use crate::relay::{self, Wire};

/// Until then a failure can still have a status of its own. API Gateway cuts five minutes of silence.
const SILENCE: Duration = Duration::from_secs(240);

/// A session that is discarded when this is dropped, whatever became of its request.
pub struct Disposable {
    service: Arc<Service>,
    tasks: TaskTracker,
    key: Option<SessionKey>,
}

impl Disposable {
    pub fn new(service: &Arc<Service>, here: Option<&Here>, key: SessionKey) -> Self {
        let tasks = here
            .map(|here| here.runner.tasks.clone())
            .unwrap_or_default();
        Self {
            service: service.clone(),
            tasks,
            key: Some(key),
        }
    }

    pub fn keep(mut self) {
        self.key = None;
    }
}

impl Drop for Disposable {
    fn drop(&mut self) {
        let service = self.service.clone();
        if let Some(key) = self.key {
            self.tasks.spawn(async move {
                service
                    .discard(key)
                    .await
                    .or_log("a request's own session was not discarded")
            });
        }
    }
}

pub struct Reply {
    pub output: Output,
    pub session: Option<Disposable>,
}

impl Wire for Reply {
    async fn add(&mut self, beats: Vec<Beat>, out: &mut String) -> bool {
        for beat in beats {
            if self.output.ending.is_none() {
                self.output.tell(beat);
            }
        }
        *out += &std::mem::take(&mut self.output.events.out);
        self.output.ending.is_some()
    }

    fn close(&mut self, closed: Closed, out: &mut String) {
        let (code, message) = ("server_error", &self.why(closed));
        let error = json!({"type": code, "code": code, "message": message, "param": null});
        self.output.events.add(
            "error",
            Event::Error {
                code,
                message,
                param: (),
                error,
            },
        );
        *out += &std::mem::take(&mut self.output.events.out);
    }
}

impl Reply {
    fn why(&self, closed: Closed) -> String {
        let why = match (&self.session, closed) {
            (Some(_), Closed::OutOfTime) => {
                "The request has reached its time limit, and nothing is kept of it.".to_owned()
            }
            (_, closed) => relay::why_closed(closed),
        };
        format!("{why} ({})", self.output.place().response_id())
    }

    pub fn stream(self, follower: Follower, narrator: Narrator) -> Response {
        sse::respond(
            sse::EVENT_STREAM,
            relay::frames(follower, narrator, self, sse::COMMENT.to_owned()),
        )
    }

    /// True once it has ended, or cannot be followed further.
    async fn follow(
        &mut self,
        follower: &mut Follower,
        narrator: &mut Narrator,
        until: Instant,
    ) -> bool {
        while self.output.ending.is_none() && Instant::now() < until {
            let batch = follower.next(until).await;
            if !self
                .add(narrator.tell(batch.updates), &mut String::new())
                .await
                && let Some(closed) = batch.closed
            {
                let failure = Failure::new(FailureKind::TurnTooLong, self.why(closed));
                self.output.ending = Some((Default::default(), Outcome::Failed(failure)));
            }
        }
        if self.output.ending.is_some() {
            follower.close().await;
        }
        self.output.ending.is_some()
    }

    pub async fn whole(mut self, mut follower: Follower, mut narrator: Narrator) -> Response {
        if !self
            .follow(&mut follower, &mut narrator, Instant::now() + SILENCE)
            .await
        {
            let rest = async_stream::stream! {
                while !self.follow(&mut follower, &mut narrator, Instant::now() + sse::KEEP_ALIVE).await {
                    yield "\n".to_owned();
                }
                yield to_json(&self.output.object());
            };
            return sse::respond(
                "application/json",
                stream::iter(["\n".to_owned()]).chain(rest),
            );
        }
        let Some((_, Outcome::Failed(failure))) = self.output.ending.clone() else {
            return Json(self.output.object()).into_response();
        };
        let error = ErrorBody {
            r#type: json!(failure.kind).as_str().unwrap_or_default().to_owned(),
            message: failure.message,
            details: json!({}),
            request_id: String::new(),
        };
        (StatusCode::BAD_GATEWAY, Extension(error)).into_response()
    }
}
