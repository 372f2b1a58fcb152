//! Taking a conversation back to before a turn that a later message replaces.

use super::conversation::Conversation;
use crate::{id::TurnId, log::Replaced};

impl Conversation {
    /// A summary that was made since cannot be undone here. The conversation then starts afresh, and
    /// says what it lacks.
    pub(super) fn rewind(&mut self, replaced: &Replaced) {
        let position = self
            .items
            .iter()
            .position(|item| item.id == replaced.message);
        let Some(position) = position.filter(|position| *position >= self.compacted) else {
            *self = Self::default();
            self.lacks_before = Some(replaced.back_to);
            return;
        };
        self.items.truncate(position);
        self.accepted = self.accepted.min(position);
        self.prompt_tokens = 0;
        self.suspects
            .retain(|id| self.items.iter().any(|item| item.id == *id));
    }

    /// The turn before which the conversation has to be read from the log, and given to `follow_on`.
    pub fn lacks_before(&self) -> Option<TurnId> {
        self.lacks_before
    }

    pub fn follow_on(&mut self, earlier: Conversation) {
        if self.accepted == 0 {
            self.accepted = earlier.accepted;
            self.suspects.extend(earlier.suspects);
        } else {
            self.accepted += earlier.items.len();
        }
        self.compacted = earlier.compacted;
        self.items.splice(..0, earlier.items);
        self.lacks_before = None;
    }
}
