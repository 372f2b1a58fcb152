//! A response's calls: those that we run, and those that it asks its client about.

use myelin_domain::{content::ToolResult, log::Channel, narration::KnownCall, turn::Needs};
use serde_json::json;

use super::{Output, Slot};
use crate::openai::{
    events::Detail,
    items::{Kind, OurCall, Status},
};

impl Output {
    pub(super) fn run(&mut self, KnownCall { event, call, .. }: &KnownCall) {
        self.release_held(Channel::Thinking);
        let approval_request_id = self.approved.get(&call.id).cloned();
        let kind = Kind::McpCall {
            call: OurCall::of(call),
            output: None,
            error: None,
            approval_request_id,
        };
        self.open(*event, self.place.item_id("mcp", *event), kind);
    }

    pub(super) fn finish_call(&mut self, known: &KnownCall, result: &ToolResult) {
        if !known.has_run {
            return;
        }
        // A sub-agent's call can outlast the response that it began in.
        let is_open =
            |slot: &Slot| slot.event == known.event && slot.item.status == Status::InProgress;
        let position = self.slots.iter().rposition(is_open).unwrap_or_else(|| {
            self.run(known);
            self.slots.len() - 1
        });
        if let Kind::McpCall { output, error, .. } = &mut self.slots[position].item.kind {
            match result.is_error() {
                true => {
                    *error =
                        Some(json!({"type": "mcp_tool_execution_error", "content": result.text()}))
                }
                false => *output = Some(result.text()),
            }
        }
        self.close(
            position,
            if result.is_error() {
                Status::Failed
            } else {
                Status::Completed
            },
        );
    }

    pub(super) fn ask(
        &mut self,
        KnownCall {
            event, call, asked, ..
        }: &KnownCall,
    ) {
        if *asked == Some(Needs::Approval) {
            let kind = Kind::McpApprovalRequest(OurCall::of(call));
            let position = self.open(*event, self.place.item_id("mcpr", *event), kind);
            return self.close(position, Status::Completed);
        }
        let kind = Kind::function_call(self.place.item_id("call", *event), call);
        let Kind::FunctionCall {
            call_id,
            name,
            arguments,
        } = kind.clone()
        else {
            return;
        };
        let begun = Kind::FunctionCall {
            call_id,
            name: name.clone(),
            arguments: String::new(),
        };
        let position = self.open(*event, self.place.item_id("fc", *event), begun);
        self.inside(
            "response.function_call_arguments.delta",
            position,
            None,
            Detail::Delta {
                delta: &arguments,
                logprobs: [],
            },
        );
        self.inside(
            "response.function_call_arguments.done",
            position,
            None,
            Detail::Arguments {
                name: &name,
                arguments: &arguments,
            },
        );
        self.slots[position].item.kind = kind;
        self.close(position, Status::Completed);
    }
}
