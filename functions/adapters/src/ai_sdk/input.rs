//! Reading the client's messages.

use myelin_domain::{
    content::{Call, CallOutcome, ToolResult},
    id::FileId,
    import::Past,
    to_json,
    turn::{Answer, Needs, PendingCall},
};
use myelin_service::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::links::FILES_PATH;
use crate::content::{Attachment, Content, Intake, approval};

#[derive(Deserialize)]
pub struct UiMessage {
    pub id: String,
    pub role: Role,
    parts: Vec<UiPart>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Tools' parts are named after their tools, so this has the fields of every kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UiPart {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    tool_name: Option<String>,
    state: Option<String>,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    output: Value,
    error_text: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    approved: Option<bool>,
    reason: Option<String>,
}

impl UiPart {
    fn attachment(&self) -> Result<Attachment> {
        let url = self.url.as_deref().unwrap_or_default();
        let link = url
            .split_once(FILES_PATH)
            .filter(|_| !url.starts_with("data:"));
        let id = link.map_or(url, |(_, link)| link.split('.').next().unwrap_or_default());
        match id.parse::<FileId>() {
            Ok(_) => Ok(Attachment::Stored(id.to_owned())),
            Err(_) => Attachment::from_url("parts.url", self.filename.clone(), url),
        }
    }

    /// What came of a call, if anything has.
    fn outcome(&self) -> Option<(CallOutcome, String)> {
        Some(match (self.state.as_deref()?, &self.output) {
            ("output-available", Value::String(text)) => (CallOutcome::Succeeded, text.clone()),
            ("output-available", json) => (CallOutcome::Succeeded, to_json(json)),
            ("output-error", _) => (
                CallOutcome::Failed,
                self.error_text.clone().unwrap_or_default(),
            ),
            ("output-denied", _) => (CallOutcome::Denied, "The user denied this call.".to_owned()),
            _ => return None,
        })
    }

    fn past(self) -> Vec<Past> {
        let outcome = self.outcome();
        let name = self
            .tool_name
            .or(self.r#type.strip_prefix("tool-").map(str::to_owned));
        let (Some(id), Some(name)) = (self.tool_call_id, name) else {
            return Vec::from_iter(self.text.filter(|_| self.r#type == "text").map(Past::Text));
        };
        let result =
            outcome.map(|(outcome, text)| Past::Result(ToolResult::new(&id, outcome, text)));
        let call = Call {
            id,
            name,
            arguments: to_json(&self.input),
            ..Call::default()
        };
        [Past::Call(call, Needs::Result)]
            .into_iter()
            .chain(result)
            .collect()
    }
}

impl UiMessage {
    pub fn origin(&self) -> Option<Box<Value>> {
        Some(Box::new(json!({"message_id": self.id})))
    }

    pub fn content(&self) -> Result<Content> {
        let mut content = Content::default();
        for part in &self.parts {
            match part.r#type.as_str() {
                "text" => content.texts.extend(part.text.clone()),
                "file" => content.files.push(part.attachment()?),
                _ => {}
            }
        }
        content.check("messages")?;
        Ok(content)
    }

    pub fn calls_with_results(&self) -> Vec<String> {
        let parts = self.parts.iter().filter(|part| part.outcome().is_some());
        parts.filter_map(|part| part.tool_call_id.clone()).collect()
    }

    /// Tells the model of each in its place. True if there were any.
    pub fn leave_out_hosted_files(&mut self) -> bool {
        let is_hosted = |part: &&mut UiPart| {
            part.r#type == "file"
                && part
                    .url
                    .as_ref()
                    .is_some_and(|url| url.starts_with("http") && !url.contains(FILES_PATH))
        };
        let mut has_any = false;
        for part in self.parts.iter_mut().filter(is_hosted) {
            part.r#type = "text".to_owned();
            part.text = Some("[A file was here. It is not shown to you.]".to_owned());
            has_any = true;
        }
        has_any
    }

    /// What it says to a call that waits.
    pub fn answer(&self, pending: &PendingCall) -> Result<Option<Answer>> {
        let is_it = |part: &&UiPart| part.tool_call_id.as_ref() == Some(&pending.call_id);
        let Some(part) = self.parts.iter().rfind(is_it) else {
            return Ok(None);
        };
        match (pending.needs, &part.approval, part.outcome()) {
            (
                Needs::Approval,
                Some(Approval {
                    approved: Some(approve),
                    reason,
                }),
                _,
            ) => approval(*approve, reason.clone()).map(Some),
            (Needs::Result, _, Some((outcome, content))) => {
                Content::of(content.clone()).check("parts.output")?;
                let is_error = outcome != CallOutcome::Succeeded;
                Ok(Some(Answer::Result {
                    content,
                    is_error,
                    files: Vec::new(),
                }))
            }
            _ => Ok(None),
        }
    }

    pub async fn into_past(self, intake: &mut Intake<'_>) -> Result<Vec<Past>> {
        if self.role == Role::Assistant {
            return Ok(self.parts.into_iter().flat_map(UiPart::past).collect());
        }
        let mut prompt = intake.prompt(&mut self.content()?).await?;
        prompt.origin = self.origin();
        Ok(vec![Past::Message(prompt)])
    }
}
