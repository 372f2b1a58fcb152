//! Making a session: new, or as a fork.

use axum::{Json, extract::Request, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    limits::{EXTERNAL_ID_CHARS, METADATA_PAIRS, TITLE_CHARS},
    rules,
    session::{Labels, Metadata},
    settings::{Settings, SomeSettings},
    user::User,
};
use myelin_http::{
    App, Caller, IdempotencyKey, Path, Result, Valid, op, read_object, take_fields, validated,
};
use myelin_service::{Error, Fork, NewSession};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::view::SessionOut;

/// It needs `model_id` or `agent_id`. Settings that are given beside an agent override its own.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct SessionIn {
    #[serde(flatten)]
    #[schema(inline)]
    settings: SomeSettings,
    #[serde(flatten)]
    #[schema(inline)]
    labels: LabelsIn,
}

#[derive(Deserialize, Validate, ToSchema)]
struct LabelsIn {
    /// Up to 16 pairs; keys of 1 to 64 characters, values of up to 512.
    #[serde(default)]
    #[garde(custom(within_limits))]
    #[schema(value_type = HashMap<String, String>)]
    metadata: Metadata,
    /// Your own id for the end user whose session it is.
    #[garde(skip)]
    user: Option<User>,
    /// Your own id for the session, which no other in the project has.
    #[garde(length(chars, min = 1, max = EXTERNAL_ID_CHARS))]
    #[schema(min_length = 1, max_length = 256)]
    external_id: Option<String>,
    #[garde(length(max = 256))]
    agent_id: Option<String>,
    /// Without it, each turn takes the agent's newest version.
    #[garde(skip)]
    agent_version: Option<u32>,
}

fn within_limits(metadata: &Metadata, _: &()) -> garde::Result {
    rules::metadata(
        metadata.iter().map(|(key, value)| (key, Some(value))),
        METADATA_PAIRS,
    )
}

/// What an `Idempotency-Key` compares. Its hash is stored, so the order of fields is fixed, and
/// those that 0.1.0 lacked count only when they are set.
fn canonical(settings: &Settings, labels: &LabelsIn) -> Value {
    let mut request = json!(settings);
    request["user"] = json!(labels.user);
    request["external_id"] = json!(labels.external_id);
    if let Value::Object(fields) = &mut request {
        fields.retain(|name, value| match name.as_str() {
            "instruction" => true,
            "skills" => !settings.skills.is_empty(),
            "memory" => settings.memory,
            _ => !value.is_null(),
        });
        let tools = fields.get_mut("tools").and_then(Value::as_array_mut);
        for tool in tools.into_iter().flatten().filter_map(Value::as_object_mut) {
            tool.retain(|name, value| name != "sub_agents" || *value == true);
        }
        fields.shift_insert(4, "metadata".to_owned(), json!(labels.metadata));
    }
    request
}

/// Create a session
///
/// Its settings cannot be changed afterwards, except through its agent.
#[utoipa::path(
    post, path = "/v1/sessions", tag = "sessions", request_body = SessionIn,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a retry safe for 24 hours")),
    responses((status = 201, body = SessionOut, description = "The new session")),
)]
pub(crate) async fn create_session(
    service: App,
    caller: Caller<op::CreateSession>,
    key: IdempotencyKey,
    request: Request,
) -> Result<(StatusCode, Json<SessionOut>)> {
    let mut fields = read_object(request).await?;
    let labels: LabelsIn = take_fields(
        &mut fields,
        &[
            "metadata",
            "user",
            "external_id",
            "agent_id",
            "agent_version",
        ],
    )?;
    let stored = Labels {
        metadata: labels.metadata.clone(),
        external_id: labels.external_id.clone(),
        ..Labels::default()
    };
    let (settings, agent, idempotency) = match (&labels.agent_id, labels.agent_version) {
        (Some(id), pin) => {
            fields.sort_keys();
            let compared = json!([
                id,
                pin,
                fields,
                labels.user,
                labels.metadata,
                labels.external_id
            ]);
            let idempotency = key.of(&caller, "create", &compared);
            let earlier = service.created_before(&caller, idempotency.as_ref(), &stored);
            if let Some((session, settings)) = earlier.await? {
                return Ok((
                    StatusCode::CREATED,
                    Json(SessionOut::new(session, settings)),
                ));
            }
            let (agent, merged) = service.choose_agent(&caller, id, pin, fields).await?;
            (validated(merged)?, Some(agent), idempotency)
        }
        (None, Some(_)) => return Err(Error::invalid("agent_version", "needs an agent_id").into()),
        (None, None) => {
            let settings = validated(fields)?;
            let compared = canonical(&settings, &labels);
            (settings, None, key.of(&caller, "create", &compared))
        }
    };
    let new = NewSession {
        agent,
        user: labels.user,
        labels: stored,
        ..NewSession::of(settings)
    };
    let session = service.create_session(&caller, &new, idempotency).await?;
    Ok((
        StatusCode::CREATED,
        Json(SessionOut::new(session, new.settings)),
    ))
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
        ..Fork::default()
    };
    let (session, settings) = service.fork(&caller, &source, fork).await?;
    Ok((
        StatusCode::CREATED,
        Json(SessionOut::new(session, settings)),
    ))
}
