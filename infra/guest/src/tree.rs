//! The workspace as a whole: its fingerprint, and its archive.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use flate2::{Compression, CrcReader, bufread::GzDecoder, write::GzEncoder};
use myelin_protocol::{INPUTS, LISTED_INPUTS, OUTPUTS, Output, SKILLS, Scan, WORKSPACE};

use crate::files;

pub(crate) fn make_folders() -> io::Result<()> {
    [INPUTS, OUTPUTS]
        .into_iter()
        .filter(|path| fs::symlink_metadata(path).is_err())
        .try_for_each(fs::create_dir_all)
}

/// Files, folders and links in a fixed order, parents first, following no link. Whatever its owner could not read or
/// remove is first made so: one `chmod 000` must not stop the workspace from being saved.
fn walk(root: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut found = Vec::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        // A background process may have removed it since it was listed.
        let Ok(mut metadata) = path.symlink_metadata() else {
            continue;
        };
        let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
        if !metadata.is_symlink() && metadata.mode() & needed != needed {
            fs::set_permissions(&path, Permissions::from_mode(metadata.mode() | needed))?;
            metadata = path.symlink_metadata()?;
        }
        if metadata.is_dir() {
            let mut children: Vec<_> = fs::read_dir(&path)?
                .flatten()
                .map(|child| child.path())
                .collect();
            children.sort_by(|a, b| b.cmp(a));
            pending.extend(children);
        }
        if path != root && (metadata.is_dir() || metadata.is_file() || metadata.is_symlink()) {
            found.push((path, metadata));
        }
    }
    Ok(found)
}

/// The skills that were unpacked for a turn. They are not saved; anything else in their folder is the agent's own.
fn placed_skills() -> MutexGuard<'static, Vec<PathBuf>> {
    static PLACED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    PLACED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove_skills() -> io::Result<()> {
    for skill in std::mem::take(&mut *placed_skills())
        .into_iter()
        .filter(|skill| skill.is_dir())
    {
        walk(&skill).and_then(|_| fs::remove_dir_all(skill))?;
    }
    Ok(())
}

fn saved_entries() -> io::Result<impl Iterator<Item = (PathBuf, Metadata)>> {
    let skills = placed_skills().clone();
    let is_saved = move |path: &Path| {
        path != Path::new(SKILLS) && !skills.iter().any(|skill| path.starts_with(skill))
    };
    Ok(walk(Path::new(WORKSPACE))?
        .into_iter()
        .filter(move |(path, _)| is_saved(path)))
}

pub(crate) fn scan(with_outputs: bool) -> io::Result<Scan> {
    let mut scan = Scan {
        is_empty: true,
        ..Scan::default()
    };
    let mut hasher = DefaultHasher::new();
    let mut inputs = BTreeMap::new();
    for (path, metadata) in saved_entries()? {
        if let Some(name) = path.file_name()
            && path.parent() == Some(Path::new(INPUTS))
        {
            inputs.insert(name.to_string_lossy().into_owned(), metadata.len());
        }
        (&path, metadata.mode()).hash(&mut hasher);
        scan.is_empty &=
            metadata.is_dir() && (path == Path::new(INPUTS) || path == Path::new(OUTPUTS));
        if !metadata.is_dir() {
            (
                metadata.len(),
                metadata.ino(),
                metadata.ctime(),
                metadata.ctime_nsec(),
            )
                .hash(&mut hasher);
            scan.bytes += metadata.len();
        }
        if let (Ok(name), true) = (
            path.strip_prefix(OUTPUTS),
            with_outputs && metadata.is_file(),
        ) {
            // Past the size of any file that can be delivered, the rest need not be read.
            let mut content = CrcReader::new(File::open(&path)?.take(128 << 20));
            io::copy(&mut content, &mut io::sink())?;
            let stamp = format!(
                "{:x}-{:x}-{:x}",
                metadata.len(),
                metadata.mtime(),
                content.crc().sum()
            );
            scan.outputs.insert(
                name.to_string_lossy().into_owned(),
                Output {
                    bytes: metadata.len(),
                    stamp,
                    modified: metadata.mtime(),
                },
            );
        }
    }
    Ok(Scan {
        fingerprint: format!("{:016x}", hasher.finish()),
        inputs: (inputs.len() <= LISTED_INPUTS).then_some(inputs),
        ..scan
    })
}

pub(crate) fn pack(sink: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(
        BufWriter::with_capacity(1 << 17, sink),
        Compression::fast(),
    ));
    for (path, metadata) in saved_entries()? {
        let name = path.strip_prefix(WORKSPACE).map_err(io::Error::other)?;
        let mut header = tar::Header::new_gnu();
        header.set_metadata(&metadata);
        if metadata.is_symlink() {
            archive.append_link(&mut header, name, fs::read_link(&path)?)?;
        } else if metadata.is_dir() {
            archive.append_data(&mut header, name, io::empty())?;
        } else if let Ok(file) = File::open(&path) {
            // Exactly the size in the header, even if a background process is writing to the file.
            archive.append_data(
                &mut header,
                name,
                file.chain(io::repeat(0)).take(metadata.len()),
            )?;
        }
    }
    archive.into_inner()?.finish()?.flush()
}

/// Makes a folder hold exactly what a `.tar.gz` does. With no bytes at all, the folder is emptied; of the skills'
/// folder, only what was placed there.
pub(crate) fn replace(folder: &str, source: impl Read) -> io::Result<()> {
    if folder == SKILLS {
        return remove_skills();
    }
    if folder.starts_with(SKILLS) {
        placed_skills().push(folder.into());
    } else {
        placed_skills().clear();
    }
    if Path::new(folder).is_symlink() || Path::new(folder).is_file() {
        fs::remove_file(folder)?;
    }
    let folder = files::resolve(folder)?;
    walk(&folder)?;
    for child in fs::read_dir(&folder).into_iter().flatten().flatten() {
        if child.file_type()?.is_dir() {
            fs::remove_dir_all(child.path())
        } else {
            fs::remove_file(child.path())
        }?;
    }
    let mut source = BufReader::with_capacity(1 << 17, source);
    if !source.fill_buf()?.is_empty() {
        let mut inflated = GzDecoder::new(source);
        tar::Archive::new(&mut inflated).unpack(&folder)?;
        // The checksum comes after the last entry.
        io::copy(&mut inflated, &mut io::sink())?;
    }
    make_folders()
}
