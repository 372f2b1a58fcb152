//! Model providers behind one call: Chat Completions, Anthropic Messages, and the built-in scripted model.

mod anthropic;
mod chat;
mod client;
mod error;
mod reply;
mod scripted;

use myelin_domain::{
    config::Model,
    log::{Block, ToolResult},
    session::ToolSpec,
};

pub use client::{CallOptions, Client};
pub use error::Error;
pub use reply::{Reply, Sink, read_reply};

/// Opens what Myelin itself adds to a user's side of the conversation.
pub const NOTE_TAG: &str = "<myelin>";

/// A provider accepts any list of these in which each reply's calls are followed by their results.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant { model: String, blocks: Vec<Block> },
    Results(Vec<ToolResult>),
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    pub thinking: bool,
    /// A limit below the model's own.
    pub max_output_tokens: Option<u32>,
    /// Names the conversation, for providers that route by it to their cache.
    pub cache_key: &'a str,
}

impl Request<'_> {
    fn upstream_model(&self) -> &str {
        self.model.upstream_model.as_ref().unwrap_or(&self.model.id)
    }
}
