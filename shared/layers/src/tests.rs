use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, executor::block_on, stream};
use tempfile::TempDir;

use super::*;

const KIB: u64 = 1024;

/// A layer's content and its index.
type Layer = [Vec<u8>; 2];

fn read(bytes: &[u8]) -> stream::BoxStream<'static, std::io::Result<Frame>> {
    frames(stream::iter([Ok(Bytes::copy_from_slice(bytes))])).boxed()
}

fn split(bytes: &[u8]) -> Layer {
    let mut layer = Layer::default();
    for frame in block_on(read(bytes).try_collect::<Vec<_>>()).unwrap() {
        frame.write_to(&mut layer[frame.section as usize]).unwrap();
    }
    layer
}

struct Workspace {
    root: TempDir,
    mirror: Mirror,
    chain: Vec<Layer>,
}

impl Workspace {
    fn new() -> Self {
        Self {
            root: tempfile::tempdir().unwrap(),
            mirror: Mirror::default(),
            chain: Vec::new(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Gives the layer's size, and what was left out.
    fn save_within(&mut self, limit: u64, entries: usize) -> (u64, Vec<String>) {
        let survey = Survey::of(self.root.path(), |_, _| true).unwrap();
        let mut plan = self.mirror.plan(&survey, limit);
        self.mirror.fit_entries(&mut plan, entries);
        let mut layer = Vec::new();
        let offer = self.mirror.capture(&mut plan, &mut layer).unwrap();
        assert_eq!(offer.has_changes, !layer.is_empty());
        self.mirror.accept(offer);
        self.chain.push(split(&layer));
        let names = plan.left_out.iter();
        let names = names.map(|path| String::from_utf8_lossy(path).into_owned());
        (layer.len() as u64, names.collect())
    }

    fn save(&mut self) -> u64 {
        let (bytes, left_out) = self.save_within(u64::MAX, MOST_ENTRIES);
        assert_eq!(left_out, [""; 0]);
        bytes
    }

    fn fold_from(&mut self, first: usize) {
        let source = |[content, index]: Layer| Source {
            index: read(&index),
            content: read(&content),
        };
        let sources = self.chain.drain(first..).map(source).collect();
        let mut folded = Vec::new();
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let extent = (runtime
            .unwrap()
            .block_on(fold(sources, first == 0, &mut folded)))
        .unwrap();
        let (content, index) = folded.split_at(extent.index_at as usize);
        assert_eq!(extent.bytes, folded.len() as u64);
        self.chain.push([content.to_vec(), index.to_vec()]);
    }

    fn try_restore(&self, cut: usize) -> std::io::Result<Self> {
        let mut copy = Self::new();
        let mut restore = Restore::new(copy.root.path());
        let section = |at: usize| self.chain.iter().map(move |layer| &layer[at]);
        for bytes in section(1).chain(section(0)) {
            bytes
                .chunks(cut)
                .try_for_each(|chunk| restore.push(chunk))?;
        }
        copy.mirror = restore.finish()?;
        copy.chain = self.chain.clone();
        Ok(copy)
    }

    fn restored(&self) -> Self {
        self.try_restore(usize::MAX).unwrap()
    }

    /// All that must come back, read with the standard library alone.
    fn describe(&self) -> BTreeMap<PathBuf, String> {
        let mut described = BTreeMap::new();
        let mut inodes = HashMap::new();
        for path in list(self.root.path()) {
            let name = path.strip_prefix(&self.root).unwrap().to_owned();
            let meta = path.symlink_metadata().unwrap();
            let mut text = format!("{:o} {}.{}", meta.mode(), meta.mtime(), meta.mtime_nsec());
            if meta.is_symlink() {
                text += &format!(" to {:?}", fs::read_link(&path).unwrap());
            } else if meta.is_file() {
                let first = inodes.entry(meta.ino()).or_insert(name.clone());
                let digest = blake3::hash(&fs::read(&path).unwrap());
                text += &format!(" {digest}, as {first:?}");
            }
            described.insert(name, text);
        }
        described
    }
}

fn list(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        paths.push(entry.path());
        if entry.file_type().unwrap().is_dir() {
            paths.extend(list(&entry.path()));
        }
    }
    paths.sort();
    paths
}

fn noise(rng: &mut Rng, length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length as usize];
    rng.fill(&mut bytes);
    bytes
}

/// Many of these fail, as when a name is taken, and that is as good an edit as any.
fn edit(rng: &mut Rng, root: &Path) -> std::io::Result<()> {
    const NAMES: [&[u8]; 7] = [b"a", b"a.b", b"a b", b"b", b"caf\xe9.txt", b"\n", b"-"];
    let mut paths = list(root);
    let is_plain =
        |path: &PathBuf, is: fn(&fs::Metadata) -> bool| is(&path.symlink_metadata().unwrap());
    let old = rng.choice(&paths).cloned().unwrap_or(root.join("none"));
    let file = rng.choice(
        paths
            .iter()
            .filter(|path| is_plain(path, fs::Metadata::is_file))
            .collect::<Vec<_>>(),
    );
    let file = file.cloned().unwrap_or(root.join("none"));
    paths.retain(|path| is_plain(path, fs::Metadata::is_dir));
    paths.push(root.to_owned());
    let new = rng
        .choice(paths)
        .unwrap()
        .join(OsStr::from_bytes(NAMES[rng.usize(..7)]));
    let open = || File::options().write(true).open(&file);
    let length = [0, 1, 100, 4 * KIB, 5000, 256 * KIB, 600 * KIB][rng.usize(..7)];
    match rng.u8(..14) {
        0..=2 => File::create_new(new)?.write_all_at(&noise(rng, length), 0),
        3 => fs::create_dir(new),
        4 => symlink(OsStr::from_bytes(NAMES[rng.usize(..7)]), new),
        5 => fs::hard_link(&file, new),
        6 => fs::rename(old, new),
        7 => fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old)),
        8 => open()?.write_all_at(&noise(rng, length.min(5000)), rng.u64(..1000 * KIB)),
        9 => open()?.set_len(rng.u64(..1000 * KIB)),
        10 => fs::set_permissions(&file, Permissions::from_mode(0o400 | rng.u32(..0o1000))),
        11 => {
            open()?.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(rng.u64(..1 << 60)))
        }
        // The size and the time stay as they were.
        12 => {
            let before = file.metadata()?;
            open()?.write_all_at(&noise(rng, before.len().min(3)), 0)?;
            open()?.set_modified(before.modified()?)
        }
        _ if new.symlink_metadata().is_err() => fs::copy(&file, new).map(drop),
        _ => Ok(()),
    }
}

