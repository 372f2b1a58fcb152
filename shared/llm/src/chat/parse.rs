//! The Chat Completions stream, in the several shapes that servers give it.

use myelin_domain::{
    content::Block,
    log::Channel,
    providers::Profile,
    turn::{StopReason, Usage},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    DETAILS,
    calls::{Calls, Fragment},
};
use crate::{Error, Reply, Sink, reply::token_count};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
    /// Where Kimi puts it.
    usage: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Delta {
    /// A string, or from Mistral a list of parts.
    #[serde(default)]
    content: Value,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<Fragment>>,
}

pub(crate) struct Parser<'a> {
    profile: &'a Profile,
    /// The positions of the reply's blocks, once it has them.
    thinking: Option<usize>,
    text: Option<usize>,
    details: Option<usize>,
    refused: bool,
    calls: Calls,
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn usage_of(usage: &Value) -> Usage {
    let input_tokens = token_count(&usage["prompt_tokens"]);
    let cached = [
        &usage["prompt_tokens_details"]["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
    ];
    // Gemini and xAI count thinking only in the total.
    let beyond_input = token_count(&usage["total_tokens"]).saturating_sub(input_tokens);
    Usage {
        input_tokens,
        cached_input_tokens: cached.into_iter().map(token_count).max().unwrap_or(0),
        output_tokens: token_count(&usage["completion_tokens"]).max(beyond_input),
        cache_write_input_tokens: token_count(
            &usage["prompt_tokens_details"]["cache_write_tokens"],
        ),
        cost_usd: None,
    }
}

impl crate::stream::Parser for Parser<'_> {
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let chunk: Chunk =
            serde_json::from_str(data).map_err(|_| Error::unreadable(self.profile, data))?;
        let mut groq = chunk.x_groq.unwrap_or_default();
        if let Some(error) = chunk
            .error
            .as_ref()
            .or(groq.get("error"))
            .filter(|error| !error.is_null())
        {
            return Err(Error::from_event(self.profile, error));
        }
        let mut choice = chunk.choices.into_iter().flatten().next();
        let usages = [
            chunk.usage,
            groq.get_mut("usage").map(Value::take),
            choice.as_mut().and_then(|choice| choice.usage.take()),
        ];
        if let Some(usage) = usages.iter().flatten().find(|usage| usage.is_object()) {
            reply.usage = usage_of(usage);
        }
        if let Some(choice) = choice {
            self.add_delta(choice.delta.unwrap_or_default(), reply, sink);
            if let Some(reason) = filled(choice.finish_reason) {
                reply.stop = Some(self.stop_for(&reason.to_lowercase())?);
            }
        }
        Ok(false)
    }
}

impl<'a> Parser<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            thinking: None,
            text: None,
            details: None,
            refused: false,
            calls: Calls::default(),
        }
    }

    fn stop_for(&self, reason: &str) -> Result<StopReason, Error> {
        let is_among =
            |words: &[String]| words.iter().any(|word| word.eq_ignore_ascii_case(reason));
        // Gemini follows its reason with a colon and a detail.
        let is_refusal =
            is_among(&self.profile.refusal_words) || reason.starts_with("content_filter");
        match reason {
            "length" | "max_tokens" | "model_length" => Ok(StopReason::MaxOutputTokens),
            "model_context_window_exceeded" => Err(Error::Overflow),
            _ if is_refusal || self.refused => Ok(StopReason::Refusal),
            _ if is_among(&self.profile.finish_words) => Ok(StopReason::EndTurn),
            _ => Err(Error::unfinished(reason)),
        }
    }

    fn add_delta(&mut self, delta: Delta, reply: &mut Reply, sink: &mut Sink) {
        if let Some(fragment) = filled(delta.reasoning_content).or(filled(delta.reasoning)) {
            self.write(Channel::Thinking, &fragment, reply, sink);
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.add_detail(detail, reply);
        }
        self.add_content(Channel::Message, &delta.content, reply, sink);
        if let Some(refusal) = filled(delta.refusal) {
            self.refused = true;
            self.write(Channel::Message, &refusal, reply, sink);
        }
        for fragment in delta.tool_calls.into_iter().flatten().take(1000) {
            let position = self.calls.add(fragment, reply);
            sink(position, &reply.blocks[position]);
        }
    }

    fn add_content(
        &mut self,
        channel: Channel,
        content: &Value,
        reply: &mut Reply,
        sink: &mut Sink,
    ) {
        self.write(channel, content.as_str().unwrap_or_default(), reply, sink);
        for part in content.as_array().into_iter().flatten() {
            self.add_content(Channel::Thinking, &part["thinking"], reply, sink);
            self.add_content(channel, &part["text"], reply, sink);
        }
    }

    fn write(&mut self, channel: Channel, fragment: &str, reply: &mut Reply, sink: &mut Sink) {
        if fragment.is_empty() {
            return;
        }
        let block = match channel {
            Channel::Thinking => &mut self.thinking,
            Channel::Message => &mut self.text,
        };
        let position = *block.get_or_insert_with(|| reply.open_text(channel));
        reply.extend(position, fragment, sink);
    }

    /// OpenRouter streams each detail in pieces, and wants it back in one.
    fn add_detail(&mut self, piece: Map<String, Value>, reply: &mut Reply) {
        reply.count(myelin_domain::to_json(&piece).len());
        let empty = || Block::Opaque {
            item: json!({"type": DETAILS, DETAILS: []}),
        };
        let position = *self.details.get_or_insert_with(|| reply.open(empty()));
        let Block::Opaque { item } = &mut reply.blocks[position] else {
            return;
        };
        let Value::Array(details) = &mut item[DETAILS] else {
            return;
        };
        let is_continued = |last: &&mut Value| {
            let is_sealed = ["signature", "data"]
                .iter()
                .any(|seal| last[seal].as_str().is_some_and(|seal| !seal.is_empty()));
            !is_sealed
                && ["type", "index"]
                    .iter()
                    .all(|&key| last.get(key) == piece.get(key))
        };
        let Some(last) = details.last_mut().filter(is_continued) else {
            return details.push(piece.into());
        };
        for (key, value) in piece {
            match (key.as_str(), &mut last[&key], value) {
                ("text" | "summary", Value::String(so_far), Value::String(more)) => {
                    so_far.push_str(&more)
                }
                (_, _, Value::Null) => {}
                (_, field, value) => *field = value,
            }
        }
    }
}
