//! The workspace's own folders, and the skills that are put in one of them.

use std::{
    fs::{self, Metadata, Permissions},
    io::{self, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use myelin_protocol::{INPUTS, OUTPUTS, SKILLS, WORKSPACE};

use crate::files;

/// Undoes a `chmod 000 .`, which would stop every later command from starting.
pub(crate) fn open_root() -> io::Result<()> {
    match fs::metadata(WORKSPACE)?.permissions().mode() & 0o700 {
        0o700 => Ok(()),
        _ => fs::set_permissions(WORKSPACE, Permissions::from_mode(0o755)),
    }
}

pub(crate) fn make_own() -> io::Result<()> {
    open_root()?;
    for path in [INPUTS, OUTPUTS].map(Path::new) {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                fs::set_permissions(path, Permissions::from_mode(0o755))?
            }
            Ok(_) => {}
            Err(_) => fs::create_dir(path)?,
        }
    }
    Ok(())
}

/// Removes whatever is at `path`, folders that their owner had shut included.
fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => {}
        Ok(_) => return fs::remove_file(path),
        Err(_) => return Ok(()),
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        // This fails for a path that is too long, which can still be removed from its parent.
        if fs::set_permissions(&folder, Permissions::from_mode(0o700)).is_ok() {
            let children = fs::read_dir(folder)?.flatten();
            let children =
                children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(children.map(|child| child.path()));
        }
    }
    fs::remove_dir_all(path)
}

pub(crate) fn empty_workspace() -> io::Result<()> {
    fs::read_dir(WORKSPACE)?.try_for_each(|child| remove(&child?.path()))
}

/// The skills that were unpacked for a turn. Anything else in their folder is the agent's own.
#[derive(Default)]
pub(crate) struct Skills(Vec<PathBuf>);

impl Skills {
    /// `archive` is a `.tar.gz`.
    pub fn place(&mut self, name: &str, archive: impl Read) -> io::Result<()> {
        let folder = files::resolve(SKILLS)?.join(name);
        remove(&folder)?;
        self.0.push(folder.clone());
        let mut inflated = GzDecoder::new(archive);
        tar::Archive::new(&mut inflated).unpack(&folder)?;
        // The checksum comes after the last entry.
        io::copy(&mut inflated, &mut io::sink()).map(drop)
    }

    pub fn remove_all(&mut self) -> io::Result<()> {
        self.0.iter().try_for_each(|skill| remove(skill))?;
        self.0.clear();
        Ok(())
    }

    /// Neither a skill nor one of the folders that every workspace has.
    pub fn is_to_be_saved(&self, path: &Path, metadata: &Metadata) -> bool {
        let is_own = metadata.is_dir() && [INPUTS, OUTPUTS, SKILLS].map(Path::new).contains(&path);
        !is_own && !self.0.iter().any(|skill| path.starts_with(skill))
    }
}
