//! Finding what to leave out of a conversation that its provider refuses.

use super::{
    conversation::Conversation,
    item::{Item, Said},
};
use crate::{content::MediaKind, log::Withheld, turn::FailureKind};

/// How many suspects are tried one at a time, before all of them together.
const SUSPECTS_TRIED_ALONE: usize = 8;

impl Conversation {
    /// Leaves out the attached images and the PDFs that the model has not answered, if there are any.
    /// A provider may well refuse one, or find it too long, and the agent can still open the file.
    pub fn without_new_files(&self) -> Option<Withheld> {
        let has_file = |item: &&Item| {
            let is_attached = !item.attachments().is_empty();
            item.media()
                .any(|media| is_attached || media.kind() == MediaKind::Pdf)
        };
        let media: Vec<_> = self
            .unanswered()
            .iter()
            .filter(has_file)
            .map(|item| item.id)
            .collect();
        (!media.is_empty()).then_some(Withheld {
            whole: Vec::new(),
            media,
        })
    }

    pub fn was_refused_before(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Ways to leave suspects out of a request that is refused again, the smallest loss first.
    pub fn omissions(&self) -> Vec<Withheld> {
        let suspects: Vec<_> = self
            .items
            .iter()
            .filter(|item| self.suspects.contains(&item.id))
            .collect();
        if suspects.is_empty() {
            return Vec::new();
        }
        let has_media = |item: &&Item| item.media().next().is_some();
        let is_input = |item: &&Item| !item.is_reply() && !matches!(item.said, Said::Note(_));
        let new_media: Vec<_> = suspects
            .iter()
            .copied()
            .filter(has_media)
            .map(|item| item.id)
            .collect();
        let all_media: Vec<_> = self
            .items
            .iter()
            .filter(has_media)
            .map(|item| item.id)
            .collect();
        let inputs: Vec<_> = suspects
            .iter()
            .copied()
            .filter(is_input)
            .map(|item| item.id)
            .collect();

        let whole = |whole| Withheld {
            whole,
            media: Vec::new(),
        };
        let media = |media| Withheld {
            whole: Vec::new(),
            media,
        };
        let mut candidates = vec![media(new_media)];
        candidates.extend(
            inputs
                .iter()
                .rev()
                .take(SUSPECTS_TRIED_ALONE)
                .map(|&id| whole(vec![id])),
        );
        let others = suspects
            .iter()
            .map(|item| item.id)
            .filter(|id| !inputs.contains(id))
            .collect();
        candidates.extend([whole(inputs), whole(others), whole(self.suspects.clone())]);
        candidates.push(media(all_media.clone()));
        candidates.push(Withheld {
            whole: self.suspects.clone(),
            media: all_media,
        });

        let mut omissions = Vec::new();
        for candidate in candidates {
            if candidate != Withheld::default() && !omissions.contains(&candidate) {
                omissions.push(candidate);
            }
        }
        omissions
    }

    /// Whether this leaves out nothing but media that the provider has never accepted.
    pub fn is_only_suspect_media(&self, withheld: &Withheld) -> bool {
        withheld.whole.is_empty() && withheld.media.iter().all(|id| self.suspects.contains(id))
    }

    pub fn withhold(&mut self, withheld: &Withheld) {
        for item in &mut self.items {
            if withheld.whole.contains(&item.id) {
                item.withhold_whole();
            } else if withheld.media.contains(&item.id) {
                item.withhold_media();
            }
        }
    }

    /// A refusal may be about anything that was new. Of other failures only an image can be the cause.
    pub(super) fn suspect_unanswered(&mut self, failure: FailureKind) {
        for item in &self.items[self.accepted..] {
            let may_be_cause =
                failure == FailureKind::ModelRejected || item.media().next().is_some();
            if may_be_cause && !self.suspects.contains(&item.id) {
                self.suspects.push(item.id);
            }
        }
    }
}
