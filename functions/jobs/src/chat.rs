//! `agent_chat`: send a message, after any turn that is ahead of it, and follow it to its end.

use std::{sync::Arc, time::Duration};

use axum::response::Response;
use myelin_domain::{
    id::SessionKey, log::Entry, logged::Logged, session::Metadata, settings::Settings,
};
use myelin_http::{op, sse};
use myelin_service::{
    Closed, Error, Follow, Follower, Here, Message, Principal, Result, Run, Sent, Service,
    StreamPermit,
};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};
use tracing::Instrument;

use crate::{
    catalog::{Arguments, authorize},
    envelope::{JobResponse, Mode, Refusal},
    frames::Frames,
    manage::session_key,
};

struct Chat {
    service: Arc<Service>,
    principal: Principal,
    key: SessionKey,
    message: Message,
    deadline: Instant,
    mode: Mode,
    resumed: bool,
    /// Whether the message is stored; `None` if the store failed while taking it.
    accepted: Option<bool>,
    out: mpsc::Sender<String>,
}

pub(crate) async fn run(
    service: Arc<Service>,
    principal: Principal,
    arguments: Arguments,
    here: Option<Here>,
    deadline: Instant,
    mode: Mode,
) -> std::result::Result<Response, Refusal> {
    let content = arguments
        .text("message")
        .unwrap_or_default()
        .trim()
        .to_owned();
    if content.is_empty() {
        return Ok(mode.finished(JobResponse::failure(
            "ValueError: Agent message must not be empty",
        )));
    }
    let message = Message {
        content,
        ..Message::default()
    };
    let given = arguments.text("session_id");
    let permit = service.acquire_stream_permit(&principal).await?;
    // The first try comes before the reply's headers, so that a limit can still be a 429.
    let (key, first) = match begin(&service, &principal, given, &message, here.as_ref()).await {
        Err(Error::SessionNotFound) => {
            return Ok(mode.finished(JobResponse::not_found(given.unwrap_or_default())));
        }
        Err(error @ Error::UnknownModel(_)) => {
            return Ok(mode.finished(JobResponse::failure(format!("ValueError: {error}"))));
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
        mode,
        resumed,
        accepted,
        out,
    };
    tokio::spawn(chat.see_through(first, permit).in_current_span());
    let body = async_stream::stream! {
        yield mode.filler().to_owned();
        loop {
            match tokio::time::timeout(sse::KEEP_ALIVE, chunks.recv()).await {
                Ok(Some(chunk)) => yield chunk,
                Ok(None) => return,
                Err(_) => yield mode.filler().to_owned(),
            }
        }
    };
    Ok(sse::respond(mode.content_type(), body))
}

/// The session, and the turn unless another is ahead of it.
async fn begin(
    service: &Arc<Service>,
    principal: &Principal,
    given: Option<&str>,
    message: &Message,
    here: Option<&Here>,
) -> Result<(SessionKey, Option<Sent>)> {
    let send = async |key| {
        let standing = service.standing(principal, key).await?;
        service.send(principal, standing, message, here).await
    };
    if let Some(id) = given {
        let key = session_key(principal, id)?;
        return match send(key).await {
            Err(Error::SessionRunning) => Ok((key, None)),
            sent => Ok((key, Some(sent?))),
        };
    }
    authorize::<op::CreateSession>(service, principal.clone()).await?;
    let settings = Settings::for_model(service.config().await?.default_model());
    let session = service
        .create_session(principal, &settings, Metadata::new(), None)
        .await?;
    let sent = send(session.key).await;
    if sent.is_err() {
        // This is refused if the turn did start.
        service
            .delete_session(session.key)
            .await
            .or_log("a session whose first message failed was kept");
    }
    Ok((session.key, Some(sent?)))
}

impl Chat {
    async fn see_through(mut self, first: Option<Sent>, permit: StreamPermit) {
        let result = match self.converse(first, permit).await {
            Ok(result) => result,
            Err(Error::SessionNotFound) => JobResponse::not_found(&self.key.session.0.to_string()),
            Err(error) => self.unfinished(
                "RuntimeError",
                Refusal::from(error).detail.as_str().unwrap_or_default(),
            ),
        };
        self.out
            .send(self.mode.last_chunk(&result))
            .await
            .or_log("a client left before its result");
    }

    async fn converse(&mut self, first: Option<Sent>, permit: StreamPermit) -> Result<JobResponse> {
        let first = match first {
            Some(first) => first,
            None => match self.wait_and_send().await? {
                Ok(first) => first,
                Err(gave_up) => return Ok(gave_up),
            },
        };
        let mut follower = self
            .follow_after(first.entry.seq, Some(permit), first.run)
            .await?;
        let result = self.relay(&mut follower, &first.entry).await;
        follower.close().await;
        result
    }

    async fn follow_after(
        &self,
        seq: u64,
        permit: Option<StreamPermit>,
        run: Option<Run>,
    ) -> Result<Follower> {
        let follow = Follow {
            key: self.key,
            seq: seq + 1,
            after: None,
            permit,
            deadline: self.deadline,
            run,
            can_resume: false,
        };
        self.service.follow(follow).await
    }

    fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline || self.service.stopping.is_cancelled()
    }

    async fn wait_and_send(&mut self) -> Result<std::result::Result<Sent, JobResponse>> {
        while !self.is_out_of_time() {
            let standing = self.service.standing(&self.principal, self.key).await?;
            let state = &standing.state;
            if state.is_active() {
                let mut ahead = self.follow_after(state.tail, None, None).await?;
                let closed = loop {
                    if let Some(closed) = ahead.next(self.deadline).await.closed {
                        break closed;
                    }
                };
                if let Closed::Failed(error) = closed {
                    return Err(error);
                }
                continue;
            }
            if state.turn.is_some() {
                return Ok(Err(self.unfinished(
                    "RuntimeError",
                    "An earlier turn is waiting for the client: answer or cancel it.",
                )));
            }
            // Too little of this invocation may be left to run the turn in.
            match self
                .service
                .send(&self.principal, standing, &self.message, None)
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

    /// Passes the turn's frames on, and gives its result.
    async fn relay(&self, follower: &mut Follower, first: &Entry) -> Result<JobResponse> {
        let mut frames = Frames::new(self.key.session.0, first.at, self.resumed, self.mode);
        self.pass_on(frames.take()).await;
        while !self.out.is_closed() {
            let batch = follower.next(self.deadline).await;
            let result = batch
                .updates
                .into_iter()
                .find_map(|update| frames.add(update));
            self.pass_on(frames.take()).await;
            if let Some(result) = result {
                return Ok(result);
            }
            match batch.closed {
                None => {}
                Some(Closed::Idle) => {
                    let why = "The turn is waiting for the client: answer it on /v1, or cancel it.";
                    return Ok(self.unfinished("RuntimeError", why));
                }
                Some(Closed::SessionDeleted) => return Err(Error::SessionNotFound),
                Some(Closed::Failed(error)) => return Err(error),
                Some(Closed::OutOfTime | Closed::TurnEnded) => break,
            }
        }
        Ok(self.unfinished(
            "TimeoutError",
            "The call ran out of time before the turn ended.",
        ))
    }

    async fn pass_on(&self, frames: String) {
        if !frames.is_empty() {
            let patience = self.deadline.duration_since(Instant::now());
            self.out
                .send_timeout(frames, patience)
                .await
                .or_log("a client stopped reading its turn");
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
