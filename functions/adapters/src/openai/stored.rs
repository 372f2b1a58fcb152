//! Reading responses and items back from the log.

use std::collections::HashMap;

use futures::{FutureExt, TryStreamExt};
use myelin_domain::{
    id::{EventId, SessionId, SessionKey},
    narration::{Beat, BeatKind, KnownCall, Narrator},
    overlay::Overlay,
    projection::{Update, UpdateKind},
    session::State,
    turn::Needs,
};
use myelin_service::{Error, Order, Result, Standing};
use serde_json::Value;

use super::{
    events::Events,
    ids::Place,
    items::{Item, Kind},
    options::Origin,
    output::Output,
};
use crate::{request::Client, tools::is_ours};

/// A response, as far as it has come.
pub struct Stored {
    pub place: Place,
    pub standing: Standing,
    pub origin: Origin,
    /// What came before it in its step, if it begins with an answer.
    earlier: Vec<Update>,
    updates: Vec<Update>,
}

impl Stored {
    pub async fn named(client: &Client, id: &str) -> Result<Self> {
        let found = match Place::of_response(id) {
            Some(place) => Self::at(client, place).await?,
            None => None,
        };
        found.ok_or_else(|| Error::missing("response", id))
    }

    /// One that is not to be stored is never found, though its session may not have gone yet.
    pub async fn at(client: &Client, place: Place) -> Result<Option<Self>> {
        let found = Self::even_unstored(client, place).await?;
        Ok(found.filter(|found| found.standing.state.expires_at.is_none()))
    }

    pub async fn even_unstored(client: &Client, place: Place) -> Result<Option<Self>> {
        let service = &client.service;
        let standing = match async {
            service
                .standing(client, client.session(place.session)?)
                .await
        }
        .boxed()
        .await
        {
            Err(Error::SessionNotFound) => return Ok(None),
            standing => standing?,
        };
        let Standing { key, state, .. } = &standing;
        let updates = service.stretch_from(*key, state, place.seq).await?;
        let first = updates
            .first()
            .filter(|first| first.cursor.seq == place.seq);
        let (origin, earlier) = match first.map(|first| &first.kind) {
            Some(UpdateKind::Message(prompt)) => (&prompt.origin, Vec::new()),
            Some(UpdateKind::Answered(answer)) => (
                &answer.origin,
                service.step_until(*key, state, place.seq - 1).await?.0,
            ),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            place,
            origin: Origin::of(origin.as_deref()),
            standing,
            earlier,
            updates,
        }))
    }

    /// Its wait or its end, once it has one.
    pub fn last(&self) -> Option<&Update> {
        self.updates
            .last()
            .filter(|last| matches!(last.kind, UpdateKind::Wait(_) | UpdateKind::End { .. }))
    }

    pub fn is_latest(&self) -> bool {
        self.last()
            .is_none_or(|last| last.cursor.seq == self.standing.state.tail)
    }

    /// One that is ready for the response's first update.
    pub fn narrator(&self) -> Narrator {
        let mut narrator = Narrator::default();
        narrator.tell(self.earlier.iter().cloned());
        narrator
    }

    /// The calls that it asks the client for.
    pub fn asks(&self) -> Vec<KnownCall> {
        match self
            .narrator()
            .tell(self.updates.iter().cloned())
            .pop()
            .map(|beat| beat.kind)
        {
            Some(BeatKind::Waiting(calls)) => calls,
            _ => Vec::new(),
        }
    }

    /// Whether answering it runs a call of ours.
    pub fn holds_back(&self) -> bool {
        let mut narrator = self.narrator();
        narrator.tell(self.updates.iter().cloned());
        narrator.holds_back()
    }

    /// One that has been told nothing yet. A token is not shown the settings.
    pub async fn output(&self, client: &Client, events: Events) -> Result<Output> {
        let mut origin = self.origin.clone();
        let overlay = match origin.overlay {
            Some(id) if client.token.is_none() => {
                client.service.overlay(self.standing.key, id).await?
            }
            _ => Overlay::default(),
        };
        origin.metadata.retain(|_, _| client.token.is_none());
        let echo = origin.echo(self.place, &overlay, &self.standing.state);
        Ok(Output::new(self.place, origin, echo, events))
    }

    pub async fn object(self, client: &Client) -> Result<Value> {
        let mut output = self.output(client, Events::from(None)).await?;
        self.narrator()
            .tell(self.updates)
            .into_iter()
            .for_each(|beat| output.tell(beat));
        Ok(output.object())
    }
}

