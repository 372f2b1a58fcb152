//! A response's messages and reasoning.

use std::mem::take;

use myelin_domain::{id::EventId, log::Channel, narration};

use super::{Output, Writing};
use crate::openai::{
    events::{Detail, Words},
    items::Status,
};

/// A background response's text goes out in pieces of this size, so that its numbering does not
/// depend on how the log's deltas were cut, or on whether it still has them.
const PIECE_BYTES: usize = 16;

impl Output {
    pub(super) fn start_part(&mut self, narration::Part { id, block, channel }: narration::Part) {
        let words = Words::of(channel);
        let position = self.open(
            block,
            self.place.item_id(words.id, id),
            (words.item)(Vec::new()),
        );
        let part = &(words.part)(String::new());
        self.inside(
            words.part_added,
            position,
            Some(words.index),
            Detail::Part { part },
        );
        self.writing = Some(Writing {
            position,
            channel,
            text: String::new(),
            sent: 0,
        });
    }

    pub(super) fn write(&mut self, text: &str) {
        let Some(mut writing) = self.writing.take() else {
            return;
        };
        writing.text.push_str(text);
        let piece = if self.is_background {
            PIECE_BYTES
        } else {
            text.len()
        };
        while piece > 0 && writing.sent + piece <= writing.text.len() {
            let end = writing.text.ceil_char_boundary(writing.sent + piece);
            self.send(&mut writing, end);
        }
        self.writing = Some(writing);
    }

    fn send(&mut self, writing: &mut Writing, end: usize) {
        let words = Words::of(writing.channel);
        let delta = &writing.text[std::mem::replace(&mut writing.sent, end)..end];
        if !delta.is_empty() {
            self.inside(
                words.delta,
                writing.position,
                Some(words.index),
                Detail::Delta {
                    delta,
                    logprobs: [],
                },
            );
        }
    }

    pub(super) fn end_part(&mut self) {
        let Some(mut writing) = self.writing.take() else {
            return;
        };
        let end = writing.text.len();
        self.send(&mut writing, end);
        let Writing {
            position,
            channel,
            text,
            ..
        } = writing;
        let words = Words::of(channel);
        self.inside(
            words.text_done,
            position,
            Some(words.index),
            Detail::Text {
                text: &text,
                logprobs: [],
            },
        );
        let part = (words.part)(text);
        self.inside(
            words.part_done,
            position,
            Some(words.index),
            Detail::Part { part: &part },
        );
        self.slots[position].item.kind = (words.item)(vec![part]);
        let status = if self.slots[position].is_void {
            Status::Incomplete
        } else {
            Status::Completed
        };
        self.close(position, status);
    }

    pub(super) fn void(&mut self, block: EventId) {
        self.slots
            .iter_mut()
            .for_each(|slot| slot.is_void |= slot.event == block);
        if self
            .writing
            .as_ref()
            .is_some_and(|writing| self.slots[writing.position].is_void)
        {
            self.end_part();
        }
    }

    pub(super) fn say(&mut self, id: EventId, channel: Channel, text: &str) {
        self.start_part(narration::Part {
            id,
            block: id,
            channel,
        });
        self.write(text);
        self.end_part();
    }

    /// Clients join a response's messages before they parse them, so other words go out as reasoning.
    pub(super) fn release_held(&mut self, channel: Channel) {
        for (id, text) in self.held.as_mut().map(take).unwrap_or_default() {
            self.say(id, channel, &text);
        }
    }
}
