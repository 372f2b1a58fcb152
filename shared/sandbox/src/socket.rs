//! The Unix socket of a local guest, which only this process's user can reach.

use std::{
    fs::Permissions,
    io,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::PathBuf,
};

/// `path` leads to the socket for as long as this lasts.
pub(crate) struct Socket {
    pub path: PathBuf,
    _holder: Box<dyn Send + Sync>,
}

impl Socket {
    pub fn bind() -> io::Result<(Self, UnixListener)> {
        let folder = tempfile::Builder::new()
            .prefix("myelin-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let path = folder.path().join("guest");
        let listener = UnixListener::bind(&path)?;
        Ok((Self::hold(folder, path)?, listener))
    }

    /// Linux can reach it through a descriptor, so the folder goes now and no crash leaves it behind.
    #[cfg(target_os = "linux")]
    fn hold(_folder: tempfile::TempDir, path: PathBuf) -> io::Result<Self> {
        use rustix::{
            fd::AsRawFd,
            fs::{Mode, OFlags},
        };
        let held = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            path: format!("/proc/self/fd/{}", held.as_raw_fd()).into(),
            _holder: Box::new(held),
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn hold(folder: tempfile::TempDir, path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            path,
            _holder: Box::new(folder),
        })
    }
}
