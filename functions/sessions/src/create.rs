//! Making a session: new, or as a fork.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    limits::{METADATA_PAIRS, SESSION_MCP_SERVERS, SESSION_TOOLS, TEXT_CHARS, TITLE_CHARS},
    session::{BUILT_IN_TOOLS, MCP_TOOL_PREFIX, Metadata, Setup, ToolSpec},
    tenant::Scope,
    text::is_plain_name,
};
use myelin_http::{
    App, Caller, IdempotencyKey, Path, Result, Valid, op,
    rules::{self, check},
};
use myelin_service::{Error, Fork, NewSession};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::view::SessionOut;

#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SessionIn {
    /// One of `GET /v1/models`.
    #[garde(skip)]
    model_id: String,
    #[serde(default = "yes")]
    #[garde(skip)]
    #[schema(default = true)]
    thinking_enabled: bool,
    /// Appended to Myelin's own system prompt.
    #[garde(length(chars, max = TEXT_CHARS))]
    #[schema(max_length = 100_000)]
    instruction: Option<String>,
    #[serde(default)]
    #[garde(custom(rules::distinct(SESSION_MCP_SERVERS)))]
    #[schema(max_items = 10)]
    mcp_servers: Vec<String>,
    /// Up to 16 pairs; keys of 1 to 64 characters, values of up to 512.
    #[serde(default)]
    #[garde(custom(|pairs: &Metadata, _| rules::metadata(pairs.iter().map(|(key, value)| (key, Some(value))), METADATA_PAIRS)))]
    #[schema(value_type = HashMap<String, String>)]
    metadata: Metadata,
    /// Tools that the client runs. The turn waits for their results.
    #[serde(default)]
    #[garde(custom(client_tools))]
    #[schema(max_items = 64)]
    tools: Vec<ToolSpec>,
    /// Built-in tools, `mcp__<server>__<tool>`, or `mcp__<server>` for all of a server's.
    #[serde(default)]
    #[garde(custom(rules::distinct(SESSION_TOOLS)), inner(custom(can_be_approved)))]
    #[schema(max_items = 64)]
    require_approval: Vec<String>,
}

fn yes() -> bool {
    true
}

fn is_ours(name: &str) -> bool {
    BUILT_IN_TOOLS.contains(&name) || name.starts_with(MCP_TOOL_PREFIX)
}

fn client_tools(tools: &[ToolSpec], _: &()) -> garde::Result {
    check(tools.len() <= SESSION_TOOLS, || {
        format!("must have at most {SESSION_TOOLS} items")
    })?;
    for (
        position,
        ToolSpec {
            name, input_schema, ..
        },
    ) in tools.iter().enumerate()
    {
        check(is_plain_name(name), || {
            format!("the name {name:?} must match [A-Za-z0-9_-]{{1,64}}")
        })?;
        check(!is_ours(name), || {
            format!("the name {name} is reserved for Myelin's own tools")
        })?;
        check(
            tools[..position]
                .iter()
                .all(|earlier| earlier.name != *name),
            || format!("names {name} twice"),
        )?;
        check(input_schema["type"] == "object", || {
            format!(r#"the input_schema of {name} must have "type": "object""#)
        })?;
    }
    Ok(())
}

/// A misspelt name would leave its tool running unapproved, so it is refused.
fn can_be_approved(name: &str, _: &()) -> garde::Result {
    check(is_ours(name), || {
        let built_in = BUILT_IN_TOOLS.join(", ");
        format!(
            "must be one of {built_in}, or mcp__<server>__<tool>; a tool that the client runs waits for the client anyway"
        )
    })
}

/// Create a session
///
/// Its model, thinking, instruction, MCP servers and tools cannot be changed afterwards.
#[utoipa::path(
    post, path = "/v1/sessions", tag = "sessions", request_body = SessionIn,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a retry safe for 24 hours")),
    responses((status = 201, body = SessionOut, description = "The new session")),
)]
pub(crate) async fn create_session(
    service: App,
    caller: Caller<op::CreateSession>,
    key: IdempotencyKey,
    Valid(body): Valid<SessionIn>,
) -> Result<(StatusCode, Json<SessionOut>)> {
    if !body.mcp_servers.is_empty() {
        caller.require(Scope::McpServersRead)?;
    }
    let idempotency = key.of("create", &body);
    let SessionIn {
        model_id,
        thinking_enabled,
        instruction,
        mcp_servers,
        metadata,
        tools,
        require_approval,
    } = body;
    let setup = Setup {
        thinking_enabled,
        instruction,
        mcp_servers: Vec::new(),
        tools,
        require_approval,
    };
    let new = NewSession {
        model_id,
        setup,
        mcp_servers,
        metadata,
    };
    let (session, setup) = service
        .create_session(&caller.project, new, idempotency)
        .await?;
    Ok((StatusCode::CREATED, Json(SessionOut::new(session, setup))))
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForkIn {
    /// The last event to copy. Without it, all are.
    #[garde(length(max = 256))]
    up_to_event_id: Option<String>,
    #[garde(skip)]
    model_id: Option<String>,
    #[garde(inner(custom(rules::text(TITLE_CHARS))))]
    #[schema(min_length = 1, max_length = 1000)]
    title: Option<String>,
}

/// Fork a session
///
/// The fork has a copy of the history, with new ids, and of the workspace as it is now. It outlives its source.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/fork", tag = "sessions", request_body = ForkIn,
    params(("session_id" = String, Path)),
    responses((status = 201, body = SessionOut, description = "The new session")),
)]
pub(crate) async fn fork_session(
    service: App,
    caller: Caller<op::ForkSession>,
    Path(id): Path<String>,
    Valid(body): Valid<ForkIn>,
) -> Result<(StatusCode, Json<SessionOut>)> {
    let source = service.session(caller.session(&id)?).await?;
    let up_to = body
        .up_to_event_id
        .map(|id| id.parse().map_err(|_| Error::missing("event", id)))
        .transpose()?;
    let fork = Fork {
        up_to,
        model_id: body.model_id,
        title: body.title.map(|title| title.trim().to_owned()),
    };
    let (session, setup) = service.fork(&caller.project, &source, fork).await?;
    Ok((StatusCode::CREATED, Json(SessionOut::new(session, setup))))
}
