//! The stream of OpenAI's Responses API.

use myelin_domain::{
    content::{Block, Call},
    log::Channel,
    providers::Profile,
    turn::{StopReason, Usage},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Reply, Sink, reply::token_count};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    output_index: Option<u64>,
    item_id: Option<String>,
    delta: Value,
    item: Value,
    response: Value,
    error: Value,
}

/// An item of the response's output.
struct Item {
    index: Option<u64>,
    /// What llama.cpp, which gives no index, knows it by.
    id: Option<String>,
    /// The block that its deltas go to.
    position: usize,
    is_done: bool,
    is_reasoning: bool,
}

pub(crate) struct Parser<'a> {
    profile: &'a Profile,
    items: Vec<Item>,
    refused: bool,
}

fn id_of(item: &Value) -> Option<&str> {
    item["id"].as_str().or(item["call_id"].as_str())
}

impl crate::stream::Parser for Parser<'_> {
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error> {
        let event: Event =
            serde_json::from_str(data).map_err(|_| Error::unreadable(self.profile, data))?;
        match event
            .r#type
            .strip_prefix("response.")
            .unwrap_or(&event.r#type)
        {
            "output_item.added" => self.begin(&event, reply),
            "output_item.done" => self.finish(&event, reply, sink),
            "output_text.delta"
            | "reasoning_summary_text.delta"
            | "reasoning_text.delta"
            | "function_call_arguments.delta" => {
                self.extend(&event, event.delta.as_str(), reply, sink)
            }
            "refusal.delta" => {
                self.refused = true;
                self.extend(&event, event.delta.as_str(), reply, sink);
            }
            "reasoning_summary_part.added" => {
                let position = self.open_item(&event).map(|item| item.position);
                if let Some(position) =
                    position.filter(|&position| !reply.written(position).is_empty())
                {
                    reply.extend(position, "\n\n", sink);
                }
            }
            "completed" | "incomplete" => return self.end(&event.response, reply).map(|()| true),
            "failed" => return Err(Error::from_event(self.profile, &event.response["error"])),
            _ if !event.error.is_null() => {
                return Err(Error::from_event(self.profile, &event.error));
            }
            "error" => {
                return Err(Error::from_event(
                    self.profile,
                    &serde_json::from_str(data).unwrap_or_default(),
                ));
            }
            _ => {}
        }
        Ok(false)
    }

    fn may_be_silent(&self) -> bool {
        self.items
            .last()
            .is_some_and(|item| item.is_reasoning && !item.is_done)
    }
}

impl<'a> Parser<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            items: Vec::new(),
            refused: false,
        }
    }

    fn open_item(&mut self, event: &Event) -> Option<&mut Item> {
        let id = event.item_id.as_deref().or(id_of(&event.item));
        self.items
            .iter_mut()
            .rev()
            .filter(|item| !item.is_done)
            .find(|item| match event.output_index {
                Some(_) => item.index == event.output_index,
                None => item.id.as_deref() == id,
            })
    }

    fn begin(&mut self, event: &Event, reply: &mut Reply) {
        let item = &event.item;
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        let position = match item["type"].as_str() {
            Some("reasoning") => reply.open_text(Channel::Thinking),
            Some("message") => {
                if let Some(phase @ ("commentary" | "final_answer")) = item["phase"].as_str() {
                    reply.open(Block::Opaque {
                        item: json!({"type": "message", "phase": phase}),
                    });
                }
                reply.open_text(Channel::Message)
            }
            Some("function_call") => {
                let call = Call {
                    id: field("call_id"),
                    name: field("name"),
                    ..Call::default()
                };
                reply.count(call.id.len() + call.name.len());
                reply.open(Block::Call(call))
            }
            _ => return,
        };
        self.items.push(Item {
            index: event.output_index,
            id: id_of(item).map(str::to_owned),
            position,
            is_done: false,
            is_reasoning: item["type"] == "reasoning",
        });
    }

    fn extend(
        &mut self,
        event: &Event,
        fragment: Option<&str>,
        reply: &mut Reply,
        sink: &mut Sink,
    ) {
        if let Some(item) = self.open_item(event) {
            reply.extend(item.position, fragment.unwrap_or_default(), sink);
        }
    }

    /// Some servers send an item only whole, so what its deltas lacked is taken from here.
    fn finish(&mut self, event: &Event, reply: &mut Reply, sink: &mut Sink) {
        if self.open_item(event).is_none() {
            self.begin(event, reply);
        }
        let Some(open) = self.open_item(event) else {
            return;
        };
        open.is_done = true;
        let item = &event.item;
        let parts = item["content"].as_array().into_iter().flatten();
        let texts = parts.filter_map(|part| part["text"].as_str());
        let whole: String = texts.chain(item["arguments"].as_str()).collect();
        if let Some(rest) = whole.strip_prefix(reply.written(open.position)) {
            reply.extend(open.position, rest, sink);
        }
        if open.is_reasoning
            && let Some(item) = reasoning_to_keep(item)
        {
            reply.count(item.to_string().len());
            reply.open(Block::Opaque { item });
        }
    }

    fn end(&self, response: &Value, reply: &mut Reply) -> Result<(), Error> {
        let usage = &response["usage"];
        reply.usage = Usage {
            input_tokens: token_count(&usage["input_tokens"]),
            cached_input_tokens: token_count(&usage["input_tokens_details"]["cached_tokens"]),
            output_tokens: token_count(&usage["output_tokens"]),
            cache_write_input_tokens: token_count(
                &usage["input_tokens_details"]["cache_write_tokens"],
            ),
            cost_usd: None,
        };
        let reason = response["incomplete_details"]["reason"].as_str();
        reply.stop = Some(
            match reason
                .or(response["status"].as_str())
                .unwrap_or("completed")
            {
                "completed" if self.refused => StopReason::Refusal,
                "completed" => StopReason::EndTurn,
                "max_output_tokens" | "max_tokens" => StopReason::MaxOutputTokens,
                "content_filter" => StopReason::Refusal,
                reason => return Err(Error::unfinished(reason)),
            },
        );
        Ok(())
    }
}

/// An id alone is refused, since the provider has stored nothing under it. Servers of one's own
/// give their reasoning in the clear.
fn reasoning_to_keep(item: &Value) -> Option<Value> {
    let is_encrypted = item["encrypted_content"]
        .as_str()
        .is_some_and(|content| !content.is_empty());
    let is_clear = item["content"]
        .as_array()
        .is_some_and(|parts| !parts.is_empty());
    let field = if is_encrypted {
        "encrypted_content"
    } else {
        is_clear.then_some("content")?
    };
    let summary = item["summary"].as_array().cloned().unwrap_or_default();
    Some(json!({"type": "reasoning", "id": item["id"], "summary": summary, field: item[field]}))
}
