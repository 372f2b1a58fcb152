//! Items, as responses and lists have them.

use myelin_domain::{content::Call, id::FileId, log::Prompt, resource::FileRef};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    listing::Listing,
    tools::{clients_name, mcp_parts},
};

pub const PAGE: usize = 100;
/// The `server_label` of our own tools. Clients would try to run a call of any other type.
pub const OUR_LABEL: &str = "myelin";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    InProgress,
    Completed,
    Incomplete,
    Failed,
    Cancelled,
}

#[derive(Clone, Serialize)]
pub struct Item {
    pub id: String,
    pub status: Status,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Kind {
    Message {
        role: &'static str,
        content: Vec<Part>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'static str>,
    },
    Reasoning {
        summary: Vec<Part>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: String,
        output: String,
    },
    McpCall {
        #[serde(flatten)]
        call: OurCall,
        output: Option<String>,
        error: Option<Value>,
        approval_request_id: Option<String>,
    },
    McpApprovalRequest(OurCall),
    McpApprovalResponse {
        approval_request_id: String,
        approve: bool,
        reason: Option<String>,
    },
}

#[derive(Clone, Serialize)]
pub struct OurCall {
    server_label: String,
    name: String,
    arguments: String,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    OutputText {
        text: String,
        annotations: [(); 0],
        logprobs: [(); 0],
    },
    SummaryText {
        text: String,
    },
    InputText {
        text: String,
    },
    InputImage {
        file_id: FileId,
        detail: &'static str,
    },
    InputFile {
        file_id: FileId,
        filename: String,
    },
}

impl Part {
    pub fn output(text: String) -> Self {
        Self::OutputText {
            text,
            annotations: [],
            logprobs: [],
        }
    }

    fn of_file(file: &FileRef) -> Self {
        match file.mime_type.starts_with("image/") {
            true => Self::InputImage {
                file_id: file.id,
                detail: "auto",
            },
            false => Self::InputFile {
                file_id: file.id,
                filename: file.filename.clone(),
            },
        }
    }
}

/// Clients parse them, and a model may write none at all.
fn arguments_of(call: &Call) -> String {
    match call.arguments.trim() {
        "" => "{}".to_owned(),
        _ => call.arguments.clone(),
    }
}

impl OurCall {
    pub fn of(call: &Call) -> Self {
        let (label, name) = mcp_parts(&call.name).unwrap_or((OUR_LABEL, clients_name(&call.name)));
        Self {
            server_label: label.to_owned(),
            name: name.to_owned(),
            arguments: arguments_of(call),
        }
    }
}

impl Kind {
    pub fn function_call(call_id: String, call: &Call) -> Self {
        Self::FunctionCall {
            call_id,
            name: clients_name(&call.name).to_owned(),
            arguments: arguments_of(call),
        }
    }

    /// `None` for the blank message that an imported turn may begin with.
    pub fn of_user(prompt: &Prompt) -> Option<Self> {
        let text = (!prompt.content.is_empty()).then(|| Part::InputText {
            text: prompt.content.clone(),
        });
        let content: Vec<_> = text
            .into_iter()
            .chain(prompt.files.iter().map(Part::of_file))
            .collect();
        (!content.is_empty()).then_some(Self::Message {
            role: "user",
            content,
            phase: None,
        })
    }

    pub fn is_input(&self) -> bool {
        matches!(
            self,
            Self::Message { role: "user", .. }
                | Self::FunctionCallOutput { .. }
                | Self::McpApprovalResponse { .. }
        )
    }

    pub fn is_call(&self) -> bool {
        matches!(
            self,
            Self::FunctionCall { .. } | Self::McpCall { .. } | Self::McpApprovalRequest(_)
        )
    }
}

impl Item {
    pub fn completed(id: String, kind: Kind) -> Self {
        Self {
            id,
            status: Status::Completed,
            kind,
        }
    }
}

pub fn list(listing: Listing) -> axum::Json<Value> {
    axum::Json(json!({
        "object": "list",
        "data": listing.data,
        "first_id": listing.first.unwrap_or_default(),
        "last_id": listing.last.unwrap_or_default(),
        "has_more": listing.has_more,
    }))
}
