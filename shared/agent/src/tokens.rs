//! Estimating tokens without a tokenizer.

use myelin_domain::{content::Block, model::Model, to_json, turn::Usage};
use myelin_llm::{CallResult, Inline, Message, Reply, Request};

/// Tokenizers differ, so a token is taken to be this few bytes. That also holds for Chinese, at
/// three bytes a character.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
/// A PDF may be far more, which the provider's own count then shows.
const MEDIA_BYTES: usize = 1600 * BYTES_PER_TOKEN;
/// What a message or a call takes besides its text.
const FRAMING_BYTES: usize = 24;

/// The tokens that a prompt may have.
pub(crate) fn room(model: &Model) -> usize {
    (model.context_window - model.output_reserve()) as usize
}

/// The size of messages, with `measure` for each text in them.
fn size_of(messages: &[Message], measure: fn(&str) -> usize) -> usize {
    let of_block = |block: &&Block| match block {
        Block::Text { text } | Block::Thinking { text, .. } => measure(text),
        Block::Call(call) => FRAMING_BYTES + call.name.len() + measure(&call.arguments),
        Block::Opaque { item } => item.to_string().len(),
    };
    let of_result = |result: &CallResult| {
        FRAMING_BYTES + measure(&result.text) + result.media.len() * MEDIA_BYTES
    };
    let of_message = |message: &Message| match message {
        Message::User(text) | Message::Note(text) | Message::Quoted(text) => measure(text),
        Message::Attached(_) => MEDIA_BYTES,
        Message::Assistant { blocks, .. } => blocks.iter().map(of_block).sum(),
        Message::Results(results) => results.iter().map(of_result).sum(),
    };
    messages
        .iter()
        .map(|message| FRAMING_BYTES + of_message(message))
        .sum()
}

/// Many tokenizers give each digit a token of its own.
fn with_digits_as_tokens(text: &str) -> usize {
    text.len() + text.bytes().filter(u8::is_ascii_digit).count() * (BYTES_PER_TOKEN - 1)
}

/// What the provider has reported of a reply, and for the rest a low guess of four bytes a token.
pub(crate) fn estimate_usage(request: Request, reply: &Reply) -> Usage {
    let fixed = request.system.len() + to_json(&request.tools).len();
    let read = (fixed + size_of(request.messages, str::len)) as u64 / 4;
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

/// Whether a prompt that its provider found too long has a new PDF, and little else. A summary would
/// then cost the conversation its detail for nothing.
pub(crate) fn is_full_of_new_pdf(request: Request) -> bool {
    let has_pdf = |message: &Message| match message {
        Message::Attached(media) => media.is_pdf(),
        Message::Results(results) => results
            .iter()
            .flat_map(|result| &result.media)
            .any(Inline::is_pdf),
        Message::User(_) | Message::Note(_) | Message::Quoted(_) | Message::Assistant { .. } => {
            false
        }
    };
    let mut new = request
        .messages
        .iter()
        .rev()
        .take_while(|message| !matches!(message, Message::Assistant { .. }));
    new.any(has_pdf)
        && size_of(request.messages, str::len) < room(request.model) * BYTES_PER_TOKEN / 2
}

/// Whether the prompt nears the window, and enough of it could go for a summary to help. `reported`
/// is the provider's own count of the prompt before its latest reply, or zero.
pub(crate) fn is_nearly_full(request: Request, reported: u64) -> bool {
    let messages = request.messages;
    let room = room(request.model) * BYTES_PER_TOKEN;
    let latest_reply = messages
        .iter()
        .rposition(|message| matches!(message, Message::Assistant { .. }));
    let (counted, new) = messages.split_at(latest_reply.unwrap_or(0));
    let counted = size_of(counted, str::len);
    let reported = reported as usize * BYTES_PER_TOKEN;
    let new = size_of(new, with_digits_as_tokens);
    if counted.max(reported) + new <= room / 3 {
        return false;
    }
    let fixed = request.system.len() + to_json(&request.tools).len();
    let whole = (fixed + counted).max(reported) + new;
    // A summary replaces neither the latest message nor what came with it.
    let from_message = messages
        .iter()
        .rposition(|message| matches!(message, Message::User(_)));
    let from_message = &messages[from_message.unwrap_or(messages.len())..];
    let message = from_message
        .split(|message| matches!(message, Message::Assistant { .. }))
        .next();
    let kept = fixed + size_of(message.unwrap_or_default(), with_digits_as_tokens);
    whole > room / 10 * 9 && whole.saturating_sub(kept) > room / 3
}
