//! What a tool gives back.

use myelin_domain::content::CallOutcome;

/// A failure is an output too: the model reads it and decides what to do.
pub(crate) struct Output {
    pub text: String,
    pub outcome: CallOutcome,
    pub images: Vec<OutputImage>,
}

pub(crate) struct OutputImage {
    pub mime_type: String,
    pub bytes: Vec<u8>,
}

impl Output {
    pub fn new(outcome: CallOutcome, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            outcome,
            images: Vec::new(),
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Succeeded, text)
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Failed, text)
    }
}
