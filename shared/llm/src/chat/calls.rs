//! Putting calls together from the fragments of a Chat Completions stream.

use myelin_domain::content::{Block, Call};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::Reply;

#[derive(Deserialize)]
pub(super) struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

/// Each call's index on the wire, and its block.
#[derive(Default)]
pub(super) struct Calls(Vec<(Option<i64>, usize)>);

impl Calls {
    /// Servers number calls by index, by id, by both or by neither, and some repeat the id, the name or a whole call.
    /// Gives the position of the block that it went to.
    pub fn add(&mut self, fragment: Fragment, reply: &mut Reply) -> usize {
        let id = fragment.id.unwrap_or_default();
        let function = fragment.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            other => other.map(|value| value.to_string()).unwrap_or_default(),
        };
        let extra_content = fragment.extra_content;
        let extra_bytes = extra_content
            .as_ref()
            .map_or(0, |extra| extra.to_string().len());
        reply.count(id.len() + name.len() + arguments.len() + extra_bytes);

        let continued = self.0.iter().rev().find(|&&(index, block)| {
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
        if let Some(&(_, position)) = continued
            && let Block::Call(call) = &mut reply.blocks[position]
        {
            if call.extra_content.is_none() && (name.is_empty() || id == call.id) {
                call.extra_content.clone_from(&extra_content);
            }
            let starts_afresh = arguments.is_empty() || arguments.trim_start().starts_with('{');
            let is_whole = starts_afresh
                && call.arguments.trim_end().ends_with('}')
                && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
            let is_known = name.is_empty() || !id.is_empty() || fragment.index.is_some();
            let same_name = name.is_empty() || call.name.is_empty() || name == call.name;
            // The server repeats a call that it has finished.
            if is_whole
                && is_known
                && same_name
                && (arguments.is_empty() || arguments == call.arguments)
            {
                return position;
            }
            // It opened the call with `{}`, and only now sends the real arguments.
            if is_whole && name.is_empty() && call.arguments == "{}" {
                call.arguments.clear();
            }
            // A piece of this call. Anything else is a new call under the same index.
            if name.is_empty() || (same_name && !is_whole) {
                call.arguments.push_str(&arguments);
                for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
                    if known.is_empty() {
                        *known = given;
                    }
                }
                return position;
            }
        }
        let position = reply.open(Block::Call(Call {
            id,
            name,
            arguments,
            extra_content,
            provider_id: None,
        }));
        self.0.push((fragment.index, position));
        position
    }
}
