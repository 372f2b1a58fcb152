//! What a command prints: reported as it begins, and kept in bounded memory however long it goes on.

use std::collections::VecDeque;

use myelin_protocol::{OUTPUT_BYTES, REPORTED_BYTES, clip, join_ends};

const NOT_REPORTED: &str = "\n[The rest is not streamed.]\n";
const END_BYTES: usize = OUTPUT_BYTES / 2;

#[derive(Default)]
pub(crate) struct Printed {
    start: Vec<u8>,
    end: VecDeque<u8>,
    total: u64,
    reported: usize,
}

impl Printed {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (first, rest) = bytes.split_at(bytes.len().min(END_BYTES - self.start.len()));
        self.start.extend(first);
        let surplus = (self.end.len() + rest.len()).saturating_sub(END_BYTES);
        self.end.drain(..surplus.min(self.end.len()));
        self.end.extend(rest);
    }

    /// What has not been reported yet.
    pub fn news(&mut self) -> String {
        if self.reported == REPORTED_BYTES {
            return String::new();
        }
        let news = &self.start[self.reported..self.start.len().min(REPORTED_BYTES)];
        // The rest of a character may be on its way.
        let unfinished = news
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let whole = &news[..news.len() - unfinished];
        let mut text = String::from_utf8_lossy(whole).into_owned();
        self.reported += whole.len();
        if self.start.len() >= REPORTED_BYTES {
            self.reported = REPORTED_BYTES;
            text += NOT_REPORTED;
        }
        text
    }

    pub fn is_whole(&self) -> bool {
        self.total <= OUTPUT_BYTES as u64
    }

    /// It in about `short_bytes`, and all that was kept of it.
    pub fn into_texts(mut self, short_bytes: usize) -> (String, String) {
        if self.is_whole() {
            self.start.extend(self.end);
            let whole = String::from_utf8_lossy(&self.start).into_owned();
            return (clip(&whole, short_bytes), whole);
        }
        let start = String::from_utf8_lossy(&self.start);
        let end = String::from_utf8_lossy(self.end.make_contiguous());
        let ends = |bytes| join_ends(&start, &end, self.total, bytes);
        (ends(short_bytes), ends(OUTPUT_BYTES))
    }
}
