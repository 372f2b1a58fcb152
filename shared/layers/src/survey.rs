//! Looking at everything in a folder, without reading any file or following any link.

use std::{
    ffi::OsStr,
    fs::{self, Metadata, Permissions},
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::node::{Kind, Node, PAGE_BYTES, Piece, hash};

/// The clock that stamps files moves in steps shorter than this.
pub(crate) const CLOCK_STEP: Duration = Duration::from_millis(20);

pub(crate) fn below(root: &Path, path: &[u8]) -> PathBuf {
    root.join(OsStr::from_bytes(path))
}

/// Paths that their owner was given access to for the moment. Their modes come back on drop.
#[derive(Default)]
pub struct Unlocked(Vec<(PathBuf, Permissions)>);

impl Unlocked {
    pub fn unlock(&mut self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
        if !metadata.is_symlink() && metadata.mode() & needed != needed {
            fs::set_permissions(path, Permissions::from_mode(metadata.mode() | needed))?;
            self.0.push((path.to_owned(), metadata.permissions()));
        }
        Ok(())
    }
}

impl Drop for Unlocked {
    fn drop(&mut self) {
        for (path, permissions) in self.0.drain(..).rev() {
            // This fails for one that a process has removed meanwhile.
            fs::set_permissions(path, permissions).ok();
        }
    }
}

/// While this stays the same, so does a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub(crate) inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// `None` if the file changed so lately that another write could leave its stamp as it is.
    pub fn if_settled(self) -> Option<Self> {
        let changed = Duration::new(self.changed.0 as u64, self.changed.1 as u32);
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        (changed + CLOCK_STEP < now).then_some(self)
    }
}

pub struct Found {
    /// From the root.
    pub path: Vec<u8>,
    pub metadata: Metadata,
    /// The hash of the first name of a file that has several.
    pub(crate) links: Option<[u8; 16]>,
}

impl Found {
    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.metadata)
    }

    pub(crate) fn allocated(&self) -> u64 {
        match self.metadata.is_dir() {
            true => 0,
            false => (self.metadata.blocks() * 512)
                .min(self.metadata.len())
                .next_multiple_of(PAGE_BYTES),
        }
    }

    /// `pieces` count only for a file.
    pub(crate) fn node(&self, root: &Path, pieces: Vec<Piece>) -> io::Result<Node> {
        let metadata = &self.metadata;
        let kind = if metadata.is_file() {
            Kind::File {
                size: metadata.len(),
                pieces,
                links: self.links,
            }
        } else if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_symlink() {
            let target = fs::read_link(below(root, &self.path))?;
            Kind::Symlink(target.into_os_string().into_encoded_bytes())
        } else {
            Kind::Fifo
        };
        Ok(Node {
            mode: metadata.mode() & 0o7777,
            modified: (metadata.mtime(), metadata.mtime_nsec() as u32),
            kind,
        })
    }
}

/// Which files are read again whatever their stamps say. A write through a mapping changes no time
/// on a file system in memory, but making the mapping counts as a read.
#[derive(Clone, Copy, Default)]
pub enum Doubt {
    #[default]
    None,
    /// Those that were read after they last changed.
    Read,
    /// For when a process may have had a mapping all along.
    All,
}

/// Every folder in it can be entered for as long as this lasts.
pub struct Survey {
    pub(crate) root: PathBuf,
    /// In the order of their paths' bytes, so parents come first. Sockets are left out.
    pub found: Vec<Found>,
    /// What the system would not show, such as a path that is too long.
    pub(crate) unreachable: Vec<Vec<u8>>,
    pub doubt: Doubt,
    _unlocked: Unlocked,
}

impl Survey {
    /// A folder that `is_wanted` turns down is still searched.
    pub fn of(root: &Path, is_wanted: impl Fn(&Path, &Metadata) -> bool) -> io::Result<Self> {
        let mut unlocked = Unlocked::default();
        let mut found = Vec::new();
        let mut unreachable = Vec::new();
        let name = |path: &Path| {
            let from_root = path.strip_prefix(root).unwrap_or(path);
            from_root.as_os_str().as_bytes().to_vec()
        };
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let mut look = || {
                let metadata = path.symlink_metadata()?;
                if metadata.is_dir() {
                    unlocked.unlock(&path, &metadata)?;
                    for child in fs::read_dir(&path)? {
                        pending.push(child?.path());
                    }
                }
                io::Result::Ok(metadata)
            };
            match look() {
                Err(error) if path == root => return Err(error),
                Ok(_) if path == root => {}
                Ok(metadata) if can_be_saved(&metadata) && is_wanted(&path, &metadata) => {
                    found.push(Found {
                        path: name(&path),
                        metadata,
                        links: None,
                    });
                }
                // A process may have removed it since it was listed.
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    unreachable.push(name(&path));
                }
                Ok(_) | Err(_) => {}
            }
        }
        found.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        name_links(&mut found);
        Ok(Self {
            root: root.to_owned(),
            found,
            unreachable,
            doubt: Doubt::None,
            _unlocked: unlocked,
        })
    }

    pub fn doubts(&self, found: &Found) -> bool {
        let metadata = &found.metadata;
        match self.doubt {
            Doubt::None => false,
            Doubt::Read => (metadata.atime(), metadata.atime_nsec()) > found.stamp().changed,
            Doubt::All => true,
        }
    }
}

fn can_be_saved(metadata: &Metadata) -> bool {
    let kind = metadata.file_type();
    kind.is_file() || kind.is_dir() || kind.is_symlink() || kind.is_fifo()
}

/// Every name gets what was seen under the first, since a process may have written in between.
fn name_links(found: &mut [Found]) {
    let mut firsts = std::collections::HashMap::new();
    for file in found {
        if file.metadata.is_file() && file.metadata.nlink() > 1 {
            let first = firsts.entry(file.metadata.ino());
            let (name, metadata) =
                first.or_insert_with(|| (hash(&file.path), file.metadata.clone()));
            file.links = Some(*name);
            file.metadata = metadata.clone();
        }
    }
}
