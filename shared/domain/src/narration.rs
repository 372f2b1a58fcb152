//! The projection as other people's protocols need it.
//!
//! Their clients run any call that is not marked as the server's, so a call is held back until the
//! log shows whose it is. And they take one part of text at a time, whole from its deltas, in an
//! order that is the same whether or not the log still has those.

use std::sync::Arc;

use crate::{
    content::{Call, CallOutcome, ToolResult},
    id::{EventId, TurnId},
    log::{Answered, Channel},
    projection::{BlockRef, Update, UpdateKind},
    time::Time,
    turn::{Needs, PendingCall},
};

#[derive(Clone, Debug)]
pub struct Beat {
    pub id: EventId,
    /// Its entry, or the next one if it is not stored yet.
    pub seq: u64,
    pub turn: TurnId,
    pub at: Time,
    pub kind: BeatKind,
}

#[derive(Clone, Debug)]
pub enum BeatKind {
    PartStart(Part),
    PartText(Part, String),
    PartEnd(Part),
    /// The parts of this block were never stored, and are to be discarded. One that is open gets no end.
    Void(EventId),
    /// A whole block, after all of its parts.
    Stored(BlockRef, String),
    /// One of our own calls runs.
    Running(KnownCall),
    /// Any call that has been shown has its result.
    Finished(KnownCall, ToolResult),
    /// A call of ours that runs only after the wait that follows.
    Held(KnownCall),
    Waiting(Vec<KnownCall>),
    /// The turn goes on unless some `rest` still waits.
    Answered {
        call: KnownCall,
        answer: Answered,
        rest: Vec<KnownCall>,
    },
    /// What is about neither text nor calls.
    Other(UpdateKind),
}

/// A stretch of one block. A block has several only if the model went back to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub id: EventId,
    pub block: EventId,
    pub channel: Channel,
}

#[derive(Clone, Debug)]
pub struct KnownCall {
    /// Unlike the call's own id, this never comes round again.
    pub event: EventId,
    pub call: Arc<Call>,
    /// What the turn has last asked the client for.
    pub asked: Option<Needs>,
    /// What it had asked for before that.
    pub asked_before: Option<Needs>,
    pub is_answered: bool,
    pub has_run: bool,
    is_of_sub_agent: bool,
}

#[derive(Default)]
pub struct Narrator {
    calls: Vec<KnownCall>,
    part: Option<Part>,
    /// How many bytes have been told of each block that is not stored yet.
    told: Vec<(EventId, usize)>,
}

impl Narrator {
    /// Give it every update from the start of a step on.
    pub fn tell(&mut self, updates: impl IntoIterator<Item = Update>) -> Vec<Beat> {
        let mut beats = Vec::new();
        let mut kinds = Vec::new();
        for update in updates {
            let is_of_sub_agent = update.parent_call_id.is_some();
            self.add(update.id, is_of_sub_agent, update.kind, &mut kinds);
            beats.extend(kinds.drain(..).map(|kind| Beat {
                id: update.id,
                seq: update.cursor.seq,
                turn: update.turn,
                at: update.at,
                kind,
            }));
        }
        beats
    }

    /// Those that have no result yet, and that the client has been asked about.
    pub fn asked(&self) -> impl Iterator<Item = &KnownCall> {
        self.calls.iter().filter(|known| known.asked.is_some())
    }

    /// Whether a call of ours has not run yet.
    pub fn holds_back(&self) -> bool {
        self.calls
            .iter()
            .any(|known| !known.has_run && known.asked != Some(Needs::Result))
    }

    fn waiting(&self) -> Vec<KnownCall> {
        self.asked()
            .filter(|known| !known.is_answered)
            .cloned()
            .collect()
    }

    fn find(&mut self, call_id: &str) -> Option<&mut KnownCall> {
        self.calls.iter_mut().find(|known| known.call.id == call_id)
    }

    fn add(
        &mut self,
        event: EventId,
        is_of_sub_agent: bool,
        update: UpdateKind,
        out: &mut Vec<BeatKind>,
    ) {
        match update {
            UpdateKind::BlockStart(_) | UpdateKind::ToolDelta(_) => {}
            UpdateKind::Delta { block, text } => self.say(block, text, out),
            UpdateKind::BlockEnd { block, text, .. } => {
                let rest = text.get(*self.told_of(block.id)..).unwrap_or_default();
                self.say(block, rest.to_owned(), out);
                out.extend(self.forget(block.id).map(BeatKind::PartEnd));
                out.push(BeatKind::Stored(block, text));
            }
            UpdateKind::BlockVoid(block) => {
                self.forget(block.id);
                out.push(BeatKind::Void(block.id));
            }
            UpdateKind::Call(call) => self.calls.push(KnownCall {
                event,
                call: Arc::new(call),
                asked: None,
                asked_before: None,
                is_answered: false,
                has_run: false,
                is_of_sub_agent,
            }),
            UpdateKind::CallStarted(call_id) => {
                if let Some(known) = self.find(&call_id) {
                    known.has_run = true;
                    out.push(BeatKind::Running(known.clone()));
                }
            }
            UpdateKind::Result(result) => self.finish(result, out),
            UpdateKind::Wait(calls) => {
                calls.iter().for_each(|pending| self.ask(pending));
                let held = self
                    .calls
                    .iter()
                    .filter(|known| !known.has_run && known.asked.is_none());
                out.extend(held.cloned().map(BeatKind::Held));
                out.push(BeatKind::Waiting(self.waiting()));
            }
            UpdateKind::Answered(answer) => {
                if let Some(known) = self.find(&answer.call_id) {
                    known.is_answered = true;
                    let call = known.clone();
                    out.push(BeatKind::Answered {
                        call,
                        answer,
                        rest: self.waiting(),
                    });
                }
            }
            other => out.push(BeatKind::Other(other)),
        }
    }

