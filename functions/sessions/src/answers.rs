//! Answering the calls that a turn waits on.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    id::SessionKey,
    limits::{MESSAGE_FILES, TEXT_CHARS},
    rules,
    turn::Answer,
};
use myelin_http::{App, Caller, Path, Result, Valid, op};
use myelin_service::{Principal, Service};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolResultIn {
    #[garde(length(min = 1, max = 256))]
    call_id: String,
    #[garde(length(chars, max = TEXT_CHARS))]
    #[schema(max_length = 100_000)]
    content: String,
    #[serde(default)]
    #[garde(skip)]
    is_error: bool,
    /// Images and PDFs among the project's files, to be shown with the result.
    #[serde(default)]
    #[garde(custom(rules::distinct(MESSAGE_FILES)))]
    #[schema(max_items = 20)]
    files: Vec<String>,
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalIn {
    #[garde(length(min = 1, max = 256))]
    call_id: String,
    #[garde(skip)]
    approve: bool,
    /// Told to the model with a denial.
    #[garde(length(chars, max = 10_000))]
    #[schema(max_length = 10_000)]
    reason: Option<String>,
}

impl ToolResultIn {
    /// The call's id, and its answer.
    pub async fn into_answer(
        self,
        service: &Service,
        caller: &Principal,
    ) -> Result<(String, Answer)> {
        let result = Answer::Result {
            content: self.content,
            is_error: self.is_error,
            files: service.result_files(caller, &self.files).await?,
        };
        Ok((self.call_id, result))
    }
}

impl ApprovalIn {
    /// The call's id, and its answer.
    pub fn into_answer(self) -> (String, Answer) {
        (
            self.call_id,
            Answer::Approval {
                approve: self.approve,
                reason: self.reason,
            },
        )
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct AnswerOut {
    call_id: String,
    /// Whether this was the last answer that the turn waited for.
    resumed: bool,
}

type Answered = Result<(StatusCode, Json<AnswerOut>)>;

async fn answer(
    service: App,
    caller: &Principal,
    key: SessionKey,
    (call_id, answer): (String, Answer),
) -> Answered {
    let resumed = service
        .answer(caller, key, &call_id, &answer, None)
        .await?
        .resumed;
    Ok((StatusCode::CREATED, Json(AnswerOut { call_id, resumed })))
}

/// Give the result of a tool that the client ran
///
/// Repeating an answer is harmless; a different answer to the same call is 409.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/tool_results", tag = "sessions", request_body = ToolResultIn,
    params(("session_id" = String, Path)),
    responses((status = 201, body = AnswerOut, description = "Recorded")),
)]
pub(crate) async fn post_tool_result(
    service: App,
    caller: Caller<op::PostResult>,
    Path(id): Path<String>,
    Valid(body): Valid<ToolResultIn>,
) -> Answered {
    let result = body.into_answer(&service, &caller).await?;
    answer(service, &caller, caller.session(&id)?, result).await
}

/// Approve or deny a call
///
/// Repeating an answer is harmless; a different answer to the same call is 409.
#[utoipa::path(
    post, path = "/v1/sessions/{session_id}/approvals", tag = "sessions", request_body = ApprovalIn,
    params(("session_id" = String, Path)),
    responses((status = 201, body = AnswerOut, description = "Recorded")),
)]
pub(crate) async fn post_approval(
    service: App,
    caller: Caller<op::Approve>,
    Path(id): Path<String>,
    Valid(body): Valid<ApprovalIn>,
) -> Answered {
    answer(service, &caller, caller.session(&id)?, body.into_answer()).await
}
