//! What a model is asked, in no provider's format. It borrows from the conversation where it can.

use std::borrow::Cow;

use myelin_domain::{config::Model, content::Block, tools::ToolSpec};

/// A provider accepts any list of these in which each reply's calls are followed by their results.
#[derive(Clone, Debug, PartialEq)]
pub enum Message<'a> {
    User(Cow<'a, str>),
    /// The platform's own words, in their tags. They go on the user's side.
    Note(Cow<'a, str>),
    /// Text on the user's side that neither the user nor the platform wrote, such as a summary.
    Quoted(Cow<'a, str>),
    Assistant {
        model: &'a str,
        blocks: Vec<&'a Block>,
    },
    Results(Vec<CallResult<'a>>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallResult<'a> {
    pub call_id: &'a str,
    pub text: Cow<'a, str>,
    pub is_error: bool,
    pub images: Vec<Image<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Image<'a> {
    pub mime_type: &'a str,
    pub base64: &'a str,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub messages: &'a [Message<'a>],
    pub tools: &'a [ToolSpec],
    pub thinking: bool,
    /// A limit below the model's own.
    pub max_output_tokens: Option<u32>,
    /// Names the conversation, for providers that route by it to their cache.
    pub cache_key: &'a str,
}

impl Request<'_> {
    pub(crate) fn upstream_model(&self) -> &str {
        self.model.upstream_model.as_ref().unwrap_or(&self.model.id)
    }
}
