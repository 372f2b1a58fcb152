//! Listing, reading, updating and deleting sessions.

use std::collections::BTreeMap;

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    limits::{METADATA_PAIRS, METADATA_PATCH_KEYS, TITLE_CHARS},
    rules,
    session::{Status, merge_metadata},
    user::User,
};
use myelin_http::{App, Caller, Page, PageParams, Paging, Params, Path, Result, Valid, op};
use myelin_service::{Error, SessionFilter, Words};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::view::SessionOut;

fn filter_of(params: Params) -> Result<SessionFilter> {
    let pair = |(name, value): &(String, String)| {
        Some((name.strip_prefix("metadata.")?.to_owned(), value.clone()))
    };
    let metadata: Vec<_> = params.0.iter().filter_map(pair).collect();
    rules::metadata(
        metadata.iter().map(|(key, value)| (key, Some(value))),
        METADATA_PAIRS,
    )
    .map_err(|problem| Error::invalid("metadata", problem.to_string()))?;
    let status = params
        .get("status")
        .map(|name| serde_json::from_value(name.to_uppercase().into()));
    let status = status.transpose().map_err(|_| {
        Error::invalid(
            "status",
            "must be IDLE, RUNNING, COMPLETE, CANCELLED or FAILED",
        )
    })?;
    let is_by_last_write = match params.get("order") {
        None | Some("created") => false,
        Some("updated") => true,
        Some(_) => return Err(Error::invalid("order", "must be created or updated").into()),
    };
    let title = params.get("title").unwrap_or_default();
    if title.chars().count() > TITLE_CHARS {
        return Err(
            Error::invalid("title", format!("has more than {TITLE_CHARS} characters")).into(),
        );
    }
    Ok(SessionFilter {
        title: Words::of(title),
        metadata,
        user: params.user()?,
        external_id: params.get("external_id").map(str::to_owned),
        agent: params.parse("agent_id", "an agent's id")?,
        status,
        is_waiting: params.parse("waiting", "true or false")?,
        is_by_last_write,
    })
}

/// List sessions
///
/// Newest first. Add `metadata.KEY=VALUE` to the query, once or more, for the sessions that have those pairs.
/// A filtered page can be short, or empty, and still have a cursor.
#[utoipa::path(
    get, path = "/v1/sessions", tag = "sessions",
    params(
        PageParams,
        ("metadata" = Option<HashMap<String, String>>, Query, style = Form, explode,
            description = "Pairs that it must have. Each name is `metadata.` and then the key, as in `{\"metadata.ticket\": \"T-1\"}`"),
        ("title" = Option<String>, Query, max_length = 1000, description = "Words that must all be in its title, in any letter case"),
        ("user" = Option<String>, Query),
        ("external_id" = Option<String>, Query),
        ("agent_id" = Option<String>, Query),
        ("status" = Option<Status>, Query),
        ("waiting" = Option<bool>, Query, description = "Whether its turn waits for a client"),
        ("order" = Option<String>, Query, pattern = "^(created|updated)$", description = "`created`, or `updated` for the latest activity first"),
    ),
    responses((status = 200, body = Page<SessionOut>, description = "A page of sessions")),
)]
pub(crate) async fn list_sessions(
    service: App,
    caller: Caller<op::ListSessions>,
    mut page: Paging,
    params: Params,
) -> Result<Paging> {
    let filter = filter_of(params)?;
    let (sessions, next) = service
        .list_sessions(caller.project.id, &filter, page.after()?, page.limit)
        .await?;
    for (position, session) in sessions {
        if !page.push(
            position,
            &SessionOut::load(&service, &caller, session).await?,
        ) {
            break;
        }
    }
    page.continues_after(next);
    Ok(page)
}

/// Get a session
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}", tag = "sessions", params(("session_id" = String, Path)),
    responses((status = 200, body = SessionOut, description = "The session")),
)]
pub(crate) async fn get_session(
    service: App,
    caller: Caller<op::ReadSession>,
    Path(id): Path<String>,
) -> Result<Json<SessionOut>> {
    let session = service.session(caller.session(&id)?).await?;
    Ok(Json(SessionOut::load(&service, &caller, session).await?))
}

type MetadataPatch = BTreeMap<String, Option<String>>;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SessionPatch {
    /// Merged into the session's; a null value removes its key. Required unless another field is given.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(custom(|pairs: &MetadataPatch, _| rules::metadata(pairs.iter().map(|(key, value)| (key, value.as_ref())), METADATA_PATCH_KEYS))))]
    #[schema(value_type = HashMap<String, Option<String>>, required = false)]
    metadata: Option<MetadataPatch>,
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(custom(rules::text(TITLE_CHARS))))]
    #[schema(nullable = false, min_length = 1, max_length = 1000)]
    title: Option<String>,
    /// Only for a session that has none, and no open turn.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(skip)]
    #[schema(nullable = false)]
    user: Option<User>,
}

/// Update a session's metadata or title, or give it a user
#[utoipa::path(
    patch, path = "/v1/sessions/{session_id}", tag = "sessions", request_body = SessionPatch,
    params(("session_id" = String, Path)),
    responses((status = 200, body = SessionOut, description = "The updated session")),
)]
pub(crate) async fn update_session(
    service: App,
    caller: Caller<op::UpdateSession>,
    Path(id): Path<String>,
    Valid(patch): Valid<SessionPatch>,
) -> Result<Json<SessionOut>> {
    let adopted = match &patch.user {
        Some(user) => Some(
            service
                .adopt_session(&caller, caller.session(&id)?, user)
                .await?,
        ),
        None => None,
    };
    if patch.metadata.is_none() && patch.title.is_none() {
        let session = adopted.ok_or_else(|| Error::invalid("metadata", "is required"))?;
        return Ok(Json(SessionOut::load(&service, &caller, session).await?));
    }
    let relabelled = service.relabel(caller.session(&id)?, |labels| {
        if let Some(metadata) = &patch.metadata {
            labels.metadata =
                merge_metadata(&labels.metadata, metadata).ok_or(Error::MetadataTooLarge)?;
        }
        if let Some(title) = &patch.title {
            labels.title = Some(title.trim().to_owned());
        }
        Ok(())
    });
    Ok(Json(
        SessionOut::load(&service, &caller, relabelled.await?).await?,
    ))
}

/// Delete a session
///
/// Its events and workspace are removed for good. The files that it delivered stay.
#[utoipa::path(
    delete, path = "/v1/sessions/{session_id}", tag = "sessions", params(("session_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_session(
    service: App,
    caller: Caller<op::DeleteSession>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service.delete_session(caller.session(&id)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
