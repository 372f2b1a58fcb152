//! Short-lived tokens, so that a browser needs no project key.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{config::seconds, limits::SESSION_TOOLS, rules, tenant::Access, time::Time};
use myelin_http::{App, Caller, Path, Result, Valid, op};
use myelin_service::NewToken;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenIn {
    #[garde(skip)]
    access: Access,
    #[garde(range(min = 1, max = 86_400))]
    #[schema(minimum = 1, maximum = 86_400, default = 900)]
    ttl_seconds: Option<u32>,
    /// Lets the token answer approvals.
    #[serde(default)]
    #[garde(skip)]
    approve: bool,
    /// The client tools whose results a `chat` token may give.
    #[serde(default)]
    #[garde(custom(rules::distinct(SESSION_TOOLS)))]
    #[schema(max_items = 64)]
    tools: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct TokenOut {
    token: String,
    expires_at: Time,
}

/// Create a token for one session
///
/// It can do no more than the key that made it, and dies with that key.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/tokens", tag = "sessions", request_body = TokenIn,
    params(("session_id" = String, Path)),
    responses((status = 201, body = TokenOut, description = "The token, shown once")),
)]
pub(crate) async fn create_token(
    service: App,
    caller: Caller<op::CreateToken>,
    Path(id): Path<String>,
    Valid(body): Valid<TokenIn>,
) -> Result<(StatusCode, Json<TokenOut>)> {
    let lifetime = seconds(body.ttl_seconds.unwrap_or(900));
    let new = NewToken {
        access: body.access,
        approve: body.approve,
        tools: body.tools,
        lifetime,
    };
    let (token, expires_at) = service
        .create_token(caller.session(&id)?, caller.key.id, new)
        .await?;
    Ok((StatusCode::CREATED, Json(TokenOut { token, expires_at })))
}
