//! From an uploaded zip or `SKILL.md` to a checked archive with the skill at its root. Errors say what to change.

mod front_matter;

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
};

use flate2::{Compression, write::GzEncoder};
use myelin_domain::limits::{MIB, SKILL_ENTRIES, SKILL_INFLATED_BYTES};

const MANIFEST: &str = "SKILL.md";

pub struct Package {
    pub name: String,
    pub description: String,
    /// A `.tar.gz` of regular files only.
    pub archive: Vec<u8>,
}

struct Member {
    content: Vec<u8>,
    is_executable: bool,
}

type Members = BTreeMap<String, Member>;

pub fn read(upload: &[u8]) -> Result<Package, String> {
    let members = match upload {
        [b'P', b'K', 3 | 5, ..] => from_skill_folder(unzip(upload)?)?,
        _ => Members::from([(
            MANIFEST.to_owned(),
            Member {
                content: upload.to_vec(),
                is_executable: false,
            },
        )]),
    };
    let text = str::from_utf8(&members[MANIFEST].content)
        .map_err(|_| "must be a zip or a SKILL.md, and SKILL.md must be saved as UTF-8")?;
    let (name, description) =
        front_matter::read(text).map_err(|problem| format!("{MANIFEST}: {problem}"))?;
    Ok(Package {
        name,
        description,
        archive: pack(&members).map_err(|error| error.to_string())?,
    })
}

/// Windows may separate with backslashes, and Finder adds files of its own, which are left out.
fn unzip(upload: &[u8]) -> Result<Members, String> {
    let unreadable = |error: &dyn std::fmt::Display| format!("the zip cannot be read: {error}");
    let too_many = || format!("the zip has more than {SKILL_ENTRIES} files");
    let mut zip = zip::ZipArchive::new(Cursor::new(upload)).map_err(|error| unreadable(&error))?;
    if zip.len() > 4 * SKILL_ENTRIES {
        return Err(too_many());
    }
    let mut members = Members::new();
    let mut room = SKILL_INFLATED_BYTES;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(|error| unreadable(&error))?;
        let name = entry
            .name()
            .map_err(|error| unreadable(&error))?
            .replace('\\', "/");
        let parts: Vec<_> = name
            .split('/')
            .filter(|part| !matches!(*part, "" | "."))
            .collect();
        if name.starts_with('/')
            || parts.iter().any(|part| {
                *part == ".." || part.ends_with(':') || part.contains('\0') || part.len() > 255
            })
        {
            return Err(format!(
                "the zip's entry {name:?} leads outside the skill's folder"
            ));
        }
        let is_litter = |part: &&str| {
            matches!(
                *part,
                "__MACOSX" | ".DS_Store" | "Thumbs.db" | "desktop.ini"
            ) || part.starts_with("._")
        };
        if name.ends_with('/') || entry.is_dir() || parts.is_empty() || parts.iter().any(is_litter)
        {
            continue;
        }
        if entry.is_symlink() {
            return Err(format!(
                "the zip's entry {name:?} is a link; put the file itself there"
            ));
        }
        // The sizes that a zip declares can lie, so the bytes are counted as they inflate.
        let mode = entry.unix_mode().unwrap_or(0);
        let mut content = Vec::new();
        (&mut entry)
            .take(room + 1)
            .read_to_end(&mut content)
            .map_err(|error| unreadable(&error))?;
        let too_large = || {
            format!(
                "the zip inflates to more than {} MiB",
                SKILL_INFLATED_BYTES / MIB as u64
            )
        };
        room = room
            .checked_sub(content.len() as u64)
            .ok_or_else(too_large)?;
        let is_executable = mode & 0o100 != 0 || content.starts_with(b"#!");
        if members
            .insert(
                parts.join("/"),
                Member {
                    content,
                    is_executable,
                },
            )
            .is_some()
        {
            return Err(format!("the zip has {name:?} twice"));
        }
        if members.len() > SKILL_ENTRIES {
            return Err(too_many());
        }
    }
    Ok(members)
}

/// The skill is the folder of the shallowest `SKILL.md`, however many folders wrap it.
fn from_skill_folder(members: Members) -> Result<Members, String> {
    let is_manifest = |path: &&String| {
        path.rsplit('/')
            .next()
            .is_some_and(|name| name.eq_ignore_ascii_case(MANIFEST))
    };
    let mut manifests: Vec<_> = members.keys().filter(is_manifest).cloned().collect();
    manifests.sort_by_key(|path| path.matches('/').count());
    let manifest = manifests.first().ok_or("the zip has no SKILL.md")?;
    let folder = &manifest[..manifest.len() - MANIFEST.len()];
    if let Some(other) = manifests[1..]
        .iter()
        .find(|other| !other.starts_with(folder) || other.len() == manifest.len())
    {
        return Err(format!(
            "the zip has more than one SKILL.md ({manifest} and {other}); upload each skill by itself"
        ));
    }
    let rooted = |path: &str| {
        if path == manifest {
            Some(MANIFEST.to_owned())
        } else {
            path.strip_prefix(folder).map(str::to_owned)
        }
    };
    Ok(members
        .into_iter()
        .filter_map(|(path, member)| Some((rooted(&path)?, member)))
        .collect())
}

fn pack(members: &Members) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, member) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(member.content.len() as u64);
        header.set_mode(if member.is_executable { 0o755 } else { 0o644 });
        archive.append_data(&mut header, path, member.content.as_slice())?;
    }
    archive.into_inner()?.finish()
}
