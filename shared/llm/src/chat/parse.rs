//! The Chat Completions stream, in the several shapes that servers give it.

use myelin_domain::{
    content::{Block, Call},
    turn::{StopReason, Usage},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::{Error, Reply, Sink};

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    tool_calls: Option<Vec<Fragment>>,
}

#[derive(Deserialize)]
struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Default)]
pub(crate) struct Parser {
    thinking: Option<usize>,
    text: Option<usize>,
    refused: bool,
    /// Each call's index on the wire, and its block.
    calls: Vec<(Option<i64>, usize)>,
}

impl crate::reply::Parser for Parser {
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let chunk: Chunk = serde_json::from_str(data)
            .map_err(|_| Error::broken("sent a chunk that cannot be read"))?;
        if let Some(error) = chunk.error {
            return Err(Error::from_event(&error));
        }
        if let Some(usage) = chunk.usage {
            let count =
                |value: &Value| value.as_u64().map_or(0, |count| count.min(u32::MAX.into()));
            let cached = count(&usage["prompt_tokens_details"]["cached_tokens"])
                .max(count(&usage["prompt_cache_hit_tokens"]));
            let input_tokens = count(&usage["prompt_tokens"]);
            let output_tokens = count(&usage["completion_tokens"]);
            reply.usage = Usage {
                input_tokens,
                cached_input_tokens: cached,
                output_tokens,
            };
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(false);
        };
        let delta = choice.delta.unwrap_or_default();
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        if let Some(fragment) = filled(delta.reasoning_content).or(filled(delta.reasoning)) {
            let block = *self.thinking.get_or_insert_with(|| {
                reply.open(Block::Thinking {
                    text: String::new(),
                    signature: None,
                })
            });
            reply.extend(block, &fragment, sink);
        }
        let refusal = filled(delta.refusal);
        self.refused |= refusal.is_some();
        if let Some(fragment) = filled(delta.content).or(refusal) {
            let block = *self.text.get_or_insert_with(|| {
                reply.open(Block::Text {
                    text: String::new(),
                })
            });
            reply.extend(block, &fragment, sink);
        }
        for fragment in delta.tool_calls.into_iter().flatten().take(1000) {
            self.add_to_call(fragment, reply);
        }
        reply.stop = match filled(choice.finish_reason).as_deref() {
            None => reply.stop,
            Some("length") => Some(StopReason::MaxOutputTokens),
            Some("content_filter") => Some(StopReason::Refusal),
            Some("error" | "abort" | "insufficient_system_resource") => {
                return Err(Error::broken("gave up on its reply"));
            }
            Some(_) => Some(if self.refused {
                StopReason::Refusal
            } else {
                StopReason::EndTurn
            }),
        };
        Ok(false)
    }
}

impl Parser {
    /// Servers number calls by index, by id, by both or by neither, and some repeat the id, the name or a whole call.
    fn add_to_call(&mut self, fragment: Fragment, reply: &mut Reply) {
        let id = fragment.id.unwrap_or_default();
        let function = fragment.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            other => other.map(|value| value.to_string()).unwrap_or_default(),
        };
        reply.count(id.len() + name.len() + arguments.len());

        let continued = self.calls.iter().rev().find(|&&(index, block)| {
            let Block::Call(call) = &reply.blocks[block] else {
                return false;
            };
            let same_index = fragment.index.is_none() || fragment.index == index;
            let same_id = !id.is_empty() && id == call.id;
            // A fragment without a name cannot open a call, whatever id it carries.
            if same_index {
                same_id
                    || id.is_empty()
                    || call.id.is_empty()
                    || (name.is_empty() && index.is_some())
            } else {
                same_id && name.is_empty()
            }
        });
        if let Some(Block::Call(call)) = continued.map(|&(_, block)| &mut reply.blocks[block]) {
            let starts_afresh = arguments.is_empty() || arguments.trim_start().starts_with('{');
            let is_whole = starts_afresh
                && call.arguments.trim_end().ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
            let is_known = name.is_empty() || !id.is_empty() || fragment.index.is_some();
            let same_name = name.is_empty() || call.name.is_empty() || name == call.name;
            if is_whole
                && is_known
                && same_name
                && (arguments.is_empty() || arguments == call.arguments)
            {
                return;
            }
            if is_whole && name.is_empty() && call.arguments == "{}" {
                call.arguments.clear();
            }
            if name.is_empty() || (same_name && !is_whole) {
                call.arguments.push_str(&arguments);
                for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
                    if known.is_empty() {
                        *known = given;
                    }
                }
                return;
            }
        }
        self.calls.push((
            fragment.index,
            reply.open(Block::Call(Call {
                id,
                name,
                arguments,
            })),
        ));
    }
}
