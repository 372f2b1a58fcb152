//! Estimating tokens without a tokenizer.

use myelin_domain::{config::Model, content::Block, tools::ToolSpec, turn::Usage};
use myelin_llm::{CallResult, Message, Reply};

/// Tokenizers differ, so a token is taken to be this few bytes. That also holds for Chinese, at
/// three bytes a character.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
const TOKENS_PER_IMAGE: usize = 1600;
/// What a message or a call takes besides its text.
const FRAMING_BYTES: usize = 24;

/// The tokens that a prompt may have.
pub(crate) fn room(model: &Model) -> usize {
    (model.context_window - model.output_reserve()) as usize
}

fn bytes_of(message: &Message) -> usize {
    let of_block = |block: &&Block| match block {
        Block::Text { text } | Block::Thinking { text, .. } => text.len(),
        Block::Call(call) => FRAMING_BYTES + call.name.len() + call.arguments.len(),
        Block::Opaque { item } => item.to_string().len(),
    };
    let of_result = |result: &CallResult| {
        FRAMING_BYTES + result.text.len() + result.images.len() * TOKENS_PER_IMAGE * BYTES_PER_TOKEN
    };
    let content = match message {
        Message::User(text) | Message::Note(text) | Message::Quoted(text) => text.len(),
        Message::Assistant { blocks, .. } => blocks.iter().map(of_block).sum(),
        Message::Results(results) => results.iter().map(of_result).sum(),
    };
    FRAMING_BYTES + content
}

/// What the provider has reported of an unfinished reply, and for the rest a low guess of four
/// bytes a token.
pub(crate) fn estimate_usage(system: &str, messages: &[Message], reply: &Reply) -> Usage {
    let read = (system.len() + messages.iter().map(bytes_of).sum::<usize>()) as u64 / 4;
    let written = reply.bytes().div_ceil(4) as u64;
    Usage {
        input_tokens: if reply.usage.input_tokens > 0 {
            reply.usage.input_tokens
        } else {
            read
        },
        output_tokens: reply.usage.output_tokens.max(written),
        ..reply.usage
    }
}

/// Whether the prompt nears the window, and enough of it could go for a summary to help.
pub(crate) fn is_nearly_full(
    model: &Model,
    system: &str,
    tools: &[ToolSpec],
    messages: &[Message],
) -> bool {
    let room = room(model) * BYTES_PER_TOKEN;
    let said: usize = messages.iter().map(bytes_of).sum();
    let request = messages
        .iter()
        .rfind(|message| matches!(message, Message::User(_)))
        .map_or(0, bytes_of);
    let is_full = || system.len() + myelin_domain::to_json(&tools).len() + said > room / 10 * 9;
    said - request > room / 3 && is_full()
}
