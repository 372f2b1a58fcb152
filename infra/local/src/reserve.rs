//! A file that holds space on the disk. It is given up to start and to delete, which a full disk
//! would otherwise prevent.

use std::{fs::File, io, path::Path};

use myelin_domain::{limits::MIB, logged::Logged};
use rustix::{
    fs::{FallocateFlags, fallocate, fstatvfs},
    io::Errno,
};

const BYTES: u64 = 32 * MIB as u64;
const STEP_BYTES: u64 = MIB as u64;

pub(crate) struct Reserve(File);

impl Reserve {
    /// If the disk is short of space for a start, it holds nothing until it is filled.
    pub fn open(path: &Path) -> io::Result<Self> {
        let reserve = Self(File::options().create(true).append(true).open(path)?);
        let disk = fstatvfs(&reserve.0)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < BYTES {
            reserve.release();
        }
        Ok(reserve)
    }

    pub fn release(&self) {
        self.0
            .set_len(0)
            .or_log("the disk's reserve was not released");
    }

    /// False if there is not room for all of it.
    pub fn fill(&self) -> bool {
        let held = self.0.metadata().map_or(0, |file| file.len());
        (held..BYTES).step_by(STEP_BYTES as usize).all(|offset| {
            let taken = fallocate(&self.0, FallocateFlags::empty(), offset, STEP_BYTES);
            // Any other error means a file system that cannot set space aside.
            !matches!(taken, Err(Errno::NOSPC | Errno::DQUOT))
        })
    }
}
