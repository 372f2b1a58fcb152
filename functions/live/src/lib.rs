//! The routes that take a message or an answer, run its turn, and stream that from memory.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use myelin_domain::{
    id::{EventId, SessionKey},
    turn::Answer,
};
use myelin_http::{
    ApiError, App, Caller, Deadline, IdempotencyKey, Live, Path, Result, Routes, Valid, op,
};
use myelin_service::{Accepted, Follow, Principal, Run, Service, StreamPermit};
use myelin_sessions::{ApprovalIn, MessageIn, Sender, ToolResultIn};
use tokio::time::Instant;
use utoipa_axum::routes;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(stream_message))
        .routes(routes!(stream_tool_result))
        .routes(routes!(stream_approval))
}

/// A sender, and its stream's permit as counted meanwhile: on AWS that saves a round trip.
struct StreamingSender(Sender, myelin_service::Result<StreamPermit>);

impl FromRequestParts<Arc<Service>> for StreamingSender {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let caller = Caller::uncharged(parts, service).await?;
        let principal = Principal::clone(&caller);
        let (sender, permit) = tokio::join!(
            Sender::read(caller, parts, service),
            service.acquire_stream_permit(&principal)
        );
        Ok(Self(sender?, permit))
    }
}

/// A stream that has been allowed, before there is anything to show on it.
struct Reply {
    key: SessionKey,
    permit: StreamPermit,
    deadline: Instant,
}

impl Reply {
    async fn starting_at(
        self,
        service: &Arc<Service>,
        (seq, from_message): (u64, Option<EventId>),
        run: Option<Run>,
    ) -> Result<Response> {
        let follow = Follow {
            key: self.key,
            seq,
            after: None,
            from_message,
            permit: Some(self.permit),
            deadline: self.deadline,
            run,
            can_resume: true,
        };
        Ok(myelin_stream::respond(service.follow(follow).await?))
    }
}

/// Send a message and stream its turn
///
/// The quickest way to a reply. The stream starts at the `user.message`. If it breaks, or closes with `retry: 250`,
/// resume it at `/events/stream` with the last frame's `id`. If the message is left pending, the header
/// `Myelin-Pending-Message` has its id, and the stream is silent until it is taken up or given back.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/messages/stream", tag = "sessions", request_body = MessageIn,
    params(
        ("session_id" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a retry safe for 24 hours, here or on `/messages`"),
    ),
    responses((status = 200, content_type = "text/event-stream", description = "Frames whose `data` is an `Event`")),
)]
async fn stream_message(
    service: App,
    StreamingSender(Sender { caller, standing }, permit): StreamingSender,
    idempotency: IdempotencyKey,
    Live(here): Live,
    Deadline(deadline): Deadline,
    Valid(body): Valid<MessageIn>,
) -> Result<Response> {
    let (standing, message) = body.into_message(&caller, standing, idempotency)?;
    let reply = Reply {
        key: standing.key,
        permit: permit?,
        deadline,
    };

    let sent = service
        .send(&caller, standing, &message, here.as_ref())
        .await?;
    let pending_id = match &sent.accepted {
        Accepted::Pending(pending, _) => Some([("myelin-pending-message", pending.id.to_string())]),
        Accepted::Begun(_) => None,
    };
    let stream = reply
        .starting_at(&service, sent.accepted.place(), sent.run)
        .await?;
    Ok((pending_id, stream).into_response())
}

async fn stream_answer(
    service: App,
    caller: &Principal,
    key: SessionKey,
    (call_id, answer): (String, Answer),
    Live(here): Live,
    Deadline(deadline): Deadline,
) -> Result<Response> {
    let reply = Reply {
        key,
        permit: service.acquire_stream_permit(caller).await?,
        deadline,
    };
    let answered = service
        .answer(caller, key, &call_id, &answer, here.as_ref())
        .await?;
    reply
        .starting_at(&service, (answered.seq, None), answered.run)
        .await
}

/// Give a tool's result and stream the rest of the turn
///
/// The stream starts at the `user.answer`, and closes after it if other answers are still missing.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/tool_results/stream", tag = "sessions", request_body = ToolResultIn,
    params(("session_id" = String, Path)),
    responses((status = 200, content_type = "text/event-stream", description = "Frames whose `data` is an `Event`")),
)]
async fn stream_tool_result(
    service: App,
    caller: Caller<op::PostResult>,
    Path(id): Path<String>,
    live: Live,
    deadline: Deadline,
    Valid(body): Valid<ToolResultIn>,
) -> Result<Response> {
    let answer = body.into_answer(&service, &caller).await?;
    stream_answer(
        service,
        &caller,
        caller.session(&id)?,
        answer,
        live,
        deadline,
    )
    .await
}

/// Approve or deny a call and stream the rest of the turn
///
/// The stream starts at the `user.answer`, and closes after it if other answers are still missing.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/approvals/stream", tag = "sessions", request_body = ApprovalIn,
    params(("session_id" = String, Path)),
    responses((status = 200, content_type = "text/event-stream", description = "Frames whose `data` is an `Event`")),
)]
async fn stream_approval(
    service: App,
    caller: Caller<op::Approve>,
    Path(id): Path<String>,
    live: Live,
    deadline: Deadline,
    Valid(body): Valid<ApprovalIn>,
) -> Result<Response> {
    stream_answer(
        service,
        &caller,
        caller.session(&id)?,
        body.into_answer(),
        live,
        deadline,
    )
    .await
}
