//! `agent_chat`: send a message, after any turn that is ahead of it, and follow it to its end.

use std::{sync::Arc, time::Duration};

use axum::response::Response;
use myelin_domain::{
    id::SessionKey,
    log::Entry,
    session::{Metadata, Setup},
    turn::Budget,
};
use myelin_http::{op, sse};
use myelin_service::{
    Error, Follower, Message, NewSession, Next, Principal, Result, Service, StreamPermit,
};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};
use tracing::Instrument;

use crate::{
    catalog::{Arguments, authorize},
    envelope::{JobResponse, Refusal},
    finished,
    frames::Frames,
    long_reply,
    manage::session_key,
};

struct Chat {
    service: Arc<Service>,
    principal: Principal,
    key: SessionKey,
    message: Message,
    deadline: Instant,
    streamed: bool,
    resumed: bool,
    /// Whether the message is stored; `None` if the store failed while taking it.
    accepted: Option<bool>,
    out: mpsc::Sender<String>,
}

pub(crate) async fn run(
    service: Arc<Service>,
    principal: Principal,
    arguments: Arguments,
    deadline: Instant,
    streamed: bool,
) -> std::result::Result<Response, Refusal> {
    let content = arguments
        .text("message")
        .unwrap_or_default()
        .trim()
        .to_owned();
    if content.is_empty() {
        return Ok(finished(
            JobResponse::failure("ValueError: Agent message must not be empty"),
            streamed,
        ));
    }
    let message = Message {
        content,
        files: Vec::new(),
        skills: Vec::new(),
        budget: Budget::default(),
    };
    let given = arguments.text("session_id");
    let permit = service.acquire_stream_permit(&principal).await?;
    // The first try comes before the reply's headers, so that a limit can still be a 429.
    let (key, first) = match begin(&service, &principal, given, &message).await {
        Err(Error::SessionNotFound) => {
            return Ok(finished(
                JobResponse::not_found(given.unwrap_or_default()),
                streamed,
            ));
        }
        Err(error @ Error::UnknownModel(_)) => {
            return Ok(finished(
                JobResponse::failure(format!("ValueError: {error}")),
                streamed,
            ));
        }
        begun => begun?,
    };

    // A task of its own, so that a client who drops while waiting its turn does not lose the message.
    let (out, mut chunks) = mpsc::channel(4);
    let resumed = given.is_some();
    let accepted = Some(first.is_some());
    let chat = Chat {
        service,
        principal,
        key,
        message,
        deadline,
        streamed,
        resumed,
        accepted,
        out,
    };
    tokio::spawn(chat.see_through(first, permit).in_current_span());
    let (content_type, filler) = long_reply(streamed);
    let body = async_stream::stream! {
        yield filler.to_owned();
        while let Some(chunk) = tokio::time::timeout(sse::KEEP_ALIVE, chunks.recv()).await.unwrap_or_else(|_| Some(filler.to_owned())) {
            yield chunk;
        }
    };
    Ok(sse::respond(content_type, body))
}

/// The session, and the turn's first entry unless another turn is ahead of it.
async fn begin(
    service: &Service,
    principal: &Principal,
    given: Option<&str>,
    message: &Message,
) -> Result<(SessionKey, Option<Entry>)> {
    if let Some(id) = given {
        let key = session_key(principal, id)?;
        return match service.send(principal, key, None, message, None).await {
            Err(Error::SessionRunning) => Ok((key, None)),
            sent => Ok((key, Some(sent?))),
        };
    }
    authorize::<op::CreateSession>(service, principal.clone()).await?;
    let model_id = service.config().await?.default_model().to_owned();
    let setup = Setup {
        thinking_enabled: true,
        ..Setup::default()
    };
    let new = NewSession {
        model_id,
        setup,
        mcp_servers: Vec::new(),
        metadata: Metadata::new(),
    };
    let (session, _) = service
        .create_session(&principal.project, new, None)
        .await?;
    let sent = service
        .send(principal, session.key, Some(session.state), message, None)
        .await;
    if sent.is_err() {
        let _refused_if_the_turn_did_start = service.delete_session(session.key).await;
    }
    Ok((session.key, Some(sent?)))
}

