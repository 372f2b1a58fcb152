//! The Anthropic Messages stream.

use std::collections::HashMap;

use myelin_domain::{
    content::{Block, Call},
    log::Channel,
    providers::Profile,
    turn::{StopReason, Usage},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Reply, Sink};

#[derive(Deserialize)]
struct Event {
    r#type: String,
    #[serde(default)]
    index: u64,
    delta: Option<Delta>,
    content_block: Option<Value>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
}

pub(crate) struct Parser<'a> {
    profile: &'a Profile,
    /// By wire index, since blocks can overlap: each open block's position, and its signature so far.
    open: HashMap<u64, (usize, String)>,
    /// Uncached, cache-written and cache-read input, and output. Later events overwrite what they mention.
    tokens: [u64; 4],
}

impl crate::stream::Parser for Parser<'_> {
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error> {
        let event: Event =
            serde_json::from_str(data).map_err(|_| Error::unreadable(self.profile, data))?;
        let delta = event.delta.unwrap_or_default();
        match event.r#type.as_str() {
            "message_start" => self.note_usage(&event.message.unwrap_or_default()["usage"], reply),
            "content_block_start" => {
                reply.count(data.len());
                self.start(
                    event.index,
                    &event.content_block.unwrap_or_default(),
                    reply,
                    sink,
                );
            }
            "content_block_delta" => {
                let Some((position, signature)) = self.open.get_mut(&event.index) else {
                    return Ok(false);
                };
                if let Some(part) = delta.signature {
                    reply.count(part.len());
                    signature.push_str(&part);
                }
                reply.extend(
                    *position,
                    &delta
                        .text
                        .or(delta.thinking)
                        .or(delta.partial_json)
                        .unwrap_or_default(),
                    sink,
                );
            }
            "content_block_stop" => {
                if let Some((position, whole)) = self.open.remove(&event.index)
                    && let Block::Thinking { signature, .. } = &mut reply.blocks[position]
                {
                    *signature = Some(whole).filter(|whole| !whole.is_empty());
                }
            }
            "message_delta" => {
                self.note_usage(&event.usage.unwrap_or_default(), reply);
                if let Some(reason) = delta.stop_reason {
                    reply.paused = reason == "pause_turn";
                    reply.stop = Some(self.stop_for(&reason)?);
                }
            }
            "message_stop" => return Ok(true),
            "error" => {
                return Err(Error::from_event(
                    self.profile,
                    &event.error.unwrap_or_default(),
                ));
            }
            _ => {}
        }
        Ok(false)
    }
}

impl<'a> Parser<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            open: HashMap::new(),
            tokens: [0; 4],
        }
    }

    fn stop_for(&self, reason: &str) -> Result<StopReason, Error> {
        let is_among = |words: &[String]| words.iter().any(|word| word == reason);
        match reason {
            "max_tokens" => Ok(StopReason::MaxOutputTokens),
            "model_context_window_exceeded" => Err(Error::Overflow),
            "pause_turn" => Ok(StopReason::EndTurn),
            _ if is_among(&self.profile.refusal_words) => Ok(StopReason::Refusal),
            _ if is_among(&self.profile.finish_words) => Ok(StopReason::EndTurn),
            _ => Err(Error::unfinished(reason)),
        }
    }

    fn start(&mut self, index: u64, block: &Value, reply: &mut Reply, sink: &mut Sink) {
        let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
        let (position, first) = match block["type"].as_str() {
            Some("text") => (reply.open_text(Channel::Message), field("text")),
            Some("thinking") => (reply.open_text(Channel::Thinking), field("thinking")),
            Some("redacted_thinking") => (
                reply.open(Block::Opaque {
                    item: block.clone(),
                }),
                String::new(),
            ),
            Some("tool_use") => {
                let whole = block["input"].as_object().filter(|input| !input.is_empty());
                let call = Call {
                    id: field("id"),
                    name: field("name"),
                    ..Call::default()
                };
                (
                    reply.open(Block::Call(call)),
                    whole.map(myelin_domain::to_json).unwrap_or_default(),
                )
            }
            _ => return,
        };
        reply.extend(position, &first, sink);
        self.open.insert(index, (position, field("signature")));
    }

    fn note_usage(&mut self, usage: &Value, reply: &mut Reply) {
        let names = [
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
            "output_tokens",
        ];
        for (count, name) in self.tokens.iter_mut().zip(names) {
            *count = usage[name].as_u64().unwrap_or(*count).min(u32::MAX.into());
        }
        let [uncached, written, read, output_tokens] = self.tokens;
        reply.usage = Usage {
            input_tokens: uncached + written + read,
            cached_input_tokens: read,
            cache_write_input_tokens: written,
            output_tokens,
            cost_usd: None,
        };
    }
}
