//! `agent_chat`: send a message, behind any turn that is open, and follow it to its end.

use std::sync::Arc;

use axum::response::Response;
use futures::Stream;
use myelin_domain::{
    id::{EventId, SessionKey},
    logged::Logged,
    pending::IfRunning,
    projection::Update,
    settings::Settings,
};
use myelin_http::{op, sse};
use myelin_service::{
    Accepted, Closed, Error, Follow, Follower, Here, Message, NewSession, Principal, Result, Run,
    Sent, Service, StreamPermit,
};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    catalog::{Arguments, authorize},
    envelope::{JobResponse, Mode, Refusal},
    frames::Frames,
    manage::session_key,
};

const OUT_OF_TIME: &str = "The call ran out of time before the turn ended.";
const BEHIND_EARLIER_TURN: &str = "The call ran out of time behind an earlier turn.";
const TURN_WAITS: &str = "The turn is waiting for the client: answer it on /v1, or cancel it.";
const EARLIER_TURN_WAITS: &str = "An earlier turn is waiting for the client: answer or cancel it.";
const TAKEN_BACK: &str = "Another client took the message back before its turn.";

struct Chat {
    service: Arc<Service>,
    principal: Principal,
    key: SessionKey,
    /// Where the message's event is to be looked for, and its id.
    place: (u64, Option<EventId>),
    /// Set until the message is known to have begun its turn.
    pending: Option<EventId>,
    deadline: Instant,
    mode: Mode,
    resumed: bool,
    /// `None` until the message's event has come.
    frames: Option<Frames>,
}

pub(crate) async fn run(
    service: Arc<Service>,
    principal: Principal,
    arguments: Arguments,
    here: Option<Here>,
    deadline: Instant,
    mode: Mode,
) -> std::result::Result<Response, Refusal> {
    let content = arguments.text("message").unwrap_or_default().trim();
    if content.is_empty() {
        return Ok(mode.finished(JobResponse::failure(
            "ValueError: Agent message must not be empty",
        )));
    }
    let message = Message {
        content: Some(content.to_owned()),
        if_running: IfRunning::Queue,
        outlasts_cancel: true,
        ..Message::default()
    };
    let given = arguments.text("session_id");
    let permit = service.acquire_stream_permit(&principal).await?;
    let (key, sent) = match send(&service, &principal, given, &message, here.as_ref()).await {
        Err(Error::SessionNotFound) => {
            return Ok(mode.finished(JobResponse::not_found(given.unwrap_or_default())));
        }
        Err(error @ Error::UnknownModel(_)) => {
            return Ok(mode.finished(JobResponse::failure(format!("ValueError: {error}"))));
        }
        sent => sent?,
    };
    let chat = Chat {
        service,
        principal,
        key,
        place: sent.accepted.place(),
        pending: match &sent.accepted {
            Accepted::Pending(pending, _) => Some(pending.id),
            Accepted::Begun(_) => None,
        },
        deadline,
        mode,
        resumed: given.is_some(),
        frames: None,
    };
    let follower = chat.follow(Some(permit), sent.run).await?;
    Ok(sse::respond(mode.content_type(), chat.relay(follower)))
}

/// Without a session's id, it makes one.
async fn send(
    service: &Arc<Service>,
    principal: &Principal,
    given: Option<&str>,
    message: &Message,
    here: Option<&Here>,
) -> Result<(SessionKey, Sent)> {
    let send = async |key| {
        let standing = service.standing(principal, key).await?;
        Ok((key, service.send(principal, standing, message, here).await?))
    };
    if let Some(id) = given {
        return send(session_key(principal, id)?).await;
    }
    authorize::<op::CreateSession>(service, principal.clone()).await?;
    let settings = Settings::for_model(service.config().await?.default_model());
    let session = service
        .create_session(principal, &NewSession::of(settings), None)
        .await?;
    let sent = send(session.key).await;
    if sent.is_err() {
        // This is refused if the turn did start.
        service
            .delete_session(session.key)
            .await
            .or_log("a session whose first message failed was kept");
    }
    sent
}

impl Chat {
    async fn follow(&self, permit: Option<StreamPermit>, run: Option<Run>) -> Result<Follower> {
        let (seq, from_message) = self.place;
        let follow = Follow {
            key: self.key,
            seq,
            after: None,
            from_message,
            permit,
            deadline: self.deadline,
            run,
            can_resume: false,
        };
        self.service.follow(follow).await
    }

