//! The stream of a session's events, from now on and across its turns.

use std::sync::Arc;

use axum::response::Response;
use myelin_domain::{
    id::{EventId, SessionKey},
    log::Channel,
    narration::{Beat, BeatKind, Narrator, Part},
};
use myelin_http::{Deadline, Live, Params, Path, Result, op, sse};
use myelin_service::{Closed, Service};
use serde::Serialize;
use serde_json::json;

use super::{
    events::{Event, Kind, Recorder},
    page,
};
use crate::{
    errors::anthropic_body,
    relay::{self, Opening, Wire},
    request::Client,
};

const IDLE: &str =
    "The stream was closed because the session was idle. Open another before the next send.";

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Frame<'a> {
    EventDelta { event_id: EventId, delta: &'a Self },
    ContentDelta { index: usize, content: &'a Self },
    Text { text: &'a str },
}

struct Frames {
    service: Arc<Service>,
    key: SessionKey,
    /// The types whose events are announced as they begin.
    previewed: Vec<String>,
}

impl Frames {
    fn preview(&self, kind: &BeatKind, out: &mut String) {
        let (BeatKind::PartStart(part) | BeatKind::PartText(part, _)) = kind else {
            return;
        };
        let Part { id, block, channel } = *part;
        let name = match channel {
            Channel::Message => "agent.message",
            Channel::Thinking => "agent.thinking",
        };
        match kind {
            _ if self.previewed.iter().all(|previewed| previewed != name) => {}
            BeatKind::PartStart(_) if id == block => {
                sse::push_frame(
                    out,
                    "event_start",
                    &json!({"type": "event_start", "event": {"type": name, "id": block}}),
                );
            }
            BeatKind::PartText(_, text) if channel == Channel::Message => {
                let delta = &Frame::ContentDelta {
                    index: 0,
                    content: &Frame::Text { text },
                };
                sse::push_frame(
                    out,
                    "event_delta",
                    &Frame::EventDelta {
                        event_id: block,
                        delta,
                    },
                );
            }
            _ => {}
        }
    }
}

fn write(events: impl IntoIterator<Item = Event>, out: &mut String) {
    for event in events {
        sse::push_frame(out, event.kind.name(), &event);
    }
}

impl Wire for Frames {
    async fn add(&mut self, beats: Vec<Beat>, out: &mut String) -> bool {
        let service = self.service.clone();
        let mut recorder = Recorder::new(&service, self.key);
        for (position, beat) in beats.iter().enumerate() {
            self.preview(&beat.kind, out);
            if let Err(error) = recorder.record(beat, &beats[position..]).await {
                self.close(Closed::Failed(error), out);
                return true;
            }
            write(recorder.events.drain(..), out);
        }
        write(recorder.finish(), out);
        false
    }

    fn close(&mut self, closed: Closed, out: &mut String) {
        let (kind, message) = match closed {
            Closed::SessionDeleted => {
                let id = EventId(self.key.session.0).for_its("deleted");
                return write(
                    [Event {
                        id,
                        processed_at: Some(self.service.now()),
                        kind: Kind::Deleted {},
                    }],
                    out,
                );
            }
            Closed::Idle => ("timeout_error", IDLE.to_owned()),
            Closed::OutOfTime => ("timeout_error", relay::why_closed(closed)),
            Closed::TurnEnded | Closed::Failed(_) => ("api_error", relay::why_closed(closed)),
        };
        sse::push_frame(out, "error", &anthropic_body(kind, &message));
    }
}

pub async fn stream(
    client: Client,
    Path(id): Path<String>,
    params: Params,
    Live(here): Live,
    Deadline(deadline): Deadline,
) -> Result<Response> {
    client.may::<op::Stream>().await?;
    let (service, key) = (&client.service, client.session_named(&id)?);
    let (state, permit) =
        tokio::try_join!(service.state(key), service.acquire_stream_permit(&client))?;
    let mut narrator = Narrator::default();
    let mut last = state.tail;
    if state.turn.is_some() {
        let step;
        (step, last) = service.step_until(key, &state, u64::MAX).await?;
        narrator.tell(step);
    }
    let follower = Opening { permit, deadline }
        .follow(&client, key, last + 1, None)
        .await?;
    let previewed = page::values(&params, "event_deltas")
        .into_iter()
        .map(str::to_owned)
        .collect();
    let frames = Frames {
        service: service.clone(),
        key,
        previewed,
    };
    let chunks = relay::frames(
        follower.hosting(here).await?,
        narrator,
        frames,
        sse::COMMENT.to_owned(),
    );
    Ok(sse::respond(sse::EVENT_STREAM, chunks))
}
