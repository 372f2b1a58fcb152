//! Reading what 0.1.0 stored. Nothing is rewritten, and nothing outside this file knows its shapes.
//!
//! Clients hold cursors, which count a record's place in its entry. So each record becomes exactly
//! one, and anything added goes after them all.

use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_domain::{
    content::{CallOutcome, Media, Part, ToolResult},
    log::{Body, Entry, OutputsUpdate, Record},
    resource::FileRef,
    session::State,
    settings::Settings,
    text::fit_file_name,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;

/// Format 1 kept a session's `model_id` in its state alone.
/// What was stored of a session's settings, brought up to date. Format 1 kept the model in the state
/// alone, and before format 3 every client tool went to sub-agents.
pub(crate) fn settings(json: &[u8], state: &State) -> Result<Settings> {
    let mut settings: serde_json::Map<String, Value> = serde_json::from_slice(json)?;
    settings.insert("model_id".to_owned(), state.model_id.as_str().into());
    let tools = settings.get_mut("tools").and_then(Value::as_array_mut);
    for tool in tools.into_iter().flatten().filter_map(Value::as_object_mut) {
        tool.entry("sub_agents").or_insert(true.into());
    }
    Ok(serde_json::from_value(settings.into())?)
}

pub(crate) fn entry(json: &[u8]) -> Result<Entry> {
    let mut entry: Value = serde_json::from_slice(json)?;
    let seq = entry["seq"].as_u64().unwrap_or_default();
    let records = entry.get_mut("records").and_then(Value::as_array_mut);
    for (position, record) in records.into_iter().flatten().enumerate() {
        if let Some(body) = record.get_mut("body") {
            *body = upgrade(body.take(), InlineImage { seq, position })?;
        }
    }
    let mut entry: Entry = serde_json::from_value(entry)?;
    if let Some(Record {
        id,
        body: Body::Prompt(prompt),
        ..
    }) = entry.records.first()
    {
        let placed = |(file, name): (&FileRef, String)| Record {
            id: id.sibling(),
            parent: None,
            body: Body::InputPlaced {
                file: file.id,
                name: Some(name),
            },
        };
        let placed: Vec<_> = prompt
            .files
            .iter()
            .zip(input_names(&prompt.files))
            .map(placed)
            .collect();
        entry.records.extend(placed);
    }
    Ok(entry)
}

#[derive(Deserialize)]
struct OldResult {
    call_id: String,
    content: String,
    is_error: bool,
    image: Option<OldImage>,
}

#[derive(Deserialize)]
struct OldImage {
    mime_type: String,
    base64: String,
}

fn upgrade(mut body: Value, place: InlineImage) -> Result<Value> {
    if body == "outputs_left" {
        return Ok(json!(Body::outputs(Default::default(), true)));
    }
    if let Some(outputs) = body.pointer_mut("/sandbox_ready/outputs") {
        let stamps = serde_json::from_value(outputs.take())?;
        return Ok(json!(Body::Outputs(OutputsUpdate {
            stamps,
            owed: true,
            lapses: true
        })));
    }
    // Each notice repeated the warning before it, which the model now hears by itself.
    if body.get("notice").is_some() {
        return Ok(json!(Body::Resumed));
    }
    if let Some(result) = body.get_mut("tool_result") {
        return Ok(json!(Body::ToolResult(tool_result(
            serde_json::from_value(result.take())?,
            place
        ))));
    }
    if let Some(reply) = body.get_mut("reply").and_then(Value::as_object_mut) {
        reply.insert("omitted_refused".to_owned(), true.into());
    }
    if let Some(block) = body.pointer_mut("/block/block")
        && let Some(data) = block.pointer("/redacted_thinking/data")
    {
        *block = json!({"opaque": {"item": {"type": "redacted_thinking", "data": data}}});
    }
    Ok(body)
}

fn tool_result(old: OldResult, place: InlineImage) -> ToolResult {
    // Only its words told how a call had failed.
    let outcome = match old.content.as_str() {
        _ if !old.is_error => CallOutcome::Succeeded,
        text if text.starts_with("This call was interrupted before") => CallOutcome::Interrupted,
        text if text.starts_with("This call was not run, because") => CallOutcome::NotRun,
        text if text.starts_with("The user denied this call") => CallOutcome::Denied,
        _ => CallOutcome::Failed,
    };
    let mut result = ToolResult::new(&old.call_id, outcome, old.content);
    result.content.extend(old.image.map(|image| {
        let size_bytes = image.base64.len() as u64 / 4 * 3;
        Part::Media(Media {
            name: place.name(),
            mime_type: image.mime_type,
            size_bytes,
        })
    }));
    result
}

/// Files were numbered within their message alone, and no record said so.
fn input_names(files: &[FileRef]) -> Vec<String> {
    let mut names = Vec::new();
    for (position, file) in files.iter().enumerate() {
        let numbered = (2..).map(|number| fit_file_name(&file.filename, &format!(" ({number})")));
        let numbered = numbered.filter(|name| {
            files[position..]
                .iter()
                .all(|later| later.filename != *name)
        });
        let mut candidates = std::iter::once(fit_file_name(&file.filename, "")).chain(numbered);
        names.extend(candidates.find(|name| !names.contains(name)));
    }
    names
}

/// An image was base64 inside its record. Its reference names that record.
#[derive(Clone, Copy)]
pub(crate) struct InlineImage {
    pub seq: u64,
    position: usize,
}

impl InlineImage {
    fn name(self) -> String {
        format!("entry-{}-{}", self.seq, self.position)
    }

    pub fn named(name: &str) -> Option<Self> {
        let (seq, position) = name.strip_prefix("entry-")?.split_once('-')?;
        Some(Self {
            seq: seq.parse().ok()?,
            position: position.parse().ok()?,
        })
    }

    /// `None` for base64 that an MCP server sent broken.
    pub fn bytes_in(self, entry_json: &[u8]) -> Result<Option<Vec<u8>>> {
        let entry: Value = serde_json::from_slice(entry_json)?;
        let base64 =
            entry["records"][self.position]["body"]["tool_result"]["image"]["base64"].as_str();
        Ok(base64.and_then(|base64| STANDARD.decode(base64).ok()))
    }
}

#[cfg(test)]
mod tests {
    use myelin_domain::id::{EventId, FileId, TurnId};

    use super::*;

    fn stored(bodies: &[Value]) -> Vec<u8> {
        let records: Vec<_> = bodies
            .iter()
            .map(|body| json!({"id": EventId::random(), "body": body}))
            .collect();
        let at = "2027-01-01T00:00:00Z";
        let entry = json!({"seq": 7, "prev": 6, "epoch": 1, "turn": TurnId::random(), "at": at, "records": records});
        entry.to_string().into_bytes()
    }

    fn bodies(json: &[u8]) -> Vec<Body> {
        entry(json)
            .unwrap()
            .records
            .into_iter()
            .map(|record| record.body)
            .collect()
    }

    #[test]
    fn records_that_no_longer_exist_keep_their_places() {
        let old = [
            json!({"notice": {"text": "Rolled back."}}),
            json!({"sandbox_ready": {"outputs": {"a.txt": "stamp"}}}),
            json!("outputs_left"),
            json!("workspace_saved"),
        ];
        let stamps = [("a.txt".to_owned(), Some("stamp".to_owned()))].into();
        let expected = [
            Body::Resumed,
            Body::Outputs(OutputsUpdate {
                stamps,
                owed: true,
                lapses: true,
            }),
            Body::outputs(Default::default(), true),
            Body::WorkspaceSaved,
        ];
        assert_eq!(bodies(&stored(&old)), expected);
    }

    #[test]
    fn an_inline_image_becomes_a_reference_to_its_record() {
        let image = json!({"mime_type": "image/png", "base64": STANDARD.encode("png")});
        let result = json!({"tool_result": {"call_id": "a", "content": "An image", "is_error": false, "image": image}});
        let json = stored(&[json!("started"), result]);
        let Body::ToolResult(result) = &bodies(&json)[1] else {
            panic!("no result")
        };
        let inline = InlineImage::named(&result.content[1].media().unwrap().name).unwrap();
        assert_eq!(
            (inline.seq, inline.bytes_in(&json).unwrap()),
            (7, Some(b"png".to_vec()))
        );
    }

    #[test]
    fn attachments_keep_the_names_that_the_model_was_told() {
        let file = |name| json!({"id": FileId::random(), "filename": name, "mime_type": "text/csv", "size_bytes": 1});
        let files = ["a.csv", "a.csv", "a (2).csv"].map(file);
        let prompt =
            json!({"prompt": {"content": "Hi", "files": files, "skills": [], "budget": {}}});
        let name = |body| {
            if let Body::InputPlaced { name, .. } = body {
                name
            } else {
                None
            }
        };
        let names: Vec<_> = bodies(&stored(&[prompt]))
            .into_iter()
            .filter_map(name)
            .collect();
        assert_eq!(names, ["a.csv", "a (3).csv", "a (2).csv"]);
    }
}
