//! Building a response, and its events, from the narration.

mod calls;
mod text;

use std::collections::BTreeMap;

use myelin_domain::{
    id::EventId,
    log::Channel,
    narration::{Beat, BeatKind},
    projection::UpdateKind,
    resource::OutputFile,
    time::Time,
    to_json,
    turn::{FailureKind, Outcome, StopReason, Usage, WarningCode},
};
use serde_json::{Value, json};

use super::{
    events::{Detail, Event, Events, Index},
    ids::Place,
    items::{Item, Kind, Status},
    options::Origin,
};

struct Slot {
    item: Item,
    /// Its block or its call.
    event: EventId,
    is_void: bool,
}

/// The part that is being written.
struct Writing {
    position: usize,
    channel: Channel,
    text: String,
    sent: usize,
}

pub struct Output {
    place: Place,
    echo: Value,
    created_at: Time,
    is_background: bool,
    /// With a format, a block of text waits here until it is known whether it was the answer.
    held: Option<Vec<(EventId, String)>>,
    approved: BTreeMap<String, String>,
    pub events: Events,
    slots: Vec<Slot>,
    writing: Option<Writing>,
    usage: Usage,
    files: Vec<OutputFile>,
    warnings: Vec<Value>,
    has_begun: bool,
    /// A wait counts as a completed turn.
    pub ending: Option<(Time, Outcome)>,
}

