//! A reply as it arrives, whichever wire format it is in.

use myelin_domain::{
    content::Block,
    log::Channel,
    turn::{StopReason, Usage},
};
use serde_json::Value;

/// Told of a block, and its position, whenever more of it has been written.
pub type Sink<'a> = dyn FnMut(usize, &Block) + Send + 'a;

/// Filled in as the stream arrives, so that a caller who stops waiting keeps what came.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub stop: Option<StopReason>,
    /// The provider wants to be asked for the rest.
    pub paused: bool,
    /// The provider took the request only without its earlier signed thinking.
    pub dropped_thinking: bool,
    bytes: usize,
}

/// Bounded, so that no provider's figure can overflow a sum.
pub(crate) fn token_count(value: &Value) -> u64 {
    value.as_u64().map_or(0, |count| count.min(u32::MAX.into()))
}

impl Reply {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn open(&mut self, block: Block) -> usize {
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    pub(crate) fn open_text(&mut self, channel: Channel) -> usize {
        let text = String::new();
        self.open(match channel {
            Channel::Thinking => Block::Thinking {
                text,
                signature: None,
            },
            Channel::Message => Block::Text { text },
        })
    }

    pub(crate) fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// All that `extend` has added to a block.
    pub(crate) fn written(&self, position: usize) -> &str {
        self.blocks[position].written()
    }

    pub(crate) fn extend(&mut self, position: usize, fragment: &str, sink: &mut Sink) {
        self.count(fragment.len());
        match &mut self.blocks[position] {
            Block::Text { text } | Block::Thinking { text, .. } => text.push_str(fragment),
            Block::Call(call) => call.arguments.push_str(fragment),
            Block::Opaque { .. } => return,
        }
        if !fragment.is_empty() {
            sink(position, &self.blocks[position]);
        }
    }
}
