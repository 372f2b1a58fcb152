//! What a model is asked, in no provider's format. It borrows from the conversation where it can.

use std::borrow::Cow;

use myelin_domain::{
    content::{Block, PDF},
    model::Model,
    settings::Effort,
    tools::ToolSpec,
};
use serde_json::Value;

/// A provider accepts any list of these in which each reply's calls are followed by their results.
#[derive(Clone, Debug, PartialEq)]
pub enum Message<'a> {
    User(Cow<'a, str>),
    /// The platform's own words, in their tags. They go on the user's side.
    Note(Cow<'a, str>),
    /// Text on the user's side that neither the user nor the platform wrote, such as a summary.
    Quoted(Cow<'a, str>),
    /// An image or a PDF that came with the user's message.
    Attached(Inline<'a>),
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
    pub media: Vec<Inline<'a>>,
}

/// An image or a PDF, with its content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inline<'a> {
    pub mime_type: &'a str,
    pub base64: &'a str,
}

impl Inline<'_> {
    /// OpenAI wants a name for a PDF. The real one is in the text beside it.
    pub(crate) const PDF_NAME: &'static str = "document.pdf";

    pub fn is_pdf(&self) -> bool {
        self.mime_type == PDF
    }

    pub(crate) fn data_url(&self) -> Value {
        ["data:", self.mime_type, ";base64,", self.base64]
            .concat()
            .into()
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub messages: &'a [Message<'a>],
    pub tools: &'a [ToolSpec],
    pub thinking: bool,
    pub effort: Option<Effort>,
    /// The provider is asked to enforce it where it can. The caller must still check the answer.
    pub output_schema: Option<&'a Value>,
    /// A limit below the model's own.
    pub max_output_tokens: Option<u32>,
    /// Names the conversation, for providers that route by it to their cache.
    pub cache_key: &'a str,
}
