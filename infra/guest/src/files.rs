//! Opening files by paths that the model wrote, without leaving the workspace.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use myelin_protocol::WORKSPACE;

/// Where a path really leads, links included. Its last parts need not exist yet.
pub(crate) fn resolve(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let whole = Path::new(WORKSPACE).join(path);
    let existing = whole
        .ancestors()
        .find(|part| part.symlink_metadata().is_ok())
        .unwrap_or(Path::new("/"));
    let rest = whole.strip_prefix(existing).map_err(io::Error::other)?;
    let mut real = existing.canonicalize()?;
    real.extend(rest);
    if real.starts_with(WORKSPACE) && !rest.iter().any(|part| part == "..") {
        return Ok(real);
    }
    Err(io::Error::other(format!(
        "the path leads outside {WORKSPACE}"
    )))
}

/// A pipe or a device would block the guest.
fn regular(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let real = resolve(path)?;
    match real.metadata() {
        Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => Ok(real),
    }
}

pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<File> {
    File::open(regular(path)?)
}

pub(crate) fn create(path: &str) -> io::Result<File> {
    let real = regular(path)?;
    real.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(real)
}
