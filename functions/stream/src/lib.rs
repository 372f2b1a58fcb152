//! A session's events as they are written, resumable from any frame.

use axum::{http::HeaderMap, response::Response};
use futures::Stream;
use myelin_domain::{event::Event, id::TurnId, log::Cursor};
use myelin_http::{App, Caller, Deadline, Params, Path, Result, Routes, op, sse};
use myelin_service::{Closed, Error, Follow, Follower};
use tokio::time::Instant;

/// There is nothing more until the client sends or answers. This keeps `EventSource` from holding a Lambda meanwhile.
const STAY_AWAY: &str = "retry: 86400000\n\n";
const COME_BACK: &str = "retry: 250\n\n";

pub fn routes() -> Routes {
    Routes::new().routes(utoipa_axum::routes!(stream_events))
}

/// Stream a session's events
///
/// Without a cursor the stream starts at the latest turn's message. It closes after a terminal event with no `next_turn_id`, when no
/// turn is queued or executing, and before the function's deadline; resume it with the last frame's `id`.
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/events/stream", tag = "events",
    params(
        ("session_id" = String, Path),
        ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Continue after this frame. Wins over `after`"),
        ("after" = Option<String>, Query, description = "Continue after this frame"),
        ("turn_id" = Option<String>, Query, description = "Start at this turn's message"),
        ("token" = Option<String>, Query, description = "A `read` token, in place of the Authorization header"),
    ),
    responses((status = 200, content_type = "text/event-stream", description = "Frames whose `data` is an `Event`")),
)]
async fn stream_events(
    service: App,
    caller: Caller<op::Stream>,
    Path(id): Path<String>,
    params: Params,
    headers: HeaderMap,
    Deadline(deadline): Deadline,
) -> Result<Response> {
    let in_header = headers
        .get("last-event-id")
        .map(|value| ("Last-Event-ID", value.to_str().unwrap_or("?")));
    let given = [in_header, params.get("after").map(|text| ("after", text))]
        .into_iter()
        .flatten()
        .find(|(_, text)| !text.is_empty());
    let parse = |(name, text): (&str, &str)| {
        text.parse()
            .map_err(|()| Error::invalid(name, "must be the `id:` of a frame of this stream"))
    };
    let after: Option<Cursor> = given.map(parse).transpose()?;
    let turn: Option<TurnId> = params.parse("turn_id", "a turn's id")?;

    let key = caller.session(&id)?;
    let (state, permit) = tokio::join!(service.state(key), service.acquire_stream_permit(&caller));
    let seq = match (state?, after, turn) {
        (_, Some(cursor), _) => cursor.seq,
        (state, None, Some(turn)) => service.turn_start(key, &state, turn).await?,
        (state, None, None) => state.latest_turn,
    };
    let follow = Follow {
        key,
        seq,
        after,
        from_message: None,
        permit: Some(permit?),
        deadline,
        run: None,
        can_resume: true,
    };
    Ok(respond(service.follow(follow).await?))
}

pub fn respond(follower: Follower) -> Response {
    sse::respond(sse::EVENT_STREAM, frames(follower))
}

fn frames(mut follower: Follower) -> impl Stream<Item = String> {
    async_stream::stream! {
        yield sse::COMMENT.to_owned();
        let mut comment_at = Instant::now() + sse::KEEP_ALIVE;
        loop {
            let batch = follower.next(comment_at).await;
            let mut out = String::new();
            for update in batch.updates {
                let cursor = update.cursor;
                if let Some(event) = Event::of(update) {
                    out += &format!("id: {cursor}\n");
                    sse::push_frame(&mut out, event.kind.name(), &event);
                }
            }
            if let Some(closed) = batch.closed {
                yield out + last_line(closed);
                return;
            }
            if Instant::now() >= comment_at {
                comment_at = Instant::now() + sse::KEEP_ALIVE;
                out.push_str(sse::COMMENT);
            }
            if !out.is_empty() {
                yield out;
            }
        }
    }
}

fn last_line(closed: Closed) -> &'static str {
    match closed {
        Closed::TurnEnded | Closed::Idle | Closed::SessionDeleted => STAY_AWAY,
        Closed::OutOfTime => COME_BACK,
        Closed::Failed(error) => {
            tracing::warn!(%error, "a stream was closed early, for its client to resume");
            COME_BACK
        }
    }
}
