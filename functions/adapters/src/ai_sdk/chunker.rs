//! The UI message stream.
//!
//! The client decides from a message's last step whether to post again. So what it is asked for
//! stands in a step of its own, approvals before results, and an answered step is never the last.

use axum::response::{IntoResponse, Response};
use myelin_domain::{
    content::{CallOutcome, ToolResult},
    id::{SessionKey, TurnId},
    json::RawJson,
    log::Channel,
    narration::{Beat, BeatKind, KnownCall, Narrator, Part},
    projection::UpdateKind,
    session::State,
    turn::{Needs, Outcome, PendingCall, StopReason},
};
use myelin_http::sse;
use myelin_service::{Closed, Follower};
use serde::Serialize;
use serde_json::{Value, json};

use super::{chunk::Chunk, links::Links};
use crate::{
    relay::{self, Wire},
    request::session_header,
};

#[derive(Default)]
struct Step {
    is_open: bool,
    /// The entry of its latest part that is stored.
    stored_at: Option<u64>,
    calls: Vec<String>,
    is_answered: bool,
}

pub struct Chunker {
    links: Links,
    step: Step,
    pub chunks: Vec<Chunk>,
    /// Up to this entry the client may have seen all before, and is asked only for `still_waiting`.
    replayed_to: u64,
    still_waiting: Vec<PendingCall>,
    /// The calls that the client has been asked about in the current wait.
    asked: Vec<String>,
    /// The calls whose results it has shown that it has.
    pub answered_here: Vec<String>,
    /// Whether the turn waits for this client, and not only for another.
    is_its_turn: bool,
    /// The stream goes at least as far as this entry.
    pub reaches: u64,
    /// Those that wait behind approvals, and have not been shown.
    held_back: Vec<String>,
}

impl Chunker {
    pub fn new(links: Links) -> Self {
        Self {
            links,
            step: Step::default(),
            chunks: Vec::new(),
            replayed_to: 0,
            still_waiting: Vec::new(),
            asked: Vec::new(),
            answered_here: Vec::new(),
            is_its_turn: false,
            reaches: 0,
            held_back: Vec::new(),
        }
    }

    pub fn replaying(links: Links, state: &State) -> Self {
        let mut chunker = Self::new(links);
        chunker.replay(state);
        chunker
    }

    pub fn replay(&mut self, state: &State) {
        self.replayed_to = state.tail;
        self.reaches = state.tail;
        self.still_waiting = state.waits_for().to_vec();
    }

    /// Gives true at the turn's end.
    pub fn tell(&mut self, Beat { seq, kind, .. }: Beat) -> bool {
        match kind {
            BeatKind::PartStart(part) => self.start_part(seq, part),
            BeatKind::PartText(Part { id, channel, .. }, delta) => {
                self.chunks.push(match channel {
                    Channel::Message => Chunk::TextDelta { id, delta },
                    Channel::Thinking => Chunk::ReasoningDelta { id, delta },
                })
            }
            BeatKind::PartEnd(Part { id, channel, .. }) => self.chunks.push(match channel {
                Channel::Message => Chunk::TextEnd { id },
                Channel::Thinking => Chunk::ReasoningEnd { id },
            }),
            BeatKind::Void(_) => self.chunks.push(Chunk::ResetStep),
            BeatKind::Stored(..) => self.step.stored_at = Some(seq),
            BeatKind::Running(known) if known.asked.is_none() => {
                self.leave_answered_step();
                self.show_call(&known, true);
            }
            BeatKind::Running(_) | BeatKind::Held(_) => {}
            BeatKind::Finished(known, result) => {
                self.is_its_turn = false;
                self.finish_call(&known, result)
            }
            BeatKind::Waiting(calls) => {
                self.asked.clear();
                // A call that has been approved is asked again in the part that it has.
                let is_in_step = |known: &KnownCall| self.step.calls.contains(&known.call.id);
                if !self.step.is_open
                    || (!self.step.calls.is_empty() && !calls.iter().any(is_in_step))
                {
                    self.next_step();
                }
                self.ask(seq, &calls);
            }
            BeatKind::Answered { answer, rest, .. } => {
                self.chunks
                    .extend(answer.approve.map(|approved| Chunk::ToolApprovalResponse {
                        approval_id: answer.call_id.clone(),
                        approved,
                        reason: answer.reason,
                    }));
                self.step.is_answered = true;
                self.ask(seq, &rest);
            }
            BeatKind::Other(update) => return self.note(seq, update),
        }
        false
    }

