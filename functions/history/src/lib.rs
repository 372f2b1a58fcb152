//! A session's whole events. One can be larger than a reply that Lambda buffers, so this function streams.

use futures::TryStreamExt;
use myelin_domain::event::Event;
use myelin_http::{App, Caller, Page, PageParams, Paging, Params, Path, Result, Routes, op};
use myelin_service::{Error, EventQuery, Order};

pub fn routes() -> Routes {
    Routes::new().routes(utoipa_axum::routes!(list_events))
}

/// List a session's events
///
/// Whole events only: deltas are on the stream.
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/events", tag = "events",
    params(
        ("session_id" = String, Path),
        PageParams,
        ("order" = Option<String>, Query, pattern = "^(asc|desc)$", description = "`asc`, the default, is oldest first"),
        ("turn_id" = Option<String>, Query, description = "Only this turn's"),
    ),
    responses((status = 200, body = Page<Event>, description = "A page of events")),
)]
async fn list_events(
    service: App,
    caller: Caller<op::ReadSession>,
    Path(id): Path<String>,
    params: Params,
    mut page: Paging,
) -> Result<Paging> {
    let order = match params.get("order") {
        None | Some("asc") => Order::OldestFirst,
        Some("desc") => Order::NewestFirst,
        Some(_) => return Err(Error::invalid("order", "must be asc or desc").into()),
    };
    let query = EventQuery {
        turn: params.parse("turn_id", "a turn's id")?,
        after: page.after()?,
        order,
        expected: page.limit,
    };
    let mut events = service.events(caller.session(&id)?, query).await?;
    while let Some((cursor, event)) = events.try_next().await? {
        if !page.push(cursor, &event) {
            break;
        }
    }
    Ok(page)
}
