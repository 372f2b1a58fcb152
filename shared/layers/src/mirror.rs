//! What is saved of a folder, and the layer that brings that up to date.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    fs::File,
    io::{self, Read, Seek, Write},
    os::unix::fs::MetadataExt,
};

use rustix::{
    fs::{Mode, OFlags, SeekFrom},
    io::Errno,
};

use crate::{
    frame::{Encoder, Section},
    node::{Change, Hash, Kind, Node, PIECE_BYTES, Piece, Size},
    survey::{Found, Stamp, Survey, Unlocked, below},
};

pub const MOST_ENTRIES: usize = 500_000;

pub(crate) struct Saved {
    pub node: Node,
    /// Of a file that is known to hold what `node` says.
    pub stamp: Option<Stamp>,
    pub inode: u64,
}

#[derive(Default)]
pub struct Mirror(pub(crate) BTreeMap<Vec<u8>, Saved>);

/// What a save would look at.
pub struct Plan<'a> {
    survey: &'a Survey,
    /// Files that may have changed, and all that is not a file.
    suspects: Vec<&'a Found>,
    /// Files that are most likely as saved.
    doubted: Vec<&'a Found>,
    /// What cannot be saved. Each stays as it was last saved, if it ever was.
    pub left_out: Vec<&'a [u8]>,
}

impl Plan<'_> {
    /// The most content that its layer could have.
    pub fn bytes(&self) -> u64 {
        let files = self
            .suspects
            .iter()
            .filter(|found| found.metadata.is_file());
        files
            .map(|file| file.allocated().min(file.metadata.len()))
            .sum()
    }
}

/// What the mirror becomes if a layer is published.
#[derive(Default)]
pub struct Offer {
    updates: BTreeMap<Vec<u8>, Option<Saved>>,
    pub has_changes: bool,
}

impl Mirror {
    /// The workspace may take `limit` bytes.
    pub fn plan<'a>(&self, survey: &'a Survey, limit: u64) -> Plan<'a> {
        let is_suspect = |found: &&Found| {
            let is_as_saved = |saved: &Saved| {
                matches!(saved.node.kind, Kind::File { links, .. } if links == found.links)
                    && saved.stamp == Some(found.stamp())
            };
            !self.0.get(&found.path).is_some_and(is_as_saved)
        };
        let (suspects, mut doubted): (_, Vec<_>) = survey.found.iter().partition(is_suspect);
        doubted.retain(|found| survey.doubts(found));
        let mut plan = Plan {
            survey,
            suspects,
            doubted,
            left_out: survey.unreachable.iter().map(Vec::as_slice).collect(),
        };
        self.fit_entries(&mut plan, MOST_ENTRIES);
        self.fit_bytes(&mut plan, limit);
        plan
    }

    /// Leaves out what is new in the top folders that have gained the most.
    pub(crate) fn fit_entries(&self, plan: &mut Plan, most: usize) {
        let mut excess = plan.survey.found.len().saturating_sub(most);
        if excess == 0 {
            return;
        }
        let mut gains = BTreeMap::<&[u8], Vec<&Found>>::new();
        for found in std::mem::take(&mut plan.suspects) {
            match found.path.split(|byte| *byte == b'/').next() {
                Some(top) if !self.0.contains_key(&found.path) => {
                    gains.entry(top).or_default().push(found);
                }
                _ => plan.suspects.push(found),
            }
        }
        let mut gains: Vec<_> = gains.into_values().collect();
        gains.sort_by_key(|gain| Reverse(gain.len()));
        for gain in gains {
            if excess == 0 {
                plan.suspects.extend(gain);
            } else {
                excess = excess.saturating_sub(gain.len());
                plan.left_out.extend(gain.iter().map(|found| &*found.path));
            }
        }
    }

    /// Leaves out the files that have grown the most.
    fn fit_bytes(&self, plan: &mut Plan, limit: u64) {
        let mut linked = HashSet::new();
        let is_counted = |found: &&Found| found.links.is_none_or(|links| linked.insert(links));
        let counted = plan.survey.found.iter().filter(is_counted);
        let mut excess = counted
            .map(Found::allocated)
            .sum::<u64>()
            .saturating_sub(limit);
        if excess == 0 {
            return;
        }
        // A file that was renamed has not grown.
        let by_inode: HashMap<_, _> = self.0.values().map(|saved| (saved.inode, saved)).collect();
        let growth = |found: &Found| {
            let saved = self
                .0
                .get(&found.path)
                .or(by_inode.get(&found.metadata.ino()).copied());
            let before = saved.map(|saved| saved.node.allocated());
            found.allocated().saturating_sub(before.unwrap_or(0))
        };
        plan.suspects
            .sort_by_cached_key(|found| Reverse(growth(found)));
        let mut dropped = HashSet::new();
        plan.suspects.retain(|found| {
            if excess > 0 && growth(found) > 0 && dropped.insert(found.metadata.ino()) {
                excess = excess.saturating_sub(growth(found));
            }
            let is_dropped = dropped.contains(&found.metadata.ino());
            plan.left_out.extend(is_dropped.then_some(&*found.path));
            !is_dropped
        });
    }

    /// Writes the layer, which has no bytes if nothing has changed. A file that cannot be read joins
    /// those that the plan leaves out.
    pub fn capture(&self, plan: &mut Plan, mut sink: impl Write) -> io::Result<Offer> {
        let Survey { root, found, .. } = plan.survey;
        let pieces = self.0.values().flat_map(|saved| saved.node.pieces());
        let mut reader = Reader {
            known: pieces.map(|piece| piece.hash).collect(),
            linked: HashMap::new(),
            content: Encoder::new(Section::Content, &mut sink),
        };
        let mut offer = Offer::default();
        for suspect in plan.suspects.iter().chain(&plan.doubted) {
            let stamp = suspect.stamp().if_settled();
            let read = match suspect.metadata.is_file() {
                true => reader.pieces_of(plan.survey, suspect)?,
                false => Ok(Vec::new()),
            };
            match read.and_then(|pieces| suspect.node(root, pieces)) {
                Ok(node) => {
                    let saved = Saved {
                        node,
                        stamp,
                        inode: suspect.metadata.ino(),
                    };
                    offer.updates.insert(suspect.path.clone(), Some(saved));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    offer.updates.insert(suspect.path.clone(), None);
                }
                Err(_) => plan.left_out.push(&suspect.path),
            }
        }
        reader.content.finish()?;
        let is_gone = |path: &&Vec<u8>| found.binary_search_by(|it| it.path.cmp(path)).is_err();
        let gone = self.0.keys().filter(is_gone);
        offer.updates.extend(gone.map(|path| (path.clone(), None)));

        let mut index = Encoder::new(Section::Index, sink);
        for (path, update) in &offer.updates {
            let node = update.as_ref().map(|saved| &saved.node);
            if node != self.0.get(path).map(|saved| &saved.node) {
                index.push(&Change {
                    path: path.clone(),
                    node: node.cloned(),
                })?;
            }
        }
        offer.has_changes = index.finish()? > 0;
        Ok(offer)
    }

    /// What the saved workspace holds with this offer.
    pub fn size_with(&self, offer: &Offer) -> Size {
        let kept = (self.0.iter()).filter(|(path, _)| !offer.updates.contains_key(*path));
        let all = kept
            .map(|(_, saved)| saved)
            .chain(offer.updates.values().flatten());
        Size::of(all.map(|saved| &saved.node))
    }

    pub fn accept(&mut self, offer: Offer) {
        for (path, update) in offer.updates {
            match update {
                Some(saved) => self.0.insert(path, saved),
                None => self.0.remove(&path),
            };
        }
    }
}

