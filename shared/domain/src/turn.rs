//! What a turn asks for, uses and ends with.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use crate::usage::Usage;
use crate::{json::RawJson, resource::FileRef};

/// What a message allows its turn to spend, sub-agents included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub max_steps: Option<u32>,
    pub max_tokens: Option<u64>,
}

impl Budget {
    pub fn limit_steps(&mut self, most: u32) {
        self.max_steps = Some(self.max_steps.map_or(most, |own| own.min(most)));
    }

    pub fn limit_tokens(&mut self, most: u64) {
        self.max_tokens = Some(self.max_tokens.map_or(most, |own| own.min(most)));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    MaxOutputTokens,
    MaxSteps,
    MaxTokens,
    Refusal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The provider kept failing, stalling or sending what cannot be read.
    ModelError,
    /// The provider refused the deployment's credentials.
    ModelAuth,
    /// The provider's account is out of credit, or stayed rate limited.
    ModelQuota,
    /// The provider refused this request.
    ModelRejected,
    ContextOverflow,
    SandboxError,
    WorkerLost,
    WaitExpired,
    TurnTooLong,
    UnknownModel,
    /// The answer still broke the `output_schema` after two repairs.
    InvalidOutput,
    /// The model kept making one call that kept failing.
    RepeatedCall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    #[serde(rename = "type")]
    pub kind: FailureKind,
    pub message: String,
    /// The HTTP status that the provider answered with, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_status: Option<u16>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            provider_status: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed(StopReason),
    Cancelled,
    Failed(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RetryReason {
    ModelError,
    WorkerLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    McpUnavailable,
    InputMissing,
    SkillMissing,
    FileNotDelivered,
    WorkspaceNotSaved,
    WorkspaceRolledBack,
    TextWithheld,
    SummaryFailed,
    NoAnswer,
    ToolLeftOut,
    InputNotShown,
    SetupFailed,
    NetworkUnavailable,
    ProcessesEnded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Needs {
    Result,
    Approval,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PendingCall {
    pub call_id: String,
    pub needs: Needs,
}

/// A call that a turn waits on, with what a client needs to answer it.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct WaitingCall {
    pub call_id: String,
    pub name: String,
    #[schema(value_type = Value)]
    pub input: RawJson,
    pub needs: Needs,
}

/// What a client said to a call that waited for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Result {
        content: String,
        is_error: bool,
        /// Images and PDFs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<FileRef>,
    },
    Approval {
        approve: bool,
        reason: Option<String>,
    },
}

impl Answer {
    pub fn meets(&self) -> Needs {
        match self {
            Answer::Result { .. } => Needs::Result,
            Answer::Approval { .. } => Needs::Approval,
        }
    }
}
