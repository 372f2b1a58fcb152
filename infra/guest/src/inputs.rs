//! Putting an attachment in place without replacing anything.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use myelin_protocol::input_names;

/// Gives the first of `name`, `name (2)` and so on that is free or already has these bytes.
pub(crate) fn place(folder: &Path, name: &str, source: &mut dyn Read) -> io::Result<String> {
    fs::create_dir_all(folder)?;
    let readable = Permissions::from_mode(0o644);
    let mut incoming = tempfile::Builder::new()
        .permissions(readable)
        .tempfile_in(folder)?;
    let size = io::copy(source, &mut incoming)?;
    for candidate in input_names(name) {
        let path = folder.join(&candidate);
        let Ok(taken) = path.symlink_metadata() else {
            incoming.persist_noclobber(path)?;
            return Ok(candidate);
        };
        if taken.is_file() && taken.len() == size && is_same(&path, incoming.path())? {
            return Ok(candidate);
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// The files have the same length.
fn is_same(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::with_capacity(1 << 16, File::open(one)?);
    let mut other = File::open(other)?;
    let mut theirs = Vec::new();
    loop {
        let ours = one.fill_buf()?;
        theirs.resize(ours.len(), 0);
        other.read_exact(&mut theirs)?;
        if ours.is_empty() || ours != theirs {
            return Ok(ours.is_empty());
        }
        one.consume(theirs.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_numbered_only_when_other_content_has_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("a (2).txt")).unwrap();
        let long = |last: &str| "x".repeat(200_000) + last;
        let cases = [
            (long("1"), "a.txt"),
            (long("2"), "a (3).txt"),
            (long("1"), "a.txt"),
            (long("2"), "a (3).txt"),
        ];
        for (content, expected) in cases {
            let name = place(folder.path(), "a.txt", &mut content.as_bytes()).unwrap();
            assert_eq!(name, expected);
            assert!(fs::read_to_string(folder.path().join(name)).unwrap() == content);
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }
}