/// Cuts files into pieces, and writes those that are new.
struct Reader<W> {
    known: HashSet<Hash>,
    /// Files with several names are read once.
    linked: HashMap<Hash, Vec<Piece>>,
    content: Encoder<W>,
}

impl<W: Write> Reader<W> {
    /// The inner error is the file's, and the outer one the sink's.
    fn pieces_of(&mut self, survey: &Survey, found: &Found) -> io::Result<io::Result<Vec<Piece>>> {
        if let Some(pieces) = found.links.and_then(|links| self.linked.get(&links)) {
            return Ok(Ok(pieces.clone()));
        }
        let file = match survey.open(found) {
            Ok(file) => file,
            Err(error) => return Ok(Err(error)),
        };
        let mut pieces = Vec::new();
        let mut from = 0;
        loop {
            let (offset, bytes) = match next_data(&file, from, found.metadata.len()) {
                Ok((_, bytes)) if bytes.is_empty() => break,
                Ok(data) => data,
                Err(error) => return Ok(Err(error)),
            };
            let is_new = |hash| self.known.insert(hash);
            pieces.push(self.content.piece(offset, &bytes, is_new)?);
            from = offset + bytes.len() as u64;
        }
        self.linked
            .extend(found.links.map(|links| (links, pieces.clone())));
        Ok(Ok(pieces))
    }
}

impl Survey {
    /// Opens a file whatever its mode. A process may have put a pipe or a link in its place.
    pub fn open(&self, found: &Found) -> io::Result<File> {
        let path = below(&self.root, &found.path);
        let mut unlocked = Unlocked::default();
        unlocked.unlock(&path, &found.metadata)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = |flags| rustix::fs::open(&path, flags, Mode::empty());
        // Our own reading must not put the file in doubt. Only its owner may ask for that.
        #[cfg(target_os = "linux")]
        if let Ok(file) = open(flags | OFlags::NOATIME) {
            return Ok(file.into());
        }
        Ok(open(flags)?.into())
    }
}

/// The first piece at or after `from`, and its offset. It is empty at the file's end.
fn next_data(mut file: &File, from: u64, size: u64) -> io::Result<(u64, Vec<u8>)> {
    if from >= size {
        return Ok((from, Vec::new()));
    }
    let data = rustix::fs::seek(file, SeekFrom::Data(from))
        .and_then(|start| Ok((start, rustix::fs::seek(file, SeekFrom::Hole(start))?)));
    let (start, hole) = match data {
        Err(Errno::NXIO) => (size, size),
        data => data?,
    };
    let end = hole
        .min(size)
        .min((start + 1).next_multiple_of(PIECE_BYTES));
    let length = end.saturating_sub(start);
    let mut bytes = Vec::with_capacity(length as usize);
    file.seek(io::SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok((start, bytes))
}
