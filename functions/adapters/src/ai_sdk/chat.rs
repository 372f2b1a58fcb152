//! Finding a chat, and all that is done to one but sending.

use std::time::Duration;

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::TryStreamExt;
use myelin_domain::{
    id::{SessionId, SessionKey},
    limits::PAGE_BYTES,
    narration::Narrator,
    session::{State, Status},
    to_json,
};
use myelin_http::{App, Deadline, Params, Path, Result, op};
use myelin_service::{Error, Service};
use serde_json::{Value, json};

use super::{chunker::Chunker, links::Links, messages};
use crate::{relay::Opening, request::Client};

/// A turn may end after a page has loaded its messages and before it resumes. The client takes a replay
/// in place of the message that it has.
const REPLAYED_AFTER_END: Duration = Duration::from_secs(30);

/// Gives what `read` finds in the chat's session, or `None` if its client has yet to begin it.
pub async fn find<T, F>(
    client: &Client,
    id: &str,
    read: impl Fn(SessionKey) -> F,
) -> myelin_service::Result<Option<T>>
where
    F: Future<Output = myelin_service::Result<T>>,
{
    if let Ok(session) = id.parse::<SessionId>() {
        return read(client.session(session)?).await.map(Some);
    }
    match client.service.by_external_id(client, id, read).await {
        Err(Error::SessionNotFound) if client.token.is_none() => Ok(None),
        found => found.map(Some),
    }
}

async fn state_of(
    client: &Client,
    id: &str,
) -> myelin_service::Result<Option<(SessionKey, State)>> {
    find(client, id, |key| async move {
        Ok((key, client.service.state(key).await?))
    })
    .await
}

pub async fn resume(
    client: Client,
    links: Links,
    Path(id): Path<String>,
    Deadline(deadline): Deadline,
) -> Result<Response> {
    client.may::<op::Stream>().await?;
    let service = &client.service;
    let has_news = |(_, state): &(SessionKey, State)| match state.status {
        Status::Running => true,
        Status::Complete | Status::Cancelled => {
            service.now().since(state.updated_at) < REPLAYED_AFTER_END
        }
        Status::Idle | Status::Failed => false,
    };
    let Some((key, state)) = state_of(&client, &id).await?.filter(has_news) else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let turn = service
        .turn_at(key, state.latest_turn)
        .await?
        .ok_or(Error::SessionNotFound)?;
    let opening = Opening {
        permit: service.acquire_stream_permit(&client).await?,
        deadline,
    };
    let follower = opening
        .follow(&client, key, state.latest_turn, None)
        .await?;
    Ok(Chunker::replaying(links, &state)
        .respond(key, turn, follower, Narrator::default())
        .await?)
}

/// The newest messages that fit a page, oldest first.
pub async fn load(
    client: Client,
    links: Links,
    Path(id): Path<String>,
    params: Params,
) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let last = params.parse("cursor", "the next_cursor of an earlier page")?;
    let mut pages = Vec::new();
    let mut next_cursor = None;
    if let Some((key, state)) = state_of(&client, &id).await? {
        let mut turns = client
            .service
            .standing_turns(key, &state, last.unwrap_or(u64::MAX));
        let mut bytes = 0;
        let mut earlier = None;
        while let Some(turn) = turns.try_next().await? {
            let before = Service::standing_before(&turn);
            let messages = messages::of_turn(turn, &links, &state);
            bytes += to_json(&messages).len();
            if bytes > PAGE_BYTES && earlier.is_some() {
                next_cursor = earlier;
                break;
            }
            earlier = Some(before.to_string());
            pages.push(messages);
        }
    }
    let messages: Vec<_> = pages.into_iter().rev().flatten().collect();
    Ok(Json(
        json!({"messages": messages, "next_cursor": next_cursor}),
    ))
}

pub async fn stop(client: Client, Path(id): Path<String>) -> Result<StatusCode> {
    client.may::<op::Cancel>().await?;
    if let Some((key, state)) = state_of(&client, &id).await? {
        client.service.cancel(&client, key, state).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn delete(client: Client, Path(id): Path<String>) -> Result<StatusCode> {
    client.may::<op::DeleteSession>().await?;
    let (key, state) = state_of(&client, &id)
        .await?
        .ok_or(Error::SessionNotFound)?;
    client.service.stop(&client, key, state).await?;
    client.service.delete_session(key).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn download(service: App, Path(link): Path<String>) -> Result<Response> {
    let (holder, file) = service.open_link(&link).await?;
    myelin_resources::content_of(&service, &holder, &file).await
}
