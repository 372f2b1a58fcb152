//! Text that a model has streamed, in the order that it came.

use crate::{
    log::{Body, Record},
    projection::BlockRef,
};

/// Neighbours of one block are joined.
#[derive(Debug, Default)]
pub struct Fragments(Vec<(BlockRef, String)>);

impl Fragments {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, block: BlockRef, text: &str) {
        match self.0.last_mut() {
            Some((last, joined)) if *last == block => joined.push_str(text),
            _ => self.0.push((block, text.to_owned())),
        }
    }

    /// All but the first `bytes`.
    pub fn after(&self, mut bytes: usize) -> impl Iterator<Item = (BlockRef, &str)> {
        self.0.iter().filter_map(move |(block, text)| {
            let rest = &text[text.ceil_char_boundary(bytes)..];
            bytes = bytes.saturating_sub(text.len());
            (!rest.is_empty()).then_some((*block, rest))
        })
    }

    pub fn remove_first(&mut self, bytes: usize) {
        self.0 = self
            .after(bytes)
            .map(|(block, text)| (block, text.to_owned()))
            .collect();
    }

    pub fn into_records(self) -> Vec<Record> {
        let record = |(BlockRef { id, channel }, text)| {
            Record::new(Body::Delta {
                of: id,
                channel,
                text,
            })
        };
        self.0.into_iter().map(record).collect()
    }
}
