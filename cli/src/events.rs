//! Reading a session's events, through any number of broken connections.

mod render;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, TryStreamExt};
use myelin_domain::event::{Event, Kind};
use reqwest::{Method, Response};
use sse_stream::SseByteStream;
use tokio::time::Instant;

pub use render::Renderer;

use crate::{
    api::Api,
    exit::{Code, code_of, fail},
    output::Printer,
};

/// The server sends a comment far more often than this.
const SILENCE: Duration = Duration::from_secs(45);
const PATIENCE: Duration = Duration::from_secs(60);
/// A longer `retry:` is the server's way of saying that nothing more is coming.
const LONG_RETRY_MS: u64 = 10_000;

/// Events and their cursors, until the server has no more: from a cursor, the start of a turn, or the latest turn.
/// `opened` is a stream that a post has given, and is read first.
pub fn stream<'a>(
    api: &'a Api,
    session: &'a str,
    turn: Option<&'a str>,
    mut cursor: Option<String>,
    mut opened: Option<Response>,
) -> impl Stream<Item = Result<(String, Event)>> + 'a {
    async_stream::try_stream! {
        let mut heard_at = Instant::now();
        'connections: loop {
            let request = api.request(Method::GET, &["sessions", session, "events", "stream"]).query(&[("turn_id", turn), ("after", cursor.as_deref())]);
            let connected = match opened.take() {
                Some(response) => Ok(response),
                None => Api::send(request).await,
            };
            match connected {
                Err(error) if code_of(&error) != Code::Unreachable || heard_at.elapsed() > PATIENCE => Err(error)?,
                Err(_) => {}
                Ok(response) => {
                    let chunks = futures::stream::unfold(response, async |mut response| {
                        let chunk = tokio::time::timeout(SILENCE, response.chunk()).await.ok()?.transpose()?;
                        Some((chunk, response))
                    });
                    let mut frames = std::pin::pin!(SseByteStream::new(chunks));
                    while let Some(Ok(frame)) = frames.next().await {
                        if let Some((id, data)) = frame.id.zip(frame.data) {
                            cursor = Some(id.clone());
                            // A newer server may have types of event that this version does not know.
                            if let Ok(event) = serde_json::from_str(&data) {
                                yield (id, event);
                            }
                        }
                        if frame.retry.is_some_and(|retry| retry > LONG_RETRY_MS) {
                            break 'connections;
                        }
                    }
                    heard_at = Instant::now();
                }
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

/// The error, if any, that a turn's last event makes of the command.
pub fn outcome(event: &Event) -> Result<()> {
    match &event.kind {
        Kind::Cancelled { .. } => Err(fail(Code::Cancelled, "the turn was cancelled")),
        Kind::Failed { error, .. } => Err(fail(
            Code::TurnFailed,
            format!(
                "the turn failed: {} ({})",
                error.message,
                myelin_domain::to_json(&error.kind).trim_matches('"')
            ),
        )),
        _ => Ok(()),
    }
}

pub async fn show(api: &Api, session: &str, follow: bool, out: Printer) -> Result<()> {
    let (listed, _) = api.list(&["sessions", session, "events"], &[], 0).await?;
    let listed: Vec<Event> = listed
        .into_iter()
        .filter_map(|event| serde_json::from_value(event).ok())
        .collect();
    // The latest turn comes from the stream, so that nothing falls between the two.
    let live = listed
        .last()
        .filter(|last| follow && !last.kind.is_terminal())
        .map(|last| last.turn_id);
    let mut renderer = Renderer::new(out, true);
    listed
        .iter()
        .filter(|event| Some(event.turn_id) != live)
        .try_for_each(|event| renderer.show(event))?;
    let Some(turn) = live.map(|turn| turn.to_string()) else {
        return Ok(());
    };
    let mut events = std::pin::pin!(stream(api, session, Some(&turn), None, None));
    while let Some((_, event)) = events.try_next().await.context("the stream was lost")? {
        renderer.show(&event)?;
    }
    Ok(())
}