#[test]
fn random_trees_and_edits_that_are_saved_in_steps_come_back_the_same() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut workspace = Workspace::new();
        for step in 0..12 {
            for _ in 0..rng.usize(..12) {
                edit(&mut rng, workspace.root.path()).ok();
            }
            workspace.save();
            if rng.u8(..3) == 0 {
                workspace.fold_from(rng.usize(..workspace.chain.len()));
            }
            let restored = workspace.try_restore(rng.usize(1000..500_000)).unwrap();
            assert_eq!(
                restored.describe(),
                workspace.describe(),
                "seed {seed}, step {step}"
            );
            if rng.u8(..4) == 0 {
                workspace = restored;
            }
        }
    }
}

#[test]
fn a_layer_holds_only_what_no_saved_file_had() {
    let mut workspace = Workspace::new();
    fs::create_dir(workspace.path("a")).unwrap();
    fs::write(
        workspace.path("a/big"),
        noise(&mut Rng::with_seed(1), 4096 * KIB),
    )
    .unwrap();
    assert!(workspace.save() > 4096 * KIB);
    assert_eq!(workspace.save(), 0);
    assert_eq!(workspace.restored().save(), 0);

    fs::rename(workspace.path("a"), workspace.path("b")).unwrap();
    fs::copy(workspace.path("b/big"), workspace.path("copy")).unwrap();
    assert!(workspace.save() < 2 * KIB);

    let file = File::options().write(true).open(workspace.path("b/big"));
    file.unwrap().write_all_at(b"one", 1000 * KIB).unwrap();
    assert!(workspace.save() < 258 * KIB);

    fs::remove_dir_all(workspace.path("b")).unwrap();
    fs::write(workspace.path("copy"), "short").unwrap();
    workspace.save();
    workspace.fold_from(0);
    assert!(workspace.chain[0].concat().len() < 200);
}

