//! Listing the files in `outputs/`, and opening one for delivery.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use flate2::CrcReader;
use myelin_layers::{Found, Stamp, Survey, Unlocked};
use myelin_protocol::{LISTED_OUTPUTS, OUTPUTS, Output, Outputs};

use crate::files;

/// The listed paths together.
const PATH_BYTES: usize = 2 << 20;
/// Past the size of any file that can be delivered, the rest need not be read.
const SUMMED_BYTES: u64 = 128 << 20;

/// Writes each byte that is not UTF-8 as `%E9`, so that the rest of the name is kept.
pub(crate) fn readable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text
}

#[derive(Default)]
pub(crate) struct Listing {
    sums: HashMap<Stamp, u32>,
    /// The real paths of those that were listed under another.
    renamed: HashMap<String, Vec<u8>>,
}

impl Listing {
    pub fn list(&mut self, survey: &Survey) -> Outputs {
        let files = survey.found.iter().filter(|found| found.metadata.is_file());
        let mut newest: Vec<_> = files
            .filter_map(|found| Some((found.path.strip_prefix(b"outputs/")?, found)))
            .collect();
        // Many files can be made within one step of the clock, and their inodes then count up.
        newest.sort_by_key(|(_, Found { metadata, .. })| {
            Reverse((metadata.mtime(), metadata.mtime_nsec(), metadata.ino()))
        });
        let count = newest.len();
        let mut path_bytes = 0;
        newest.truncate(LISTED_OUTPUTS);
        newest.retain(|(path, _)| {
            path_bytes += path.len();
            path_bytes <= PATH_BYTES
        });
        // A name that is text keeps it.
        let mut ranked: Vec<_> = newest.into_iter().enumerate().collect();
        ranked.sort_by_key(|(_, (path, _))| str::from_utf8(path).is_err());

        let earlier = std::mem::take(self);
        let mut files = BTreeMap::new();
        for (rank, (path, found)) in ranked {
            let mut name = readable(path);
            while files.contains_key(&name) {
                name = name.replacen('%', "%25", 1);
            }
            if name.as_bytes() != path {
                self.renamed.insert(name.clone(), path.to_vec());
            }
            let settled = found.stamp().if_settled();
            let known = earlier
                .sums
                .get(&found.stamp())
                .copied()
                .filter(|_| !survey.doubts(found));
            // One that cannot be read is still listed, so that its delivery says why.
            let sum = known.unwrap_or_else(|| sum_of(survey, found).unwrap_or(0));
            self.sums.extend(settled.map(|stamp| (stamp, sum)));
            let (bytes, modified) = (found.metadata.len(), found.metadata.mtime());
            let output = Output {
                bytes,
                stamp: format!("{bytes:x}-{modified:x}-{sum:x}"),
                rank,
            };
            files.insert(name, output);
        }
        let mut digest = DefaultHasher::new();
        (&files, count).hash(&mut digest);
        Outputs {
            unlisted: count - files.len(),
            files,
            digest: format!("{:x}", digest.finish()),
        }
    }

    /// Whatever its mode, and those of its folders.
    pub fn open(&self, name: &str) -> io::Result<File> {
        let real = self
            .renamed
            .get(name)
            .map_or(name.as_bytes(), Vec::as_slice);
        let path = Path::new(OUTPUTS).join(OsStr::from_bytes(real));
        let mut unlocked = Unlocked::default();
        for part in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            unlocked.unlock(part, &part.symlink_metadata()?)?;
        }
        files::open(&path)
    }
}

fn sum_of(survey: &Survey, found: &Found) -> io::Result<u32> {
    let mut content = CrcReader::new(survey.open(found)?.take(SUMMED_BYTES));
    io::copy(&mut content, &mut io::sink())?;
    Ok(content.crc().sum())
}
