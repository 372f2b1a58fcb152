//! What goes into every job and what comes out of it.

use axum::{
    Json,
    extract::Request,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use myelin_domain::text::clip;
use myelin_http::{ApiError, read_body, sse};
use myelin_service::Error;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[derive(Serialize)]
pub(crate) struct JobResponse {
    pub answer: Value,
    pub success: bool,
    pub metadata: Value,
}

impl JobResponse {
    pub fn answer(answer: Value) -> Self {
        Self {
            answer,
            success: true,
            metadata: json!({}),
        }
    }

    /// A business failure, which travels as HTTP 200.
    pub fn failure(answer: impl Into<String>) -> Self {
        Self {
            answer: answer.into().into(),
            success: false,
            metadata: json!({}),
        }
    }

    pub fn not_found(session: &str) -> Self {
        Self::failure(format!("KeyError: 'Agent session not found: {session}'"))
    }

    fn frame(&self) -> String {
        #[derive(Serialize)]
        struct Frame<'a> {
            kind: &'a str,
            #[serde(flatten)]
            result: &'a JobResponse,
        }
        let mut out = String::new();
        sse::push_frame(
            &mut out,
            "result",
            &Frame {
                kind: "result",
                result: self,
            },
        );
        out
    }
}

/// Whether a call came to `/jobs/{name}` or to `/jobs/{name}/events`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Plain,
    Streamed,
}

impl Mode {
    pub fn content_type(self) -> &'static str {
        match self {
            Mode::Plain => "application/json",
            Mode::Streamed => sse::EVENT_STREAM,
        }
    }

    /// What keeps a long reply alive. JSON may begin with any number of spaces.
    pub fn filler(self) -> &'static str {
        match self {
            Mode::Plain => " ",
            Mode::Streamed => sse::COMMENT,
        }
    }

    /// The end of a long reply.
    pub fn last_chunk(self, result: &JobResponse) -> String {
        match self {
            Mode::Plain => myelin_domain::to_json(result),
            Mode::Streamed => result.frame(),
        }
    }

    /// The reply to a job that is already over.
    pub fn finished(self, result: JobResponse) -> Response {
        match self {
            Mode::Plain => Json(result).into_response(),
            Mode::Streamed => {
                sse::respond(sse::EVENT_STREAM, futures::stream::iter([result.frame()]))
            }
        }
    }
}

/// An HTTP error, as `{"detail": …}`.
pub(crate) struct Refusal {
    status: StatusCode,
    pub detail: Value,
    retry_after: Option<u64>,
}

impl Refusal {
    pub fn new(status: StatusCode, detail: impl Into<Value>) -> Self {
        Self {
            status,
            detail: detail.into(),
            retry_after: None,
        }
    }

    pub fn invalid(detail: impl Into<Value>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        let (status, body, retry_after) = error.describe();
        let detail = if status == StatusCode::UNAUTHORIZED {
            "Invalid bearer token".to_owned()
        } else {
            body.message
        };
        Self {
            status,
            detail: detail.into(),
            retry_after,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        ApiError::from(error).into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.status,
            self.retry_after
                .map(|seconds| [(header::RETRY_AFTER, seconds)]),
            Json(json!({"detail": self.detail})),
        )
            .into_response()
    }
}

pub(crate) struct Envelope {
    pub arguments: Map<String, Value>,
    pub target: Option<String>,
}

fn fault(kind: &str, place: Value, message: &str, input: Value) -> Value {
    json!({"type": kind, "loc": place, "msg": message, "input": input})
}

impl Envelope {
    pub async fn read(request: Request) -> Result<Self, Refusal> {
        let content_type = request
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|value| value.to_str().ok());
        let is_json = content_type.is_some_and(|value| value.to_lowercase().contains("json"));
        let body = read_body(request).await?;
        let refuse = |fault: Value| Refusal::invalid(vec![fault]);
        if body.is_empty() {
            return Err(refuse(fault(
                "missing",
                json!(["body"]),
                "Field required",
                Value::Null,
            )));
        }
        let parsed = if is_json {
            serde_json::from_slice(&body)
        } else {
            Ok(clip(&String::from_utf8_lossy(&body), 200).into())
        };
        let fields = match parsed {
            Ok(Value::Object(fields)) => fields,
            Ok(other) => {
                let message = "Input should be a valid dictionary or object to extract fields from";
                return Err(refuse(fault(
                    "model_attributes_type",
                    json!(["body"]),
                    message,
                    other,
                )));
            }
            Err(error) => {
                let earlier_lines: usize = body
                    .split_inclusive(|&byte| byte == b'\n')
                    .take(error.line().saturating_sub(1))
                    .map(<[u8]>::len)
                    .sum();
                let offset = earlier_lines + error.column().saturating_sub(1);
                let mut fault = fault(
                    "json_invalid",
                    json!(["body", offset]),
                    "JSON decode error",
                    json!({}),
                );
                fault["ctx"] = json!({"error": error.to_string()});
                return Err(refuse(fault));
            }
        };
        let mut envelope = Self {
            arguments: Map::new(),
            target: None,
        };
        let mut faults = Vec::new();
        for (name, value) in fields {
            let place = json!(["body", name]);
            match (name.as_str(), value) {
                ("arguments", Value::Object(arguments)) => envelope.arguments = arguments,
                ("arguments", other) => faults.push(fault(
                    "dict_type",
                    place,
                    "Input should be a valid dictionary",
                    other,
                )),
                ("target", Value::String(target)) => envelope.target = Some(target),
                ("target", Value::Null) => {}
                ("target", other) => faults.push(fault(
                    "string_type",
                    place,
                    "Input should be a valid string",
                    other,
                )),
                (_, other) => faults.push(fault(
                    "extra_forbidden",
                    place,
                    "Extra inputs are not permitted",
                    other,
                )),
            }
        }
        faults.truncate(20);
        if faults.is_empty() {
            Ok(envelope)
        } else {
            Err(Refusal::invalid(faults))
        }
    }
}