impl Chat {
    async fn see_through(mut self, first: Option<Entry>, permit: StreamPermit) {
        let result = match self.converse(first, permit).await {
            Ok(result) => result,
            Err(Error::SessionNotFound) => JobResponse::not_found(&self.key.session.0.to_string()),
            Err(error) => self.unfinished(
                "RuntimeError",
                Refusal::from(error).detail.as_str().unwrap_or_default(),
            ),
        };
        let _the_client_may_have_left = self
            .out
            .send(if self.streamed {
                result.frame()
            } else {
                myelin_domain::to_json(&result)
            })
            .await;
    }

    async fn converse(
        &mut self,
        first: Option<Entry>,
        permit: StreamPermit,
    ) -> Result<JobResponse> {
        let first = match first {
            Some(first) => first,
            None => match self.wait_and_send().await? {
                Ok(first) => first,
                Err(gave_up) => return Ok(gave_up),
            },
        };
        let mut follower = self
            .service
            .follow(self.key, first.seq + 1, Some(permit))
            .await?;
        let result = self.follow(&mut follower, &first).await;
        follower.close().await;
        result
    }

    fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline || self.service.stopping.is_cancelled()
    }

    async fn wait_and_send(&mut self) -> Result<std::result::Result<Entry, JobResponse>> {
        while !self.is_out_of_time() {
            let state = self.service.state(self.key).await?;
            if state.is_active() {
                let mut ahead = self.service.follow(self.key, state.tail + 1, None).await?;
                while matches!(ahead.next(self.deadline).await?, Next::Entries(entries) if !entries.iter().any(|entry| entry.settles()))
                {
                    if self.is_out_of_time() {
                        break;
                    }
                }
                continue;
            }
            if state.turn.is_some() {
                return Ok(Err(self.unfinished(
                    "RuntimeError",
                    "An earlier turn is waiting for the client: answer or cancel it.",
                )));
            }
            match self
                .service
                .send(&self.principal, self.key, Some(state), &self.message, None)
                .await
            {
                Ok(first) => {
                    self.accepted = Some(true);
                    return Ok(Ok(first));
                }
                Err(Error::SessionRunning) => {}
                Err(Error::TooManyRunningTurns(_)) => {
                    tokio::time::sleep(Duration::from_millis(500)).await
                }
                Err(error) => {
                    self.accepted = self.accepted.filter(|_| !matches!(error, Error::Store(_)));
                    return Err(error);
                }
            }
        }
        Ok(Err(self.unfinished(
            "TimeoutError",
            "The call ran out of time behind an earlier turn.",
        )))
    }

    async fn follow(&self, follower: &mut Follower, first: &Entry) -> Result<JobResponse> {
        let mut frames = Frames::new(self.key.session.0, first.at, self.resumed, self.streamed);
        let mut result = None;
        loop {
            let chunk = frames.take();
            if !chunk.is_empty() {
                let _the_client_may_have_left =
                    tokio::time::timeout_at(self.deadline, self.out.send(chunk)).await;
            }
            if let Some(result) = result {
                return Ok(result);
            }
            if self.is_out_of_time() || self.out.is_closed() {
                return Ok(self.unfinished(
                    "TimeoutError",
                    "The call ran out of time before the turn ended.",
                ));
            }
            match follower.next(self.deadline).await? {
                Next::Entries(entries) => {
                    result = entries.iter().find_map(|entry| frames.add(entry))
                }
                Next::Idle => {
                    return Ok(self.unfinished(
                        "RuntimeError",
                        "The turn is waiting for the client: answer it on /v1, or cancel it.",
                    ));
                }
                Next::Quiet => {}
            }
        }
    }

    fn unfinished(&self, kind: &str, why: &str) -> JobResponse {
        let session = self.key.session.0;
        let fate = match self.accepted {
            Some(true) => {
                "The message was accepted, so do not send it again: read the outcome with get_agent_session"
            }
            Some(false) => "The message was not accepted: send it again",
            None => "The message may have been accepted: check with get_agent_session",
        };
        let metadata = json!({"session_id": session, "message_accepted": self.accepted});
        JobResponse {
            metadata,
            ..JobResponse::failure(format!("{kind}: {why} {fate} (session {session})."))
        }
    }
}