    /// The turn's frames, and then its result.
    fn relay(mut self, mut follower: Follower) -> impl Stream<Item = String> {
        async_stream::stream! {
            let mut out = self.mode.filler().to_owned();
            let mut written_at = Instant::now();
            let result = loop {
                if !out.is_empty() {
                    written_at = Instant::now();
                    yield out;
                }
                let batch = follower.next(written_at + sse::KEEP_ALIVE).await;
                let result = batch.updates.into_iter().find_map(|update| self.add(update));
                out = self.frames.as_mut().map(Frames::take).unwrap_or_default();
                match (result, batch.closed) {
                    (Some(result), _) => break result,
                    (None, Some(closed)) => match self.after(closed).await {
                        Ok(next) => follower = next,
                        Err(result) => break result,
                    },
                    (None, None) if written_at.elapsed() >= sse::KEEP_ALIVE => out.push_str(self.mode.filler()),
                    (None, None) => {}
                }
            };
            follower.close().await;
            yield out + &self.mode.last_chunk(&result);
        }
    }

    /// The first update is the message's own.
    fn add(&mut self, update: Update) -> Option<JobResponse> {
        self.pending = None;
        let begin = || Frames::new(self.key.session.0, update.at, self.resumed, self.mode);
        self.frames.get_or_insert_with(begin).add(update)
    }

    /// What to do when following stops before the turn's end: look again, or give this result.
    async fn after(&mut self, closed: Closed) -> std::result::Result<Follower, JobResponse> {
        let has_begun = self.frames.is_some();
        let is_over = matches!(closed, Closed::Idle | Closed::TurnEnded);
        let (kind, why) = match closed {
            Closed::SessionDeleted => {
                return Err(JobResponse::not_found(&self.key.session.0.to_string()));
            }
            Closed::Failed(error) => ("RuntimeError", explain(error)),
            Closed::OutOfTime if self.pending.is_some() => {
                ("TimeoutError", BEHIND_EARLIER_TURN.to_owned())
            }
            Closed::OutOfTime => ("TimeoutError", OUT_OF_TIME.to_owned()),
            Closed::Idle if has_begun => ("RuntimeError", TURN_WAITS.to_owned()),
            Closed::Idle if self.pending.is_some() => {
                ("RuntimeError", EARLIER_TURN_WAITS.to_owned())
            }
            Closed::Idle | Closed::TurnEnded => {
                return Err(self.unfinished("RuntimeError", TAKEN_BACK, Some(false)));
            }
        };
        let Some(id) = self.pending.take() else {
            return Err(self.unfinished(kind, &why, Some(true)));
        };
        let accepted = self
            .give_up(id)
            .await
            .or_log("a waiting message was not taken back");
        // The earlier turn has gone on meanwhile.
        if is_over
            && accepted == Some(true)
            && let Ok(follower) = self.follow(None, None).await
        {
            return Ok(follower);
        }
        Err(self.unfinished(kind, &why, accepted))
    }

    /// Takes the message back. True if it is too late for that, since its turn has begun.
    async fn give_up(&self, id: EventId) -> Result<bool> {
        match self.service.take_back(&self.principal, self.key, id).await {
            Err(Error::Missing(..)) => Ok(self
                .service
                .taken_up(self.key, id, self.place.0)
                .await?
                .is_some()),
            taken => taken.map(|()| false),
        }
    }

    /// `accepted` is `None` if the store failed while the message was being taken back.
    fn unfinished(&self, kind: &str, why: &str, accepted: Option<bool>) -> JobResponse {
        let session = self.key.session.0;
        let fate = match accepted {
            Some(true) => {
                "The message was accepted, so do not send it again: read the outcome with get_agent_session"
            }
            Some(false) => "The message was not accepted: send it again",
            None => "The message may have been accepted: check with get_agent_session",
        };
        let metadata = json!({"session_id": session, "message_accepted": accepted});
        JobResponse {
            metadata,
            ..JobResponse::failure(format!("{kind}: {why} {fate} (session {session})."))
        }
    }
}

fn explain(error: Error) -> String {
    Refusal::from(error)
        .detail
        .as_str()
        .unwrap_or_default()
        .to_owned()
}
