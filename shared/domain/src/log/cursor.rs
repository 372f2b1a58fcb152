//! A place in the log, as clients are given it.

use std::{fmt, str::FromStr};

/// The position of one event: its entry, and its place among that entry's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub seq: u64,
    pub index: u32,
    /// Set for a reader who was shown text before it was stored: how many bytes it has of the text
    /// that begins with this entry. The entry may not exist yet.
    pub text_seen: usize,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{:x}-{:x}", self.seq, self.index)?;
        if self.text_seen > 0 {
            write!(f, "-{:x}", self.text_seen)?;
        }
        Ok(())
    }
}

impl FromStr for Cursor {
    type Err = ();
    fn from_str(text: &str) -> Result<Self, ()> {
        let (seq, index) = text
            .strip_prefix('c')
            .and_then(|rest| rest.split_once('-'))
            .ok_or(())?;
        let (index, text_seen) = index.split_once('-').unwrap_or((index, "0"));
        let seq = u64::from_str_radix(seq, 16)
            .ok()
            .filter(|seq| (1..1 << 40).contains(seq))
            .ok_or(())?;
        Ok(Self {
            seq,
            index: u32::from_str_radix(index, 16).map_err(drop)?,
            text_seen: u32::from_str_radix(text_seen, 16).map_err(drop)? as usize,
        })
    }
}
