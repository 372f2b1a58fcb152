//! The migration of format 1's workspaces, which are each one `.tar.gz`.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, Read, Write},
};

use flate2::read::GzDecoder;
use tar::EntryType;

use crate::{
    Extent,
    frame::{Encoder, Section},
    node::{Change, Kind, Node, PIECE_BYTES, Size},
};

/// Writes the one layer that holds the same. Format 1 filled holes in, so a piece of zeros becomes one.
pub fn from_tarball(source: impl Read, mut sink: impl Write) -> io::Result<(Extent, Size)> {
    let mut inflated = GzDecoder::new(source);
    let mut content = Encoder::new(Section::Content, &mut sink);
    let mut known = HashSet::new();
    let mut tree = BTreeMap::new();
    for entry in tar::Archive::new(&mut inflated).entries()? {
        let mut entry = entry?;
        let kind = match entry.header().entry_type() {
            EntryType::Directory => Kind::Folder,
            EntryType::Symlink => Kind::Symlink(entry.link_name_bytes().unwrap_or_default().into()),
            _ => {
                let size = entry.size();
                let mut pieces = Vec::new();
                for offset in (0..size).step_by(PIECE_BYTES as usize) {
                    let mut bytes = vec![0; PIECE_BYTES.min(size - offset) as usize];
                    entry.read_exact(&mut bytes)?;
                    if bytes.iter().any(|byte| *byte != 0) {
                        pieces.push(content.piece(offset, &bytes, |hash| known.insert(hash))?);
                    }
                }
                Kind::File {
                    size,
                    pieces,
                    links: None,
                }
            }
        };
        let node = Node {
            mode: entry.header().mode()? & 0o7777,
            modified: (entry.header().mtime()? as i64, 0),
            kind,
        };
        let path = entry.path_bytes();
        tree.insert(path.strip_suffix(b"/").unwrap_or(&path).to_vec(), node);
    }
    // The checksum comes after the last entry.
    io::copy(&mut inflated, &mut io::sink())?;
    let index_at = content.finish()?;

    let size = Size::of(tree.values());
    let mut index = Encoder::new(Section::Index, sink);
    for (path, node) in tree {
        let node = Some(node);
        index.push(&Change { path, node })?;
    }
    let bytes = index_at + index.finish()?;
    Ok((Extent { index_at, bytes }, size))
}
