//! The messages that were sent during a turn, and have not been taken up.

use axum::http::StatusCode;
use myelin_domain::event::PendingMessage;
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, op};
use myelin_service::Error;

/// List a session's pending messages
///
/// In the order that they will be taken up. One page of the default size holds them all.
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/pending_messages", tag = "sessions",
    params(("session_id" = String, Path), PageParams),
    responses((status = 200, body = Page<PendingMessage>, description = "A page of pending messages")),
)]
pub(crate) async fn list_pending_messages(
    service: App,
    caller: Caller<op::ReadSession>,
    Path(id): Path<String>,
    mut page: Paging,
) -> Result<Paging> {
    let listed = page.after()?.unwrap_or(0);
    let messages = service.pending_messages(caller.session(&id)?).await?;
    for (position, message) in (1_usize..).zip(messages).skip(listed) {
        if !page.push(position, &PendingMessage::from(message)) {
            break;
        }
    }
    Ok(page)
}

/// Take a pending message back
///
/// After a 204 it never runs. A 404 means that it has been taken up, or was given back already.
#[utoipa::path(
    delete, path = "/v1/sessions/{session_id}/pending_messages/{message_id}", tag = "sessions",
    params(("session_id" = String, Path), ("message_id" = String, Path)),
    responses((status = 204, description = "Taken back")),
)]
pub(crate) async fn take_back_message(
    service: App,
    caller: Caller<op::TakeBack>,
    Path((session, message)): Path<(String, String)>,
) -> Result<StatusCode> {
    let key = caller.session(&session)?;
    let id = message
        .parse()
        .map_err(|_| Error::missing("pending_message", message))?;
    service.take_back(&caller, key, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
