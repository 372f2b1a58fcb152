//! Listing a session's events.

use std::{fmt, str::FromStr};

use axum::Json;
use futures::TryStreamExt;
use myelin_domain::{id::SessionKey, narration::Narrator, projection::Update};
use myelin_http::{Params, Path, Result, op};
use myelin_service::{Order, Service};
use serde_json::Value;

use super::{
    events::{Event, Recorder},
    page,
};
use crate::{listing::order, request::Client};

const PAGE: usize = 1_000;
const USUAL_PAGE: usize = 100;

/// An event's turn, by its first entry, and its place among that turn's events.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Position(u64, usize);

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> std::result::Result<Self, ()> {
        let (turn, index) = text.split_once('-').ok_or(())?;
        Ok(Self(
            turn.parse().map_err(drop)?,
            index.parse().map_err(drop)?,
        ))
    }
}

/// The messages that are queued count as the last of the open turn's.
async fn events_of(
    service: &Service,
    key: SessionKey,
    turn: Vec<Update>,
    has_queue: bool,
) -> Result<Vec<Event>> {
    let beats = Narrator::default().tell(turn);
    let mut recorder = Recorder::new(service, key);
    for (position, beat) in beats.iter().enumerate() {
        recorder.record(beat, &beats[position..]).await?;
    }
    let mut events = recorder.finish();
    if has_queue {
        let queued = service.pending_messages(key).await?;
        events.extend(
            queued
                .iter()
                .map(|pending| Event::message(pending.id, None, &pending.prompt)),
        );
    }
    Ok(events)
}

pub async fn list(client: Client, Path(id): Path<String>, params: Params) -> Result<Json<Value>> {
    client.may::<op::ReadSession>().await?;
    let (service, key) = (&client.service, client.session_named(&id)?);
    let (mut listing, after) = page::begin::<Position>(&params, PAGE, &["order", "types"])?;
    if params.get("limit").is_none() {
        listing.limit = USUAL_PAGE;
    }
    let order = order(&params, Order::OldestFirst)?;
    let types = page::values(&params, "types");
    let is_wanted = |(position, event): &(Position, Event)| {
        let is_new = after.is_none_or(|after| {
            if order == Order::OldestFirst {
                *position > after
            } else {
                *position < after
            }
        });
        is_new && (types.is_empty() || types.contains(&event.kind.name()))
    };
    let state = service.state(key).await?;
    let mut turns = service.turns(key, &state, after.map(|after| after.0.max(1)), order);
    while !listing.has_more
        && let Some(turn) = turns.try_next().await?
    {
        let start = turn.first().map_or(0, |first| first.turn.first_seq());
        let has_queue = start == state.latest_turn && !state.pending.is_empty();
        let events = events_of(service, key, turn, has_queue).await?;
        let mut placed: Vec<_> = (0..)
            .map(|index| Position(start, index))
            .zip(events)
            .filter(is_wanted)
            .collect();
        if order == Order::NewestFirst {
            placed.reverse();
        }
        placed
            .iter()
            .all(|(position, event)| listing.push(position, event));
    }
    Ok(page::end(listing))
}