#[test]
fn holes_stay_holes() {
    let mut workspace = Workspace::new();
    let file = File::create(workspace.path("sparse")).unwrap();
    file.set_len(1 << 40).unwrap();
    file.write_all_at(b"middle", 1 << 39).unwrap();
    assert!(workspace.save_within(64 * KIB, 10).0 < KIB);

    let restored = workspace.restored();
    let file = File::open(restored.path("sparse")).unwrap();
    let mut middle = [0; 6];
    file.read_exact_at(&mut middle, 1 << 39).unwrap();
    let metadata = file.metadata().unwrap();
    assert_eq!((&middle, metadata.len()), (b"middle", 1 << 40));
    assert!(metadata.blocks() * 512 <= 64 * KIB);
}

#[test]
fn over_a_limit_all_but_the_offender_is_saved() {
    let mut workspace = Workspace::new();
    fs::write(workspace.path("grows"), "as it was").unwrap();
    workspace.save();
    fs::write(workspace.path("grows"), [1; 200_000]).unwrap();
    fs::write(workspace.path("fits"), [2; 50_000]).unwrap();
    assert_eq!(workspace.save_within(100 * KIB, 10).1, ["grows"]);
    let restored = workspace.restored();
    assert_eq!(fs::read(restored.path("grows")).unwrap(), b"as it was");
    assert_eq!(fs::read(restored.path("fits")).unwrap(), [2; 50_000]);

    fs::create_dir(workspace.path("many")).unwrap();
    for name in ["many/1", "many/2", "notes"] {
        fs::write(workspace.path(name), name).unwrap();
    }
    assert_eq!(
        workspace.save_within(u64::MAX, 4).1,
        ["many", "many/1", "many/2"]
    );
    let names: Vec<_> = workspace.restored().describe().into_keys().collect();
    assert_eq!(names, ["fits", "grows", "notes"].map(PathBuf::from));
}

#[test]
fn a_damaged_chain_is_never_taken_for_a_whole_one() {
    let mut workspace = Workspace::new();
    fs::write(workspace.path("file"), noise(&mut Rng::with_seed(1), 1000)).unwrap();
    workspace.save();
    let whole = workspace.chain[0][0].clone();
    let mut flipped = whole.clone();
    flipped[500] ^= 1;
    for content in [flipped, whole[..900].to_vec(), Vec::new()] {
        workspace.chain[0][0] = content;
        let error = workspace.try_restore(100).err().unwrap();
        assert!(
            error.to_string().starts_with("a layer is damaged"),
            "{error}"
        );
    }
}

#[test]
fn a_forged_layer_writes_nothing_outside_its_folder() {
    let outside = tempfile::tempdir().unwrap();
    let link = crate::Kind::Symlink(outside.path().as_os_str().as_encoded_bytes().to_vec());
    let absolute = format!("{}/x", outside.path().display());
    for (number, path) in ["link/x", "../x", "a/../../x", &absolute]
        .into_iter()
        .enumerate()
    {
        let mut layer = Vec::new();
        let mut index = crate::Encoder::new(crate::Section::Index, &mut layer);
        for (path, kind) in [("link", link.clone()), (path, crate::Kind::Folder)] {
            let node = Some(crate::Node {
                mode: 0o755,
                modified: (0, 0),
                kind,
            });
            index
                .push(&crate::Change {
                    path: path.into(),
                    node,
                })
                .unwrap();
        }
        index.finish().unwrap();
        let root = outside.path().join(number.to_string());
        std::fs::create_dir(&root).unwrap();
        let mut restore = crate::Restore::new(&root);
        restore.push(&layer).unwrap();
        assert!(
            restore.finish().is_err() && !outside.path().join("x").exists(),
            "{path}"
        );
    }
}
