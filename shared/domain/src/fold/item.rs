//! One thing that was said in a conversation.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    content::{Block, Call, Media, Part, ToolResult},
    id::EventId,
    log::Preview,
    resource::{FileRef, Skill},
    time::Time,
};

const WITHHELD: &str = "[Left out: the model's provider refused requests that held this.]";
const MEDIA_WITHHELD: &str =
    "[An image or a PDF is left out: the model's provider refused requests that held it.]";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// The record that said it.
    pub id: EventId,
    pub said: Said,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Request(Request),
    /// The platform's own words.
    Note(String),
    Summary(String),
    Reply {
        model: String,
        blocks: Vec<Block>,
    },
    Result(ToolResult),
}

/// The user's message, or a sub-agent's task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub skills: Vec<Skill>,
    pub sent_at: Option<Time>,
    pub output_schema: Option<Value>,
    /// Whether it joined a turn that another had opened.
    pub is_steer: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub file: FileRef,
    pub place: Place,
    /// `None` until a worker has looked at the file.
    pub preview: Option<Preview>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Pending,
    /// Its name in `inputs/`.
    Named(String),
    Missing,
}

impl Attachment {
    pub fn media(&self) -> Option<&Media> {
        match self.preview.as_ref()? {
            Preview::Shown(media) => Some(media),
            Preview::Nothing | Preview::NotShown(_) => None,
        }
    }
}

impl Item {
    pub fn attachments(&self) -> &[Attachment] {
        match &self.said {
            Said::Request(request) => &request.attachments,
            Said::Result(_) | Said::Note(_) | Said::Summary(_) | Said::Reply { .. } => &[],
        }
    }

    pub(super) fn attachments_mut(&mut self) -> &mut [Attachment] {
        match &mut self.said {
            Said::Request(request) => &mut request.attachments,
            Said::Result(_) | Said::Note(_) | Said::Summary(_) | Said::Reply { .. } => &mut [],
        }
    }

    pub fn media(&self) -> impl DoubleEndedIterator<Item = &Media> {
        let parts: &[Part] = match &self.said {
            Said::Result(result) => &result.content,
            Said::Request(_) | Said::Note(_) | Said::Summary(_) | Said::Reply { .. } => &[],
        };
        let attached = self.attachments().iter().filter_map(Attachment::media);
        attached.chain(parts.iter().filter_map(Part::media))
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.said, Said::Reply { .. })
    }

    pub(super) fn withhold_whole(&mut self) {
        match &mut self.said {
            Said::Request(_) | Said::Note(_) | Said::Summary(_) => {
                self.said = Said::Note(WITHHELD.to_owned())
            }
            Said::Result(result) => result.content = vec![Part::Text(WITHHELD.to_owned())],
            // Its calls stay, without their arguments, since their results refer to them.
            Said::Reply { blocks, .. } => {
                let calls = blocks.iter().filter_map(Block::call);
                let calls = calls.map(|call| {
                    Block::Call(Call {
                        arguments: "{}".to_owned(),
                        ..call.clone()
                    })
                });
                let placeholder = Block::Text {
                    text: WITHHELD.to_owned(),
                };
                *blocks = std::iter::once(placeholder).chain(calls).collect();
            }
        }
    }

    pub(super) fn withhold_media(&mut self) {
        for attachment in self.attachments_mut() {
            if let Some(media) = attachment.media() {
                attachment.preview = Some(Preview::NotShown(media.kind()));
            }
        }
        if let Said::Result(result) = &mut self.said {
            for part in result
                .content
                .iter_mut()
                .filter(|part| part.media().is_some())
            {
                *part = Part::Text(MEDIA_WITHHELD.to_owned());
            }
        }
    }

    pub(super) fn drop_signed_thinking(&mut self) {
        if let Said::Reply { blocks, .. } = &mut self.said {
            blocks.retain(|block| !block.is_signed_thinking());
        }
    }
}
