//! A turn's events as OpenTelemetry's GenAI spans. Every id is derived, so a trace that is sent twice
//! is the same trace.

use std::{collections::HashMap, time::Duration};

use myelin_domain::{
    event::{Event, Kind},
    id::TurnKey,
    session::State,
    sha256,
    text::clip,
    time::Time,
    usage::Usage,
};
use serde_json::json;

use crate::otlp::{KIND_CLIENT, KIND_INTERNAL, STATUS_ERROR, Span, Status, Value};

const TEXT_BYTES: usize = 8 * 1024;

pub(crate) struct Spans {
    key: TurnKey,
    includes_text: bool,
    root: Span,
    /// By their ids, until they have a result.
    calls: HashMap<String, Span>,
    input: Vec<String>,
    answer: String,
}

fn nanos(time: Time) -> u64 {
    time.0 as u64 * 1000
}

fn nanos_before(end: Time, millis: u64) -> u64 {
    nanos(end.before(Duration::from_millis(millis)))
}

fn span_id(key: TurnKey, name: &str) -> Vec<u8> {
    sha256(format!("{}#{name}", key.turn))[..8].to_vec()
}

/// `name` is what its id is derived from, and `parent` what its parent's is.
fn span(key: TurnKey, operation: &str, name: &str, parent: Option<&str>) -> Span {
    let mut span = Span {
        trace_id: key.turn.0.as_bytes().to_vec(),
        span_id: span_id(key, name),
        parent_span_id: parent
            .map(|parent| span_id(key, parent))
            .unwrap_or_default(),
        name: operation.to_owned(),
        kind: KIND_INTERNAL,
        ..Span::default()
    };
    span.set_text("gen_ai.operation.name", operation);
    span.set_text("gen_ai.conversation.id", key.session.session);
    span
}

fn set_usage(span: &mut Span, usage: Usage) {
    for (name, count) in [
        ("input_tokens", usage.input_tokens),
        ("output_tokens", usage.output_tokens),
        ("cache_read.input_tokens", usage.cached_input_tokens),
        (
            "cache_creation.input_tokens",
            usage.cache_write_input_tokens,
        ),
    ] {
        span.set(&format!("gen_ai.usage.{name}"), Value::Whole(count as i64));
    }
    if let Some(cost) = usage.cost_usd {
        span.set("myelin.cost_usd", Value::Real(cost.into()));
    }
}

fn set_error(span: &mut Span, kind: &str) {
    span.status = Some(Status { code: STATUS_ERROR });
    span.set_text("error.type", kind);
}

fn messages(role: &str, texts: &[String]) -> serde_json::Value {
    let message = |text| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    texts.iter().map(message).collect()
}

impl Spans {
    pub fn new(key: TurnKey, session: &State, includes_text: bool) -> Self {
        let mut root = span(key, "invoke_agent", "", None);
        root.set_text("myelin.project_id", key.session.project);
        root.set_text("myelin.turn_id", key.turn);
        if let Some(link) = session.agent {
            root.set_text("gen_ai.agent.id", link.id);
        }
        if let Some(user) = session.user.as_ref().filter(|_| includes_text) {
            root.set_text("user.id", user);
        }
        Self {
            key,
            includes_text,
            root,
            calls: HashMap::new(),
            input: Vec::new(),
            answer: String::new(),
        }
    }

    /// Gives the span that this event ends, if it ends one.
    pub fn add(&mut self, event: Event) -> Option<Span> {
        let at = event.created_at;
        let parent = Some(event.parent_call_id.as_deref().unwrap_or_default());
        match event.kind {
            Kind::UserMessage { content, .. } => {
                self.root.start_nanos = nanos(at);
                self.input.push(clip(&content, TEXT_BYTES));
            }
            Kind::UserSteer { content, .. } => self.input.push(clip(&content, TEXT_BYTES)),
            Kind::Message { content, .. } => self.answer = clip(&content, TEXT_BYTES),
            Kind::Started {
                agent_version: Some(version),
            } => self.root.set_text("gen_ai.agent.version", version),
            Kind::Step {
                model_id,
                usage,
                duration_ms,
                ..
            } => {
                let mut step = span(self.key, "chat", &event.id.to_string(), parent);
                step.name = format!("chat {model_id}");
                step.kind = KIND_CLIENT;
                step.start_nanos = nanos_before(at, duration_ms).max(self.root.start_nanos);
                step.end_nanos = nanos(at).max(step.start_nanos);
                step.set_text("gen_ai.request.model", model_id);
                set_usage(&mut step, usage);
                return Some(step);
            }
            Kind::ToolCall {
                call_id,
                name,
                input,
            } => {
                let mut call = span(self.key, "execute_tool", &call_id, parent);
                call.name = format!("execute_tool {}", clip(&name, 128));
                call.start_nanos = nanos(at);
                call.set_text("gen_ai.tool.name", clip(&name, 128));
                call.set_text("gen_ai.tool.call.id", &call_id);
                if self.includes_text {
                    call.set_text("gen_ai.tool.call.arguments", clip(input.text(), TEXT_BYTES));
                }
                self.calls.insert(call_id, call);
            }
            Kind::ToolResult {
                call_id,
                content,
                is_error,
                duration_ms,
                denied,
                ..
            } => {
                let mut call = self.calls.remove(&call_id)?;
                // It may have waited for others before it ran.
                let ran_from = duration_ms.map_or(0, |millis| nanos_before(at, millis));
                call.start_nanos = call.start_nanos.max(ran_from);
                call.end_nanos = nanos(at).max(call.start_nanos);
                if is_error {
                    set_error(&mut call, if denied { "denied" } else { "tool_error" });
                }
                if self.includes_text {
                    call.set_text("gen_ai.tool.call.result", clip(&content, TEXT_BYTES));
                }
                return Some(call);
            }
            Kind::Completed { usage, .. } => return Some(self.end(at, "completed", usage)),
            Kind::Cancelled { usage, .. } => {
                return Some(self.end(at, "cancelled", usage.unwrap_or_default()));
            }
            Kind::Failed { usage, error, .. } => {
                set_error(
                    &mut self.root,
                    json!(error.kind).as_str().unwrap_or_default(),
                );
                return Some(self.end(at, "failed", usage));
            }
            _ => {}
        }
        None
    }

    fn end(&mut self, at: Time, outcome: &str, usage: Usage) -> Span {
        let mut root = std::mem::take(&mut self.root);
        root.end_nanos = nanos(at).max(root.start_nanos);
        root.set_text("myelin.outcome", outcome);
        set_usage(&mut root, usage);
        if self.includes_text {
            let answer = std::slice::from_ref(&self.answer);
            root.set_text("gen_ai.input.messages", messages("user", &self.input));
            root.set_text("gen_ai.output.messages", messages("assistant", answer));
        }
        root
    }
}
