//! What a session's writer has done lately, for readers in the same process.
//!
//! Readers take from it at their own pace, so none can hold the writer up. One that falls behind
//! reads the store.

use std::{collections::VecDeque, sync::Arc};

use myelin_domain::{fragments::Fragments, log::Entry, projection::BlockRef};

const ENTRIES_KEPT: usize = 8;

#[derive(Default)]
pub(crate) struct Feed {
    /// Committed entries, oldest first. Another process may have written some in between.
    recent: VecDeque<Arc<Entry>>,
    /// What the model has streamed since the last of them.
    unstored: Fragments,
}

pub(crate) enum News<'a> {
    None,
    Entries(Vec<Arc<Entry>>),
    /// The next entry exists, but only in the store.
    Missed,
    /// The reader has every entry.
    Text {
        last: &'a Entry,
        unstored: &'a Fragments,
    },
}

impl Feed {
    pub fn add_entry(&mut self, entry: Entry, has_readers: bool) {
        if self.recent.back().is_some_and(|last| last.seq >= entry.seq) {
            return;
        }
        if entry.is_permanent() {
            self.unstored = Fragments::default();
        } else {
            self.unstored.remove_first(entry.delta_bytes());
        }
        if !has_readers {
            self.recent.clear();
        } else if self.recent.len() == ENTRIES_KEPT {
            self.recent.pop_front();
        }
        self.recent.push_back(Arc::new(entry));
    }

    /// The text of a worker that has been replaced is dropped.
    pub fn add_text(&mut self, epoch: u64, block: BlockRef, text: &str) {
        if self.recent.back().is_some_and(|last| last.epoch == epoch) {
            self.unstored.push(block, text);
        }
    }

    /// For a reader whose next entry is `seq`.
    pub fn news(&self, seq: u64) -> News<'_> {
        match self.recent.back() {
            Some(last) if last.seq + 1 == seq => News::Text {
                last,
                unstored: &self.unstored,
            },
            Some(last) if last.seq >= seq => {
                let entries: Vec<_> = (self.recent.iter())
                    .skip_while(|entry| entry.seq < seq)
                    .zip(seq..)
                    .map_while(|(entry, due)| (entry.seq == due).then(|| entry.clone()))
                    .collect();
                if entries.is_empty() {
                    News::Missed
                } else {
                    News::Entries(entries)
                }
            }
            _ => News::None,
        }
    }
}
