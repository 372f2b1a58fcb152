//! Filling an empty folder from a chain of layers.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use bytes::BytesMut;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use crate::{
    frame::{Frame, Section, codec, damaged, records},
    mirror::{Mirror, Saved},
    node::{Blob, Hash, Kind, Node},
    survey::{CLOCK_STEP, Stamp, below},
};

/// Takes the index of each layer, oldest first, and then their content, cut anywhere.
pub struct Restore {
    root: PathBuf,
    unread: BytesMut,
    codec: LengthDelimitedCodec,
    tree: BTreeMap<Vec<u8>, Node>,
    is_in_sandbox: bool,
    /// Once the files have been made.
    wanted: Option<Wanted>,
}

/// Where each piece that has not come yet belongs: a number in `files`, and an offset.
#[derive(Default)]
struct Wanted {
    files: Vec<PathBuf>,
    places: HashMap<Hash, Vec<(usize, u64)>>,
}

impl Restore {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            unread: BytesMut::new(),
            codec: codec(),
            tree: BTreeMap::new(),
            is_in_sandbox: true,
            wanted: None,
        }
    }

    /// No file may then run as its owner or be written by others, and a link that leads out of the
    /// folder becomes a file that holds its target.
    pub fn outside_a_sandbox(self) -> Self {
        Self {
            is_in_sandbox: false,
            ..self
        }
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unread.extend_from_slice(bytes);
        while let Some(body) = self.codec.decode(&mut self.unread)? {
            let frame = Frame::new(body)?;
            match frame.section {
                Section::Index if self.wanted.is_none() => {
                    for change in frame.changes()? {
                        match change.node {
                            Some(node) => self.tree.insert(change.path, node),
                            None => self.tree.remove(&change.path),
                        };
                    }
                }
                Section::Content => self.wanted()?.fill(records(&frame.inflate()?)?)?,
                Section::Index | Section::Trailer => {
                    return Err(damaged("a frame is out of place"));
                }
            }
        }
        Ok(())
    }

    fn wanted(&mut self) -> io::Result<&mut Wanted> {
        let wanted = match self.wanted.take() {
            Some(wanted) => wanted,
            None => self.make_entries()?,
        };
        Ok(self.wanted.insert(wanted))
    }

    fn make_entries(&self) -> io::Result<Wanted> {
        let mut wanted = Wanted::default();
        let mut first_names = HashMap::new();
        let mut folders = HashSet::from([self.root.clone()]);
        for (name, node) in &self.tree {
            if name
                .split(|byte| *byte == b'/')
                .any(|part| matches!(part, b"" | b"." | b".."))
            {
                return Err(damaged("a path leads out of the workspace"));
            }
            let path = below(&self.root, name);
            // A folder that was not wanted in the survey has no entry of its own.
            make_folder(path.parent().unwrap_or(&self.root), &mut folders)?;
            if node.is_linked() {
                match first_names.entry(node) {
                    Entry::Occupied(first) => {
                        fs::hard_link(first.get(), &path)?;
                        continue;
                    }
                    Entry::Vacant(first) => first.insert(path.clone()),
                };
            }
            match &node.kind {
                Kind::Folder => make_folder(&path, &mut folders)?,
                Kind::Fifo => make_fifo(&path)?,
                Kind::Symlink(target) if !self.is_in_sandbox && !stays_within(name, target) => {
                    io::Write::write_all(&mut File::create_new(&path)?, target)?
                }
                Kind::Symlink(target) => symlink(OsStr::from_bytes(target), &path)?,
                Kind::File { size, pieces, .. } => {
                    File::create_new(&path)?.set_len(*size)?;
                    for piece in pieces {
                        let places = wanted.places.entry(piece.hash).or_default();
                        places.push((wanted.files.len(), piece.offset));
                    }
                    wanted.files.push(path);
                }
            }
        }
        Ok(wanted)
    }

    pub fn finish(mut self) -> io::Result<Mirror> {
        if !self.wanted()?.places.is_empty() || !self.unread.is_empty() {
            return Err(damaged("a file's content is missing"));
        }
        let mode_mask = if self.is_in_sandbox { u32::MAX } else { 0o755 };
        let mut stamps = HashMap::new();
        let mut entries = Vec::new();
        // Children go first, since a folder's mode may shut them off.
        for (name, node) in self.tree.into_iter().rev() {
            let path = below(&self.root, &name);
            let stamp = match stamps.get(&node) {
                Some(stamp) => *stamp,
                None => set_attributes(&path, &node, mode_mask)?,
            };
            if node.is_linked() {
                stamps.insert(node.clone(), stamp);
            }
            entries.push((name, node, stamp));
        }
        // Nothing else runs yet, and any later write then changes a stamp.
        std::thread::sleep(CLOCK_STEP);
        let saved = |(name, node, stamp): (_, _, Stamp)| {
            (
                name,
                Saved {
                    node,
                    stamp: Some(stamp),
                    inode: stamp.inode,
                },
            )
        };
        Ok(Mirror(entries.into_iter().map(saved).collect()))
    }
}

impl io::Write for Restore {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Wanted {
    /// Pieces of files that later layers removed are passed over.
    fn fill(&mut self, blobs: Vec<Blob>) -> io::Result<()> {
        for blob in blobs {
            for (file, offset) in self.places.remove(&blob.hash).unwrap_or_default() {
                let file = File::options().write(true).open(&self.files[file])?;
                file.write_all_at(blob.bytes, offset)?;
            }
        }
        Ok(())
    }
}

/// A `..` after a name could come back out of another link, so only leading ones count as safe.
fn stays_within(link: &[u8], target: &[u8]) -> bool {
    let depth = link.iter().filter(|byte| **byte == b'/').count();
    let parts = || target.split(|byte| *byte == b'/');
    let ups = parts().take_while(|part| part == b"..").count();
    !target.starts_with(b"/") && ups <= depth && parts().skip(ups).all(|part| part != b"..")
}

/// Only a folder that was `made` here is gone through, so no link can lead a path elsewhere.
fn make_folder(path: &Path, made: &mut HashSet<PathBuf>) -> io::Result<()> {
    let missing: Vec<_> = path
        .ancestors()
        .take_while(|folder| !made.contains(*folder))
        .collect();
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)?;
        made.insert(folder.to_owned());
    }
    Ok(())
}

fn set_attributes(path: &Path, node: &Node, mode_mask: u32) -> io::Result<Stamp> {
    if !matches!(node.kind, Kind::Symlink(_)) {
        fs::set_permissions(path, Permissions::from_mode(node.mode & mode_mask))?;
    }
    let time = Timespec {
        tv_sec: node.modified.0,
        tv_nsec: node.modified.1.into(),
    };
    let times = Timestamps {
        last_access: time,
        last_modification: time,
    };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(Stamp::of(&path.symlink_metadata()?))
}

/// A guest runs on Linux, but a workspace can be exported on macOS, which gets an empty file.
fn make_fifo(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::mkfifoat(CWD, path, rustix::fs::Mode::RWXU)?);
    #[cfg(not(target_os = "linux"))]
    File::create_new(path).map(drop)
}
