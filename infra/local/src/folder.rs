//! The data folder: private to its user, and held by one server at a time.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};

pub struct DataFolder {
    path: PathBuf,
    /// The system releases it however the process ends.
    _lock: File,
}

impl DataFolder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
        let prepare = || {
            fs::create_dir_all(path)?;
            let is_open_to_others = path.metadata()?.permissions().mode() & 0o077 != 0;
            let is_ours = ["myelin.db", "vault.key"]
                .iter()
                .any(|name| path.join(name).exists());
            if is_open_to_others && !is_ours && path.read_dir()?.next().is_some() {
                return Err(std::io::Error::other(
                    "it holds other files and is not private; name a new folder inside it",
                ));
            }
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            File::options()
                .create(true)
                .append(true)
                .open(path.join("lock"))
        };
        let lock = prepare()
            .with_context(|| format!("the data folder {} cannot be used", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.canonicalize()?,
                _lock: lock,
            }),
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "the data folder {} is in use by another myelin server: stop that one, or pass another --data",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => {
                Err(error).context("the data folder cannot be locked")
            }
        }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Whole or not at all, even across a power cut.
    pub fn write(&self, name: &str, content: &str) -> anyhow::Result<()> {
        if fs::read(self.join(name)).is_ok_and(|there| there == content.as_bytes()) {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.join(name))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }

    /// The secret in this file, in hex. The first call makes it.
    pub fn secret(&self, name: &str) -> anyhow::Result<String> {
        if !self.join(name).exists() {
            self.write(name, &hex::encode(myelin_domain::random_secret()))?;
        }
        Ok(fs::read_to_string(self.join(name))
            .with_context(|| format!("{name} cannot be read"))?
            .trim()
            .to_owned())
    }
}