    fn next_step(&mut self) {
        self.chunks
            .extend(self.step.is_open.then_some(Chunk::FinishStep));
        self.chunks.push(Chunk::StartStep);
        self.step = Step {
            is_open: true,
            ..Step::default()
        };
    }

    fn leave_answered_step(&mut self) {
        if self.step.is_answered || !self.step.is_open {
            self.next_step();
        }
    }

    /// A step holds one model call's text, so that `reset-step` can erase just that.
    fn start_part(&mut self, seq: u64, Part { id, channel, .. }: Part) {
        let step = &self.step;
        if !step.is_open
            || !step.calls.is_empty()
            || step.stored_at.is_some_and(|stored| stored != seq)
        {
            self.next_step();
        }
        self.chunks.push(match channel {
            Channel::Message => Chunk::TextStart { id },
            Channel::Thinking => Chunk::ReasoningStart { id },
        });
    }

    fn show_call(&mut self, KnownCall { call, .. }: &KnownCall, provider_executed: bool) {
        self.step.calls.push(call.id.clone());
        self.chunks.push(Chunk::ToolInputAvailable {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            input: call.shown_input(),
            provider_executed,
        });
    }

    /// A token answers only what it was given. The backend answers the rest, and the page sees it as ours.
    fn may_answer(&self, KnownCall { call, asked, .. }: &KnownCall) -> bool {
        self.links
            .holder
            .token
            .as_ref()
            .is_none_or(|token| match asked {
                Some(Needs::Approval) => token.approve,
                _ => token.tools.contains(&call.name),
            })
    }

    fn ask(&mut self, seq: u64, waiting: &[KnownCall]) {
        let has_approval = waiting
            .iter()
            .any(|known| known.asked == Some(Needs::Approval));
        let needs = if has_approval {
            Needs::Approval
        } else {
            Needs::Result
        };
        self.is_its_turn = false;
        for known in waiting {
            let call_id = known.call.id.clone();
            self.held_back.retain(|id| *id != call_id);
            if known.asked != Some(needs) {
                self.held_back
                    .extend(known.asked_before.is_none().then_some(call_id));
                continue;
            }
            let pending = PendingCall {
                call_id: call_id.clone(),
                needs,
            };
            let is_past = seq <= self.replayed_to && !self.still_waiting.contains(&pending);
            let is_its_own = !is_past && self.may_answer(known);
            self.is_its_turn |= is_its_own && seq >= self.reaches;
            if self.asked.contains(&call_id) {
                continue;
            }
            self.show_call(known, has_approval || !is_its_own);
            self.asked.push(call_id.clone());
            if has_approval {
                self.chunks.push(Chunk::ToolApprovalRequest {
                    approval_id: call_id.clone(),
                    tool_call_id: call_id,
                });
            }
        }
    }

    fn finish_call(&mut self, known: &KnownCall, result: ToolResult) {
        let text = result.text();
        let tool_call_id = result.call_id;
        let is_clients = known.asked == Some(Needs::Result);
        if is_clients && self.held_back.contains(&tool_call_id) {
            self.show_call(known, true);
        } else if self.answered_here.contains(&tool_call_id) {
            return;
        }
        self.chunks.push(match result.outcome {
            CallOutcome::Denied => Chunk::ToolOutputDenied { tool_call_id },
            CallOutcome::Succeeded => {
                let json = is_clients
                    .then(|| serde_json::from_str(&text).ok())
                    .flatten();
                let output = json.filter(|json: &Value| json.is_object() || json.is_array());
                Chunk::ToolOutputAvailable {
                    tool_call_id,
                    output: output.unwrap_or(text.into()),
                }
            }
            CallOutcome::Failed | CallOutcome::Interrupted | CallOutcome::NotRun => {
                Chunk::ToolOutputError {
                    tool_call_id,
                    error_text: text,
                }
            }
        });
    }