    fn told_of(&mut self, block: EventId) -> &mut usize {
        let position = self
            .told
            .iter()
            .position(|(id, _)| *id == block)
            .unwrap_or_else(|| {
                self.told.push((block, 0));
                self.told.len() - 1
            });
        &mut self.told[position].1
    }

    fn say(&mut self, block: BlockRef, text: String, out: &mut Vec<BeatKind>) {
        if text.is_empty() {
            return;
        }
        let offset = *self.told_of(block.id);
        *self.told_of(block.id) += text.len();
        out.extend(
            self.part
                .take_if(|part| part.block != block.id)
                .map(BeatKind::PartEnd),
        );
        let part = *self.part.get_or_insert_with(|| {
            let id = match offset {
                0 => block.id,
                offset => block.id.for_its(&offset.to_string()),
            };
            let part = Part {
                id,
                block: block.id,
                channel: block.channel,
            };
            out.push(BeatKind::PartStart(part));
            part
        });
        out.push(BeatKind::PartText(part, text));
    }

    /// Gives its part, if that is open.
    fn forget(&mut self, block: EventId) -> Option<Part> {
        self.told.retain(|(id, _)| *id != block);
        self.part.take_if(|part| part.block == block)
    }

    fn ask(&mut self, pending: &PendingCall) {
        if let Some(known) = self.find(&pending.call_id) {
            known.asked_before = known.asked.replace(pending.needs);
            known.is_answered = false;
        }
    }

    /// A sub-agent's call shows only if the client was asked about it.
    fn finish(&mut self, result: ToolResult, out: &mut Vec<BeatKind>) {
        let position = self
            .calls
            .iter()
            .position(|known| known.call.id == result.call_id);
        let Some(mut known) = position.map(|position| self.calls.remove(position)) else {
            return;
        };
        let is_ours = match known.asked {
            None if known.is_of_sub_agent => return,
            None => true,
            Some(Needs::Approval) => {
                !matches!(result.outcome, CallOutcome::Denied | CallOutcome::NotRun)
            }
            Some(Needs::Result) => false,
        };
        if is_ours && !known.has_run {
            known.has_run = true;
            out.push(BeatKind::Running(known.clone()));
        }
        out.push(BeatKind::Finished(known, result));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::Cursor;

    fn told(kinds: Vec<UpdateKind>) -> Vec<String> {
        let updates = kinds.into_iter().map(|kind| Update {
            cursor: Cursor {
                seq: 1,
                index: 0,
                text_seen: 0,
            },
            id: EventId::random(),
            turn: TurnId::random(),
            at: Time(0),
            parent_call_id: None,
            kind,
        });
        let word = |beat: Beat| match beat.kind {
            BeatKind::PartStart(_) => Some("(".to_owned()),
            BeatKind::PartText(_, text) => Some(text),
            BeatKind::PartEnd(_) => Some(")".to_owned()),
            BeatKind::Running(known) => Some(format!("run {}", known.call.id)),
            BeatKind::Finished(known, _) => Some(format!("end {}", known.call.id)),
            BeatKind::Waiting(calls) => Some(format!("ask {}", calls[0].call.id)),
            _ => None,
        };
        Narrator::default()
            .tell(updates)
            .into_iter()
            .filter_map(word)
            .collect()
    }

    #[test]
    fn parts_come_in_one_order_with_deltas_and_without() {
        let [thinking, words] = [Channel::Thinking, Channel::Message].map(|channel| BlockRef {
            id: EventId::random(),
            channel,
        });
        let delta = |block, text: &str| UpdateKind::Delta {
            block,
            text: text.into(),
        };
        let end = |block, text: &str| UpdateKind::BlockEnd {
            block,
            text: text.into(),
            partial: false,
            signature: None,
        };
        let ends = vec![end(thinking, "hm"), end(words, "yes")];
        let streamed = [vec![delta(thinking, "hm"), delta(words, "y")], ends.clone()].concat();
        assert_eq!(told(streamed).concat(), "(hm)(yes)");
        assert_eq!(told(ends).concat(), "(hm)(yes)");
    }

    #[test]
    fn our_call_beside_a_clients_shows_only_when_it_runs() {
        let call = |id: &str| {
            UpdateKind::Call(Call {
                id: id.into(),
                ..Call::default()
            })
        };
        let result = |id| UpdateKind::Result(ToolResult::new(id, CallOutcome::Succeeded, ""));
        let wait = UpdateKind::Wait(vec![PendingCall {
            call_id: "theirs".into(),
            needs: Needs::Result,
        }]);
        let started = UpdateKind::CallStarted("ours".into());
        assert_eq!(
            told(vec![
                call("ours"),
                call("theirs"),
                wait,
                started,
                result("ours"),
                result("theirs")
            ]),
            ["ask theirs", "run ours", "end ours", "end theirs"]
        );
    }
}
