//! What a layer says of one path. These types are a stored format, in postcard's encoding: fields
//! keep their order, and variants are only added at the end.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// Files are cut at multiples of this, and at their holes.
pub(crate) const PIECE_BYTES: u64 = 256 << 10;
pub(crate) const PAGE_BYTES: u64 = 4096;
/// A file system in memory gives a longer target a page of its own.
const SHORT_LINK_BYTES: usize = 127;

pub(crate) type Hash = [u8; 16];

pub fn hash(bytes: &[u8]) -> Hash {
    let whole = blake3::hash(bytes);
    std::array::from_fn(|i| whole.as_bytes()[i])
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Piece {
    pub offset: u64,
    pub length: u32,
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    Fifo,
    Symlink(#[serde(with = "serde_bytes")] Vec<u8>),
    File {
        size: u64,
        /// What lies between them is a hole.
        pieces: Vec<Piece>,
        /// Set on a file with several names. Equal nodes that have it are one file.
        links: Option<Hash>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    pub mode: u32,
    /// Seconds since the Unix epoch, and nanoseconds.
    pub modified: (i64, u32),
    pub kind: Kind,
}

impl Node {
    pub fn pieces(&self) -> &[Piece] {
        match &self.kind {
            Kind::File { pieces, .. } => pieces,
            Kind::Folder | Kind::Fifo | Kind::Symlink(_) => &[],
        }
    }

    pub(crate) fn is_linked(&self) -> bool {
        matches!(self.kind, Kind::File { links: Some(_), .. })
    }

    /// The room that it takes once restored.
    pub(crate) fn allocated(&self) -> u64 {
        match &self.kind {
            Kind::Symlink(target) if target.len() > SHORT_LINK_BYTES => PAGE_BYTES,
            _ => (self.pieces().iter())
                .map(|piece| u64::from(piece.length).next_multiple_of(PAGE_BYTES))
                .sum(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// From the workspace's root.
    #[serde(with = "serde_bytes")]
    pub path: Vec<u8>,
    /// `None` once it has been removed.
    pub node: Option<Node>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Blob<'a> {
    pub hash: Hash,
    #[serde(borrow)]
    pub bytes: &'a serde_bytes::Bytes,
}

/// How much a workspace holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// In whole pages. Holes are free, and a file with several names counts once.
    pub bytes: u64,
    pub entries: u64,
}

impl Size {
    pub(crate) fn of<'a>(nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut linked = HashSet::new();
        let mut size = Self::default();
        for node in nodes {
            size.entries += 1;
            if !node.is_linked() || linked.insert(node) {
                size.bytes += node.allocated();
            }
        }
        size
    }
}
