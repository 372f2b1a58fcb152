//! The frames of the UI message stream.

use myelin_domain::{
    id::{EventId, TurnId},
    json::RawJson,
};
use serde::Serialize;
use serde_json::Value;

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Chunk {
    Start {
        message_id: TurnId,
    },
    StartStep,
    FinishStep,
    ResetStep,
    TextStart {
        id: EventId,
    },
    TextDelta {
        id: EventId,
        delta: String,
    },
    TextEnd {
        id: EventId,
    },
    ReasoningStart {
        id: EventId,
    },
    ReasoningDelta {
        id: EventId,
        delta: String,
    },
    ReasoningEnd {
        id: EventId,
    },
    ToolInputAvailable {
        tool_call_id: String,
        tool_name: String,
        input: RawJson,
        provider_executed: bool,
    },
    ToolApprovalRequest {
        approval_id: String,
        tool_call_id: String,
    },
    ToolApprovalResponse {
        approval_id: String,
        approved: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    ToolOutputAvailable {
        tool_call_id: String,
        output: Value,
    },
    ToolOutputError {
        tool_call_id: String,
        error_text: String,
    },
    ToolOutputDenied {
        tool_call_id: String,
    },
    File {
        url: String,
        media_type: String,
        filename: String,
        /// Has the name again, for versions of the client that drop `filename`.
        provider_metadata: Value,
    },
    DataWarning {
        data: Value,
    },
    DataOutput {
        data: RawJson,
    },
    DataSteer {
        data: Value,
    },
    Finish {
        finish_reason: &'static str,
    },
    Abort,
    Error {
        error_text: String,
    },
}
