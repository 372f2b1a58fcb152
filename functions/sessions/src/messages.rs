//! Starting a turn, and stopping it.

use std::sync::Arc;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use garde::Validate;
use myelin_domain::{
    event::{Event, PendingMessage},
    id::TurnId,
    limits::{MESSAGE_FILES, MESSAGE_SKILLS, TEXT_CHARS},
    output_schema,
    pending::IfRunning,
    rules,
    session::Status,
    turn::Budget,
};
use myelin_http::{ApiError, App, Caller, IdempotencyKey, Path, Result, Valid, op};
use myelin_service::{Accepted, Error, Message, Principal, Service, Standing};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::view::SessionOut;

#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MessageIn {
    /// White space around it is removed. Required unless `replaces` is given.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(custom(rules::text(TEXT_CHARS))))]
    #[schema(nullable = false, min_length = 1, max_length = 100_000)]
    content: Option<String>,
    /// They go into `/workspace/inputs/`. Images and PDFs are also shown to a model that takes them.
    #[serde(default)]
    #[garde(custom(rules::distinct(MESSAGE_FILES)))]
    #[schema(max_items = 20)]
    files: Vec<String>,
    #[serde(default)]
    #[garde(custom(rules::distinct(MESSAGE_SKILLS)))]
    #[schema(max_items = 10)]
    skills: Vec<String>,
    /// The most model calls that the turn may make, sub-agents included.
    #[garde(range(min = 1))]
    #[schema(minimum = 1)]
    max_steps: Option<u32>,
    /// The turn makes no further model call once its input and output tokens reach this.
    #[garde(range(min = 1))]
    #[schema(minimum = 1)]
    max_tokens: Option<u64>,
    /// A JSON Schema for this turn's final answer, in place of the session's. Not for tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(inner(custom(output_schema::is_usable)))]
    #[schema(value_type = Option<Object>)]
    output_schema: Option<serde_json::Value>,
    /// What to do if a turn is open. The default is `reject`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(skip)]
    if_running: Option<IfRunning>,
    /// Leaves this turn and all later ones out of the model's view. Without `content`, its message is sent again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(skip)]
    replaces: Option<TurnId>,
}

impl MessageIn {
    pub fn into_message(
        self,
        caller: &Principal,
        standing: myelin_service::Result<Standing>,
        idempotency: IdempotencyKey,
    ) -> Result<(Standing, Message)> {
        let names_more = !self.files.is_empty() || !self.skills.is_empty();
        if self.content.is_none() && (self.replaces.is_none() || names_more) {
            return Err(Error::invalid("content", "is required").into());
        }
        let standing = standing?;
        let message = Message {
            idempotency: idempotency.of(caller, "send", &(standing.key.session, &self)),
            content: self.content.map(|content| content.trim().to_owned()),
            files: self.files,
            skills: self.skills,
            budget: Budget {
                max_steps: self.max_steps,
                max_tokens: self.max_tokens,
            },
            output_schema: self.output_schema,
            replaces: self.replaces,
            if_running: self.if_running.unwrap_or_default(),
            ..Message::default()
        };
        Ok((standing, message))
    }
}

/// A caller, and its session as read while the rate was being counted: on AWS that saves a round trip on every send.
pub struct Sender {
    pub caller: Caller<op::SendMessage>,
    pub standing: myelin_service::Result<Standing>,
}

impl Sender {
    /// Takes a caller that has not been charged.
    pub async fn read(
        caller: Caller<op::SendMessage>,
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self> {
        let Path(id) = Path::<String>::from_request_parts(parts, service).await?;
        let read = async { service.standing(&caller, caller.session(&id)?).await };
        let (standing, charged) = tokio::join!(read, caller.charge(service));
        charged?;
        Ok(Self { caller, standing })
    }
}

impl FromRequestParts<Arc<Service>> for Sender {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        Self::read(Caller::uncharged(parts, service).await?, parts, service).await
    }
}

/// Send a message
///
/// Starts a turn and returns once it is queued. Its events arrive on the stream. `/messages/stream` does both, and is quicker.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/messages", tag = "sessions", request_body = MessageIn,
    params(
        ("session_id" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a retry safe for 24 hours"),
    ),
    responses(
        (status = 201, body = Event, description = "The `user.message` event"),
        (status = 202, body = PendingMessage, description = "A turn is open, and the message is pending"),
    ),
)]
pub(crate) async fn send_message(
    service: App,
    Sender { caller, standing }: Sender,
    idempotency: IdempotencyKey,
    Valid(body): Valid<MessageIn>,
) -> Result<Response> {
    let (standing, message) = body.into_message(&caller, standing, idempotency)?;
    Ok(
        match service
            .send(&caller, standing, &message, None)
            .await?
            .accepted
        {
            Accepted::Begun(entry) => {
                let (_, event) = Event::whole_in(&entry)
                    .next()
                    .ok_or(Error::SessionNotFound)?;
                (StatusCode::CREATED, Json(event)).into_response()
            }
            Accepted::Pending(pending, _) => {
                (StatusCode::ACCEPTED, Json(PendingMessage::from(*pending))).into_response()
            }
        },
    )
}

/// Cancel the running turn
///
/// A queued or waiting turn ends at once. One that is executing stays `RUNNING` until its `turn.cancelled`,
/// which gives the pending messages back. Safe to repeat.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/cancel", tag = "sessions", params(("session_id" = String, Path)),
    responses((status = 200, body = SessionOut, description = "The session")),
)]
pub(crate) async fn cancel_turn(
    service: App,
    caller: Caller<op::Cancel>,
    Path(id): Path<String>,
) -> Result<Json<SessionOut>> {
    let mut session = service.session(caller.session(&id)?).await?;
    if session.state.status == Status::Running {
        session.state = service.cancel(&caller, session.key, session.state).await?;
    }
    Ok(Json(SessionOut::load(&service, &caller, session).await?))
}