/// The items of the turn that has this entry.
pub async fn items_around(
    client: &Client,
    key: SessionKey,
    state: &State,
    seq: u64,
) -> Result<Vec<Item>> {
    let Some(turn) = client.service.turn_at(key, seq).await? else {
        return Ok(Vec::new());
    };
    let mut turns = client
        .service
        .turns(key, state, Some(turn.first_seq()), Order::OldestFirst);
    Ok(items_of(
        key.session,
        turns.try_next().await?.unwrap_or_default(),
    ))
}

/// A turn's inputs and outputs, with the ids that its responses gave them.
pub fn items_of(session: SessionId, turn: Vec<Update>) -> Vec<Item> {
    let begin = |seq, origin: Option<&Value>| {
        Output::new(
            Place { session, seq },
            Origin::of(origin),
            Value::Null,
            Events::from(None),
        )
    };
    let mut items = Vec::new();
    let mut output = begin(0, None);
    // Where each call was put to the client, and the approvals that the next response begins with.
    let mut asked_at = HashMap::<EventId, Place>::new();
    let mut approvals = Vec::new();
    for beat in Narrator::default().tell(turn) {
        let Beat { id, seq, kind, .. } = &beat;
        let mut inputs = Vec::new();
        let place = output.place();
        match kind {
            BeatKind::Other(UpdateKind::Message(prompt)) => {
                output = begin(*seq, prompt.origin.as_deref());
                inputs.extend(Kind::of_user(prompt).map(|kind| ("msg", *id, kind)));
            }
            BeatKind::Other(UpdateKind::Steer(prompt)) => {
                inputs.extend(Kind::of_user(prompt).map(|kind| ("msg", *id, kind)))
            }
            BeatKind::Waiting(calls) => {
                asked_at.extend(calls.iter().map(|known| (known.event, place)))
            }
            BeatKind::Answered { call, answer, rest } => {
                let approval = |approve| Kind::McpApprovalResponse {
                    approval_request_id: place.item_id("mcpr", call.event),
                    approve,
                    reason: answer.reason.clone(),
                };
                approvals.extend(
                    answer
                        .approve
                        .map(|approve| ("mcpa", *id, approval(approve))),
                );
                if rest.is_empty() {
                    items.extend(
                        std::mem::replace(&mut output, begin(*seq, answer.origin.as_deref()))
                            .items(),
                    );
                    inputs.append(&mut approvals);
                }
            }
            // An imported history has calls of the client's that were never asked for.
            BeatKind::Running(known) if !is_ours(&known.call.name) => {
                inputs.push((
                    "fc",
                    known.event,
                    Kind::function_call(place.item_id("call", known.event), &known.call),
                ));
            }
            BeatKind::Finished(known, result)
                if known.asked == Some(Needs::Result)
                    || (known.has_run && !is_ours(&known.call.name)) =>
            {
                let call_id = asked_at
                    .get(&known.event)
                    .unwrap_or(&place)
                    .item_id("call", known.event);
                inputs.push((
                    "fco",
                    *id,
                    Kind::FunctionCallOutput {
                        call_id,
                        output: result.text(),
                    },
                ));
            }
            _ => {}
        }
        if inputs.is_empty() {
            output.tell(beat);
        }
        for (prefix, event, kind) in inputs {
            output.insert(
                event,
                Item::completed(output.place().item_id(prefix, event), kind),
            );
        }
    }
    items.extend(output.items());
    items
}