    pub fn warn(&mut self, code: impl Serialize, message: &str) {
        self.chunks.push(Chunk::DataWarning {
            data: json!({"code": code, "message": message}),
        });
    }

    fn note(&mut self, seq: u64, update: UpdateKind) -> bool {
        match update {
            UpdateKind::File(file) => {
                self.chunks
                    .push(self.links.part(file.id, file.filename, file.mime_type))
            }
            UpdateKind::Warning { code, message } => self.warn(code, &message),
            UpdateKind::Steer(prompt) => self.chunks.push(Chunk::DataSteer {
                data: json!({"text": prompt.content}),
            }),
            UpdateKind::End {
                outcome, output, ..
            } => {
                self.end(outcome, output);
                return true;
            }
            _ => return false,
        }
        self.step.stored_at = Some(seq);
        false
    }

    fn end(&mut self, outcome: Outcome, output: Option<RawJson>) {
        if self.step.is_answered {
            self.next_step();
        }
        self.chunks
            .extend(output.map(|data| Chunk::DataOutput { data }));
        let finish_reason = match outcome {
            Outcome::Completed(StopReason::EndTurn) => "stop",
            Outcome::Completed(StopReason::Refusal) => "content-filter",
            Outcome::Completed(
                stop @ (StopReason::MaxOutputTokens | StopReason::MaxSteps | StopReason::MaxTokens),
            ) => {
                self.warn(stop, "The turn was stopped at a limit.");
                "length"
            }
            Outcome::Cancelled => {
                self.chunks.push(Chunk::Abort);
                "interrupted"
            }
            Outcome::Failed(failure) => {
                return self.chunks.push(Chunk::Error {
                    error_text: failure.message,
                });
            }
        };
        self.finish(finish_reason);
    }

    fn finish(&mut self, finish_reason: &'static str) {
        self.chunks
            .extend(self.step.is_open.then_some(Chunk::FinishStep));
        self.chunks.push(Chunk::Finish { finish_reason });
    }

    fn write(&mut self, out: &mut String) {
        self.chunks
            .drain(..)
            .for_each(|chunk| sse::push_data(out, &chunk));
    }

    /// The stream of one assistant message, beginning with the chunks that it holds.
    pub async fn respond(
        mut self,
        key: SessionKey,
        turn: TurnId,
        mut follower: Follower,
        narrator: Narrator,
    ) -> myelin_service::Result<Response> {
        if self.links.holder.token.is_some() {
            follower = follower.lingering().await?;
        }
        let mut first = String::new();
        self.chunks.insert(0, Chunk::Start { message_id: turn });
        self.write(&mut first);
        let stream = sse::respond(
            sse::EVENT_STREAM,
            relay::frames(follower, narrator, self, first),
        );
        Ok((
            [("x-vercel-ai-ui-message-stream", "v1")],
            session_header(key),
            stream,
        )
            .into_response())
    }
}

const DONE: &str = "data: [DONE]\n\n";

impl Wire for Chunker {
    async fn add(&mut self, beats: Vec<Beat>, out: &mut String) -> bool {
        let has_ended = beats.into_iter().any(|beat| self.tell(beat));
        self.write(out);
        out.extend(has_ended.then_some(DONE));
        has_ended
    }

    fn awaits_client(&self) -> bool {
        self.is_its_turn
    }

    fn close(&mut self, closed: Closed, out: &mut String) {
        match closed {
            Closed::Idle => self.finish("tool-calls"),
            closed => self.chunks.push(Chunk::Error {
                error_text: relay::why_closed(closed),
            }),
        }
        self.write(out);
        out.push_str(DONE);
    }
}
