//! What a tool gives back.

use myelin_domain::{content::CallOutcome, resource::FileRef};

use crate::media::Prepared;

/// A failure is an output too: the model reads it and decides what to do.
pub(crate) struct Output {
    pub text: String,
    pub outcome: CallOutcome,
    pub enclosures: Vec<Enclosure>,
}

/// What a result has besides text.
pub(crate) enum Enclosure {
    Ready(Prepared),
    /// Bytes of any kind, and the extension that a file of them should have.
    Raw(Vec<u8>, &'static str),
    /// One of the project's files, which the client named.
    Upload(FileRef),
}

impl Output {
    pub fn new(outcome: CallOutcome, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            outcome,
            enclosures: Vec::new(),
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Succeeded, text)
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Failed, text)
    }
}