impl Output {
    pub fn new(place: Place, origin: Origin, echo: Value, events: Events) -> Self {
        Self {
            place,
            echo,
            created_at: Time(0),
            is_background: origin.background,
            held: origin.format.map(|_| Vec::new()),
            approved: origin.approved,
            events,
            slots: Vec::new(),
            writing: None,
            usage: Usage::default(),
            files: Vec::new(),
            warnings: Vec::new(),
            has_begun: false,
            ending: None,
        }
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn tell(&mut self, Beat { id, at, kind, .. }: Beat) {
        if self.created_at == Time(0) {
            self.created_at = at;
            self.announce();
        }
        self.has_begun |= !matches!(
            kind,
            BeatKind::Answered { .. } | BeatKind::Other(UpdateKind::Message(_))
        );
        let is_held = |channel| self.held.is_some() && channel == Channel::Message;
        match kind {
            BeatKind::PartStart(part) | BeatKind::PartText(part, _) | BeatKind::PartEnd(part)
                if is_held(part.channel) => {}
            BeatKind::Stored(block, text) if is_held(block.channel) => {
                self.held.get_or_insert_default().push((block.id, text))
            }
            BeatKind::PartStart(part) => self.start_part(part),
            BeatKind::PartText(_, text) => self.write(&text),
            BeatKind::PartEnd(_) => self.end_part(),
            BeatKind::Void(block) => self.void(block),
            BeatKind::Held(known) if self.echo["store"] == false => {
                let message = format!(
                    "The model's call of {} was to run after the client's, and does not, since `store` is false.",
                    known.call.name
                );
                self.warnings
                    .push(json!({"code": "call_not_run", "message": message}));
            }
            BeatKind::Stored(..) | BeatKind::Answered { .. } | BeatKind::Held(_) => {}
            BeatKind::Running(known) => self.run(&known),
            BeatKind::Finished(known, result) => self.finish_call(&known, &result),
            BeatKind::Waiting(calls) => {
                self.release_held(Channel::Thinking);
                calls.iter().for_each(|known| self.ask(known));
                self.end(at, Outcome::Completed(StopReason::EndTurn));
            }
            BeatKind::Other(UpdateKind::Step(reply)) => self.usage += reply.usage,
            BeatKind::Other(UpdateKind::File(file)) if self.echo["store"] == false => {
                let message = format!("{} is not kept, since `store` is false.", file.path);
                self.warnings
                    .push(json!({"code": WarningCode::FileNotDelivered, "message": message}));
            }
            BeatKind::Other(UpdateKind::File(file)) => self.files.push(file),
            BeatKind::Other(UpdateKind::Warning { code, message }) => self
                .warnings
                .push(json!({"code": code, "message": message})),
            BeatKind::Other(UpdateKind::End {
                outcome, output, ..
            }) => {
                match (output, &mut self.held) {
                    (Some(answer), Some(held)) => {
                        held.pop();
                        self.release_held(Channel::Thinking);
                        self.say(id, Channel::Message, &to_json(&answer));
                    }
                    _ => self.release_held(Channel::Message),
                }
                self.end(at, outcome);
            }
            BeatKind::Other(_) => {}
        }
    }

    fn announce(&mut self) {
        if !self.events.are_written() {
            return;
        }
        let mut response = self.object();
        self.events.add(
            "response.created",
            Event::Whole {
                response: &response,
            },
        );
        if self.is_background {
            self.events.add(
                "response.queued",
                Event::Whole {
                    response: &response,
                },
            );
        }
        response["status"] = json!(Status::InProgress);
        self.events.add(
            "response.in_progress",
            Event::Whole {
                response: &response,
            },
        );
    }

    /// Adds an item that no event tells of.
    pub fn insert(&mut self, event: EventId, item: Item) {
        self.slots.push(Slot {
            item,
            event,
            is_void: false,
        });
    }

    fn open(&mut self, event: EventId, id: String, kind: Kind) -> usize {
        let output_index = self.slots.len();
        let item = Item {
            id,
            status: Status::InProgress,
            kind,
        };
        self.events.add(
            "response.output_item.added",
            Event::Item {
                output_index,
                item: &item,
            },
        );
        self.insert(event, item);
        output_index
    }

    fn close(&mut self, output_index: usize, status: Status) {
        let item = &mut self.slots[output_index].item;
        item.status = status;
        self.events.add(
            "response.output_item.done",
            Event::Item { output_index, item },
        );
    }

    fn inside(&mut self, name: &str, output_index: usize, index: Option<Index>, detail: Detail) {
        let item_id = &self.slots[output_index].item.id;
        self.events.add(
            name,
            Event::Inside {
                item_id,
                output_index,
                index,
                detail,
            },
        );
    }

    fn end(&mut self, at: Time, outcome: Outcome) {
        for position in 0..self.slots.len() {
            if self.slots[position].item.status == Status::InProgress {
                self.close(position, Status::Incomplete);
            }
        }
        self.ending = Some((at, outcome));
        if self.events.are_written() {
            let name = match self.status() {
                Status::Completed => "response.completed",
                Status::Failed => "response.failed",
                _ => "response.incomplete",
            };
            let response = &self.object();
            self.events.add(name, Event::Whole { response });
        }
    }

    fn status(&self) -> Status {
        match self.ending.as_ref().map(|(_, outcome)| outcome) {
            None if self.is_background && !self.has_begun => Status::Queued,
            None => Status::InProgress,
            Some(Outcome::Completed(StopReason::EndTurn)) => Status::Completed,
            Some(Outcome::Completed(_)) => Status::Incomplete,
            Some(Outcome::Cancelled) => Status::Cancelled,
            Some(Outcome::Failed(_)) => Status::Failed,
        }
    }

    /// Without the text of model calls that were tried again.
    pub fn items(&self) -> Vec<Item> {
        let mut items: Vec<_> = self
            .slots
            .iter()
            .filter(|slot| !slot.is_void)
            .map(|slot| slot.item.clone())
            .collect();
        let last_call = items.iter().rposition(|item| item.kind.is_call());
        for (position, item) in items.iter_mut().enumerate() {
            if let Kind::Message {
                role: "assistant",
                phase,
                ..
            } = &mut item.kind
            {
                *phase = Some(if Some(position) < last_call {
                    "commentary"
                } else {
                    "final_answer"
                });
            }
        }
        items
    }

    pub fn object(&self) -> Value {
        let (mut error, mut incomplete) = (Value::Null, None);
        match self.ending.as_ref().map(|(_, outcome)| outcome) {
            Some(Outcome::Failed(failure)) => {
                let code = if failure.kind == FailureKind::ModelQuota {
                    "rate_limit_exceeded"
                } else {
                    "server_error"
                };
                error = json!({"code": code, "type": failure.kind, "message": failure.message});
            }
            Some(Outcome::Completed(StopReason::Refusal)) => incomplete = Some("content_filter"),
            Some(Outcome::Completed(StopReason::MaxSteps)) => incomplete = Some("max_messages"),
            Some(Outcome::Completed(StopReason::MaxOutputTokens | StopReason::MaxTokens)) => {
                incomplete = Some("max_output_tokens")
            }
            Some(Outcome::Completed(StopReason::EndTurn) | Outcome::Cancelled) | None => {}
        }
        let mut response = self.echo.clone();
        response["status"] = json!(self.status());
        response["created_at"] = self.created_at.seconds().into();
        response["completed_at"] = json!(self.ending.as_ref().map(|(at, _)| at.seconds()));
        response["output"] = json!(self.items());
        response["error"] = error;
        response["incomplete_details"] = json!(incomplete.map(|reason| json!({"reason": reason})));
        response["usage"] = json!(self.ending.as_ref().map(|_| usage(self.usage)));
        response["files"] = json!(self.files);
        response["warnings"] = json!(self.warnings);
        response
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total(),
        "input_tokens_details": {"cached_tokens": usage.cached_input_tokens, "cache_write_tokens": usage.cache_write_input_tokens},
        "output_tokens_details": {"reasoning_tokens": 0},
    })
}
