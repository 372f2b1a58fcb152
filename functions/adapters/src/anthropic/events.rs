//! A session's events. Every id is derived from the log, so that the stream, the list and the reply
//! to a send agree.

use myelin_domain::{
    content::{Call, ToolResult},
    id::{EventId, SessionKey, TurnId},
    log::{Answered, Channel, Prompt, Sequel},
    narration::{Beat, BeatKind, KnownCall},
    projection::UpdateKind,
    resource::FileRef,
    time::Time,
    turn::{Answer, Failure, FailureKind, Needs, Outcome, StopReason, Usage},
};
use myelin_service::{Result, Service};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::settings::TOOL_NAMES;
use crate::tools::{clients_name, is_ours, mcp_parts};

#[derive(Serialize)]
pub struct Event {
    pub id: EventId,
    /// `None` for a message that waits for its turn.
    pub processed_at: Option<Time>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Serialize)]
pub struct ToolUse {
    name: String,
    input: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mcp_server_name: Option<String>,
    /// The SDK's runner takes any call that has this for one that it may have to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    evaluated_permission: Option<&'static str>,
}

macro_rules! kinds {
    ($($name:literal => $variant:ident $fields:tt,)*) => {
        #[derive(Serialize)]
        #[serde(tag = "type")]
        pub enum Kind {
            $(#[serde(rename = $name)] $variant $fields,)*
        }

        impl Kind {
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

kinds! {
    "user.message" => UserMessage { content: Vec<Value> },
    "user.interrupt" => Interrupt {},
    "user.tool_confirmation" => Confirmation { tool_use_id: EventId, result: &'static str, deny_message: Option<String> },
    "user.custom_tool_result" => CustomResult { custom_tool_use_id: EventId, content: Vec<Value>, is_error: bool },
    "system.message" => System { content: Vec<Value> },
    "agent.message" => Message { content: Vec<Value> },
    "agent.thinking" => Thinking {},
    "agent.tool_use" => Use(ToolUse),
    "agent.custom_tool_use" => CustomUse(ToolUse),
    "agent.mcp_tool_use" => McpUse(ToolUse),
    "agent.tool_result" => Result { tool_use_id: EventId, content: Vec<Value>, is_error: bool },
    "agent.mcp_tool_result" => McpResult { mcp_tool_use_id: EventId, content: Vec<Value>, is_error: bool },
    "agent.thread_context_compacted" => Compacted {},
    "span.model_request_start" => RequestStart {},
    "span.model_request_end" => RequestEnd { model_request_start_id: EventId, is_error: bool, model_usage: Value },
    "session.status_running" => Running {},
    "session.status_rescheduled" => Rescheduled {},
    "session.status_idle" => Idle { stop_reason: Value },
    "session.error" => Error { error: Value },
    "session.deleted" => Deleted {},
}

pub fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn blocks(text: &str, files: &[FileRef]) -> Vec<Value> {
    let file = |file: &FileRef| {
        let kind = if file.mime_type.starts_with("image/") {
            "image"
        } else {
            "document"
        };
        json!({"type": kind, "source": {"type": "file", "file_id": file.id}})
    };
    let text = (!text.is_empty()).then(|| text_block(text));
    text.into_iter().chain(files.iter().map(file)).collect()
}

/// Here `input_tokens` leaves out what was read from a cache or written to one.
pub fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.uncached_input_tokens(),
        "output_tokens": usage.output_tokens,
        "cache_read_input_tokens": usage.cached_input_tokens,
        "cache_creation_input_tokens": usage.cache_write_input_tokens,
    })
}

impl Event {
    pub fn message(id: EventId, processed_at: Option<Time>, prompt: &Prompt) -> Self {
        Self {
            id,
            processed_at,
            kind: Kind::UserMessage {
                content: blocks(&prompt.content, &prompt.files),
            },
        }
    }

    pub fn interrupt(turn: TurnId, at: Time) -> Self {
        Self {
            id: EventId(turn.0).for_its("interrupt"),
            processed_at: Some(at),
            kind: Kind::Interrupt {},
        }
    }

    /// `call` is the id of the call's event.
    pub fn answer(call: EventId, at: Time, answer: Answer) -> Self {
        let (aspect, kind) = match answer {
            Answer::Approval { approve, reason } => {
                let result = if approve { "allow" } else { "deny" };
                (
                    "approval",
                    Kind::Confirmation {
                        tool_use_id: call,
                        result,
                        deny_message: reason,
                    },
                )
            }
            Answer::Result {
                content,
                is_error,
                files,
            } => (
                "result",
                Kind::CustomResult {
                    custom_tool_use_id: call,
                    content: blocks(&content, &files),
                    is_error,
                },
            ),
        };
        Self {
            id: call.for_its(aspect),
            processed_at: Some(at),
            kind,
        }
    }
}

fn tool_use(call: &Call, asked: Option<Needs>) -> Kind {
    let mut shown = ToolUse {
        name: clients_name(&call.name).to_owned(),
        input: call.input().unwrap_or_default(),
        mcp_server_name: None,
        evaluated_permission: (asked == Some(Needs::Approval)).then_some("ask"),
    };
    if asked == Some(Needs::Result) || (asked.is_some() && !is_ours(&call.name)) {
        return Kind::CustomUse(shown);
    }
    if let Some((server, name)) = mcp_parts(&call.name) {
        return Kind::McpUse(ToolUse {
            name: name.to_owned(),
            mcp_server_name: Some(server.to_owned()),
            ..shown
        });
    }
    if let Some((theirs, _)) = TOOL_NAMES.iter().find(|(_, ours)| *ours == call.name) {
        let renamed = |(name, value): (String, Value)| match name.as_str() {
            "path" => ("file_path".to_owned(), value),
            "old_text" => ("old_string".to_owned(), value),
            "new_text" => ("new_string".to_owned(), value),
            _ => (name, value),
        };
        shown.name = (*theirs).to_owned();
        shown.input = shown.input.into_iter().map(renamed).collect();
    }
    Kind::Use(shown)
}

fn tool_result(known: &KnownCall, result: &ToolResult) -> Kind {
    let (content, is_error) = (vec![text_block(&result.text())], result.is_error());
    match mcp_parts(&known.call.name) {
        Some(_) => Kind::McpResult {
            mcp_tool_use_id: known.event,
            content,
            is_error,
        },
        None => Kind::Result {
            tool_use_id: known.event,
            content,
            is_error,
        },
    }
}

fn failure(Failure { kind, message, .. }: Failure) -> Kind {
    let kind = match kind {
        FailureKind::ModelQuota => "model_rate_limited_error",
        FailureKind::ModelError
        | FailureKind::ModelAuth
        | FailureKind::ModelRejected
        | FailureKind::ContextOverflow => "model_request_failed_error",
        _ => "unknown_error",
    };
    Kind::Error {
        error: json!({"type": kind, "message": message, "retry_status": {"type": "exhausted"}}),
    }
}

fn requires_action(calls: &[KnownCall]) -> Kind {
    let ids: Vec<_> = calls.iter().map(|known| known.event).collect();
    Kind::Idle {
        stop_reason: json!({"type": "requires_action", "event_ids": ids}),
    }
}

/// Turns beats that end with a whole entry into events.
pub struct Recorder<'a> {
    service: &'a Service,
    key: SessionKey,
    at: Time,
    pub events: Vec<Event>,
    /// It follows its model call's text, and comes before all else.
    request_end: Option<Event>,
}

impl<'a> Recorder<'a> {
    pub fn new(service: &'a Service, key: SessionKey) -> Self {
        Self {
            service,
            key,
            at: Time(0),
            events: Vec::new(),
            request_end: None,
        }
    }

    fn push(&mut self, id: EventId, kind: Kind) {
        self.events.push(Event {
            id,
            processed_at: Some(self.at),
            kind,
        });
    }

    pub fn finish(mut self) -> Vec<Event> {
        self.events.extend(self.request_end);
        self.events
    }

    /// `later` has it, and the beats that are known to follow it.
    pub async fn record(&mut self, beat: &Beat, later: &[Beat]) -> Result<()> {
        let id = beat.id;
        self.at = beat.at;
        if !matches!(
            beat.kind,
            BeatKind::PartStart(_)
                | BeatKind::PartText(..)
                | BeatKind::PartEnd(_)
                | BeatKind::Stored(..)
        ) {
            self.events.extend(self.request_end.take());
        }
        match &beat.kind {
            BeatKind::PartStart(_)
            | BeatKind::PartText(..)
            | BeatKind::PartEnd(_)
            | BeatKind::Held(_)
            | BeatKind::Void(_) => {}
            BeatKind::Stored(block, text) => self.push(
                block.id,
                match block.channel {
                    Channel::Thinking => Kind::Thinking {},
                    Channel::Message => Kind::Message {
                        content: vec![text_block(text)],
                    },
                },
            ),
            BeatKind::Running(known) if known.asked.is_none() => {
                self.push(known.event, tool_use(&known.call, None))
            }
            BeatKind::Running(_) => {}
            // The client's own result has been shown as its answer.
            BeatKind::Finished(known, _)
                if known.asked == Some(Needs::Result) && known.is_answered => {}
            BeatKind::Finished(known, result) => self.push(id, tool_result(known, result)),
            BeatKind::Waiting(calls) => {
                for known in calls.iter().filter(|known| known.asked_before.is_none()) {
                    self.push(known.event, tool_use(&known.call, known.asked));
                }
                self.push(id, requires_action(calls));
            }
            BeatKind::Answered { call, answer, rest } => {
                let answer = self.whole_answer(beat.seq, call, answer, later).await?;
                self.events.push(Event::answer(call.event, beat.at, answer));
                match later
                    .iter()
                    .skip(1)
                    .find(|next| !matches!(next.kind, BeatKind::Held(_)))
                    .filter(|next| next.seq == beat.seq)
                    .map(|next| &next.kind)
                {
                    Some(BeatKind::Waiting(_)) => {}
                    _ if rest.is_empty() => self.push(id, Kind::Running {}),
                    _ => self.push(id, requires_action(rest)),
                }
            }
            BeatKind::Other(update) => self.note(id, beat.turn, update.clone()),
        }
        Ok(())
    }

    /// The log has a result's content only once the turn has gone on.
    async fn whole_answer(
        &self,
        seq: u64,
        call: &KnownCall,
        answer: &Answered,
        later: &[Beat],
    ) -> Result<Answer> {
        if let Some(approve) = answer.approve {
            return Ok(Answer::Approval {
                approve,
                reason: answer.reason.clone(),
            });
        }
        let in_log = later.iter().find_map(|beat| match &beat.kind {
            BeatKind::Finished(known, result) if known.event == call.event => Some(result),
            _ => None,
        });
        let of = |content, is_error| Answer::Result {
            content,
            is_error,
            files: Vec::new(),
        };
        let has_only_text =
            |result: &&ToolResult| result.content.iter().all(|part| part.text().is_some());
        let given = match in_log.filter(has_only_text) {
            Some(_) => None,
            None => {
                let given = self
                    .service
                    .answer_given(self.key, &answer.call_id, Needs::Result)
                    .await?;
                given.filter(|(_, at)| *at == seq).map(|(answer, _)| answer)
            }
        };
        Ok(given
            .or(in_log.map(|result| of(result.text(), result.is_error())))
            .unwrap_or(of(String::new(), false)))
    }

    fn note(&mut self, id: EventId, turn: TurnId, update: UpdateKind) {
        match update {
            UpdateKind::Message(prompt) => {
                self.events.push(Event::message(id, Some(self.at), &prompt))
            }
            UpdateKind::Steer(prompt) => {
                self.events.push(Event::message(id, Some(self.at), &prompt));
                self.push(id.for_its("running"), Kind::Running {});
            }
            UpdateKind::Started { .. } => self.push(id, Kind::Running {}),
            UpdateKind::Step(reply) if reply.timing.is_some() => {
                let start = id.for_its("start");
                self.push(start, Kind::RequestStart {});
                let kind = Kind::RequestEnd {
                    model_request_start_id: start,
                    is_error: false,
                    model_usage: usage(reply.usage),
                };
                self.request_end = Some(Event {
                    id,
                    processed_at: Some(self.at),
                    kind,
                });
            }
            UpdateKind::Compacted => self.push(id, Kind::Compacted {}),
            UpdateKind::Warning { message, .. } => self.push(
                id,
                Kind::System {
                    content: vec![text_block(&message)],
                },
            ),
            UpdateKind::Retrying(_) => {
                self.push(id, Kind::Rescheduled {});
                self.push(id.for_its("running"), Kind::Running {});
            }
            UpdateKind::End {
                outcome, sequel, ..
            } => self.end(id, turn, outcome, sequel),
            _ => {}
        }
    }

    fn end(&mut self, id: EventId, turn: TurnId, outcome: Outcome, sequel: Sequel) {
        let reason = match outcome {
            Outcome::Completed(StopReason::EndTurn) => "end_turn",
            Outcome::Completed(StopReason::Refusal) => "refusal",
            Outcome::Completed(
                StopReason::MaxSteps | StopReason::MaxTokens | StopReason::MaxOutputTokens,
            ) => "budget_reached",
            Outcome::Cancelled => {
                self.events.push(Event::interrupt(turn, self.at));
                "end_turn"
            }
            Outcome::Failed(cause) => {
                self.push(id.for_its("error"), failure(cause));
                "retries_exhausted"
            }
        };
        for pending in sequel.withdrawn {
            let text = format!(
                "This message was taken back before its turn: {}",
                pending.prompt.content
            );
            self.push(
                pending.id,
                Kind::System {
                    content: vec![text_block(&text)],
                },
            );
        }
        if sequel.next_turn.is_none() {
            self.push(
                id,
                Kind::Idle {
                    stop_reason: json!({"type": reason}),
                },
            );
        }
    }
}
