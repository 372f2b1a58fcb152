//! A turn as the messages that the client would have built from its stream.

use myelin_domain::{
    id::EventId,
    log::Prompt,
    narration::Narrator,
    projection::{Update, UpdateKind},
    session::State,
};
use serde_json::{Value, json};

use super::{chunk::Chunk, chunker::Chunker, links::Links};

/// The client's own id for it, if it came from one.
pub fn message_id(event: EventId, prompt: &Prompt) -> String {
    let own = prompt
        .origin
        .as_ref()
        .and_then(|origin| origin["message_id"].as_str());
    own.map_or_else(|| event.to_string(), str::to_owned)
}

/// The user's message and the assistant's, each if it has any part.
pub fn of_turn(turn: Vec<Update>, links: &Links, state: &State) -> Vec<Value> {
    let mut messages = Vec::new();
    let Some(first) = turn.first() else {
        return messages;
    };
    let turn_id = first.turn;
    if let UpdateKind::Message(prompt) = &first.kind {
        let files = prompt.files.iter().cloned();
        let files = files.map(|file| json!(links.part(file.id, file.filename, file.mime_type)));
        let text =
            (!prompt.content.is_empty()).then(|| json!({"type": "text", "text": prompt.content}));
        let parts: Vec<_> = files.chain(text).collect();
        messages.push(json!({"id": message_id(first.id, prompt), "role": "user", "parts": parts}));
    }
    let mut chunker = Chunker::replaying(links.clone(), state);
    for beat in Narrator::default().tell(turn) {
        chunker.tell(beat);
    }
    let mut parts = Vec::new();
    chunker
        .chunks
        .into_iter()
        .for_each(|chunk| apply(&mut parts, chunk));
    // The SDK's validation takes no approval on a call that waits for its result.
    for part in parts
        .iter_mut()
        .filter(|part| part["state"] == "input-available")
    {
        part.as_object_mut()
            .map(|fields| fields.shift_remove("approval"));
    }
    messages.push(json!({"id": turn_id, "role": "assistant", "parts": parts}));
    messages.retain(|message| message["parts"][0].is_object());
    messages
}

fn apply(parts: &mut Vec<Value>, chunk: Chunk) {
    match chunk {
        Chunk::StartStep => parts.push(json!({"type": "step-start"})),
        Chunk::TextDelta { delta, .. } => {
            parts.push(json!({"type": "text", "text": delta, "state": "done"}))
        }
        Chunk::ReasoningDelta { id, delta } => {
            parts.push(json!({"type": "reasoning", "id": id, "text": delta, "state": "done"}))
        }
        Chunk::ToolInputAvailable {
            tool_call_id,
            tool_name,
            input,
            provider_executed,
        } => {
            let part = json!({
                "type": format!("tool-{tool_name}"),
                "toolCallId": tool_call_id,
                "state": "input-available",
                "input": input,
                "providerExecuted": provider_executed,
            });
            match parts
                .iter_mut()
                .rfind(|earlier| earlier["toolCallId"] == tool_call_id)
            {
                Some(approved) if approved["state"] == "approval-responded" => {
                    approved["state"] = part["state"].clone();
                    approved["providerExecuted"] = provider_executed.into();
                }
                _ => parts.push(part),
            }
        }
        Chunk::ToolApprovalRequest {
            approval_id,
            tool_call_id,
        } => advance(
            parts,
            &tool_call_id,
            "approval-requested",
            Some(("approval", json!({"id": approval_id}))),
        ),
        Chunk::ToolApprovalResponse {
            approval_id,
            approved,
            reason,
        } => {
            let mut approval = json!({"id": approval_id, "approved": approved});
            reason
                .into_iter()
                .for_each(|reason| approval["reason"] = reason.into());
            advance(
                parts,
                &approval_id,
                "approval-responded",
                Some(("approval", approval)),
            )
        }
        Chunk::ToolOutputAvailable {
            tool_call_id,
            output,
        } => advance(
            parts,
            &tool_call_id,
            "output-available",
            Some(("output", output)),
        ),
        Chunk::ToolOutputError {
            tool_call_id,
            error_text,
        } => advance(
            parts,
            &tool_call_id,
            "output-error",
            Some(("errorText", error_text.into())),
        ),
        Chunk::ToolOutputDenied { tool_call_id } => {
            advance(parts, &tool_call_id, "output-denied", None)
        }
        Chunk::File { .. }
        | Chunk::DataWarning { .. }
        | Chunk::DataOutput { .. }
        | Chunk::DataSteer { .. } => parts.push(json!(chunk)),
        Chunk::Error { error_text } => {
            parts.push(json!({"type": "data-error", "data": {"message": error_text}}))
        }
        // Stored text comes as one delta.
        Chunk::TextStart { .. }
        | Chunk::TextEnd { .. }
        | Chunk::ReasoningStart { .. }
        | Chunk::ReasoningEnd { .. }
        | Chunk::Start { .. }
        | Chunk::FinishStep
        | Chunk::ResetStep
        | Chunk::Finish { .. }
        | Chunk::Abort => {}
    }
}

fn advance(parts: &mut [Value], call_id: &str, state: &str, field: Option<(&str, Value)>) {
    let part = parts.iter_mut().rfind(|part| part["toolCallId"] == call_id);
    let Some(part) = part.and_then(Value::as_object_mut) else {
        return;
    };
    // The SDK's validation takes an error only beside an approval that was granted.
    if state == "output-error"
        && part
            .get("approval")
            .is_some_and(|approval| approval["approved"] != true)
    {
        part.shift_remove("approval");
    }
    part.insert("state".to_owned(), state.into());
    part.extend(field.map(|(name, value)| (name.to_owned(), value)));
}
