//! What `agent_chat` answers once its turn has ended.

use myelin_domain::{
    json::RawJson,
    resource::OutputFile,
    time::Time,
    turn::{Outcome, StopReason, Usage},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    envelope::JobResponse,
    message::{Tokens, stop_reason},
};

/// What is gathered along the turn for its result.
#[derive(Default)]
pub(crate) struct TurnSummary {
    pub session: Uuid,
    pub began: Time,
    pub model: Option<String>,
    pub replies: u32,
    /// The latest reply's words, and whether it made calls.
    pub text: String,
    pub made_calls: bool,
    pub files: Vec<OutputFile>,
    pub output: Option<RawJson>,
}

/// An outcome in the words of AxonX's clients.
struct Verdict {
    subtype: &'static str,
    terminal_reason: &'static str,
    stop_reason: Option<&'static str>,
    error: Option<String>,
    api_error_status: Option<u16>,
}

impl Verdict {
    fn error(terminal_reason: &'static str, error: impl Into<String>) -> Self {
        Self {
            subtype: "error_during_execution",
            terminal_reason,
            stop_reason: None,
            error: Some(error.into()),
            api_error_status: None,
        }
    }
}

impl TurnSummary {
    fn verdict(&self, outcome: &Outcome) -> Verdict {
        match outcome {
            Outcome::Completed(StopReason::MaxSteps) => Verdict {
                subtype: "error_max_turns",
                ..Verdict::error("max_turns", "The turn reached its limit of steps.")
            },
            Outcome::Completed(stop) => Verdict {
                subtype: "success",
                terminal_reason: "completed",
                stop_reason: Some(stop_reason(*stop)),
                error: None,
                api_error_status: None,
            },
            Outcome::Cancelled => {
                let reason = if self.made_calls {
                    "aborted_tools"
                } else {
                    "aborted_streaming"
                };
                Verdict::error(reason, "The turn was cancelled.")
            }
            Outcome::Failed(failure) => match failure.provider_status {
                Some(status) => Verdict {
                    api_error_status: Some(status),
                    ..Verdict::error(
                        "api_error",
                        format!("API Error: {status} {}", failure.message),
                    )
                },
                None => Verdict::error("error", &failure.message),
            },
        }
    }

    pub fn result(&self, uuid: Uuid, ended: Time, outcome: &Outcome, usage: Usage) -> JobResponse {
        let verdict = self.verdict(outcome);
        let tokens = Tokens::from(usage);
        let of_model = json!({
            "inputTokens": tokens.input_tokens,
            "outputTokens": tokens.output_tokens,
            "cacheReadInputTokens": tokens.cache_read_input_tokens,
            "cacheCreationInputTokens": tokens.cache_creation_input_tokens,
            "costUSD": usage.cost_usd,
        });
        let success = verdict.error.is_none();
        let mut metadata = json!({
            "subtype": verdict.subtype,
            "duration_ms": ended.since(self.began).as_millis() as u64,
            "duration_api_ms": null,
            "is_error": !success,
            "num_turns": self.replies,
            "session_id": self.session,
            "stop_reason": verdict.stop_reason,
            "total_cost_usd": usage.cost_usd,
            "usage": tokens,
            "result": success.then_some(&self.text),
            "structured_output": self.output,
            "model_usage": Value::from_iter(self.model.clone().map(|model| (model, of_model))),
            "permission_denials": [],
            "deferred_tool_use": null,
            "errors": verdict.error.as_ref().map(|error| [error]),
            "api_error_status": verdict.api_error_status,
            "uuid": uuid,
            "terminal_reason": verdict.terminal_reason,
            "origin": null,
            "user_message_uuid": null,
            "user_message_uuids": null,
        });
        if !self.files.is_empty() {
            metadata["files"] = json!(self.files);
        }
        let answer = verdict.error.unwrap_or_else(|| self.text.clone());
        JobResponse {
            answer: answer.into(),
            success,
            metadata,
        }
    }
}
