//! What a tool gives back.

use std::time::Duration;

use myelin_domain::{content::CallOutcome, resource::FileRef};

use crate::{media::Prepared, rations::Bulk};

/// A failure is an output too: the model reads it and decides what to do.
pub(crate) struct Output {
    pub text: String,
    pub outcome: CallOutcome,
    pub enclosures: Vec<Enclosure>,
    /// Whether the text is to be stored as it is, however long.
    pub is_final: bool,
    pub duration: Option<Duration>,
    /// Held until a large output has been put away.
    pub bulk: Option<Bulk>,
}

/// What a result has besides text.
pub(crate) enum Enclosure {
    Ready(Prepared),
    /// Bytes of any kind, and the extension that a file of them should have.
    Raw(Vec<u8>, &'static str),
    /// One of the project's files, which the client named.
    Upload(FileRef),
}

impl Enclosure {
    pub fn of_type(bytes: Vec<u8>, mime_type: Option<&str>) -> Self {
        let known = mime_type.filter(|&label| label != "application/octet-stream");
        let extensions = known
            .and_then(mime_guess::get_mime_extensions_str)
            .unwrap_or_default();
        let is_subtype =
            |extension: &&&str| known.is_some_and(|label| label.ends_with(**extension));
        let extension = extensions.iter().find(is_subtype).or(extensions.first());
        Self::Raw(bytes, extension.unwrap_or(&"bin"))
    }
}

impl Output {
    pub fn new(outcome: CallOutcome, text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            outcome,
            enclosures: Vec::new(),
            is_final: false,
            duration: None,
            bulk: None,
        }
    }

    pub fn whole(self) -> Self {
        Self {
            is_final: true,
            ..self
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Succeeded, text)
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallOutcome::Failed, text)
    }
}

pub(crate) fn whole_output_is_in(path: &str) -> String {
    format!("\n[The whole output is in {path}]")
}
