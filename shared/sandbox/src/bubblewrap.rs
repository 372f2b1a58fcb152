//! Starting the guest under bubblewrap 0.8 or later.

use std::{
    fs::File,
    os::{fd::OwnedFd, unix::net::UnixListener},
    path::{Path, PathBuf},
    process::Stdio,
};

use myelin_domain::config;
use myelin_protocol::{SYSTEM_FILES, WORKSPACE};
use tokio::process::Command;

use crate::{Error, Result, started::Started};

const NOBODY: u32 = 65_534;
/// What programs need of the host, all read-only. Nothing else of `/etc` is shown.
const SYSTEM: [&str; 9] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/fonts",
    "/etc/matplotlibrc",
];

/// Whether a path on the host, which need not exist yet, shows inside a sandbox.
pub fn can_see(path: &Path) -> bool {
    let real = std::path::absolute(path)
        .ok()
        .and_then(|path| path.ancestors().find_map(|part| part.canonicalize().ok()));
    cfg!(target_os = "linux")
        && real.is_some_and(|real| SYSTEM.iter().any(|shown| real.starts_with(shown)))
}

fn find_bwrap() -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join("bwrap"))
        .find(|path| path.is_file())
}

/// The guest's program comes in as standard input and its socket as standard output, so no folder of the host's is
/// shared. The workspace is a tmpfs, whose size the kernel enforces and which leaves nothing behind.
pub(crate) fn start(
    program: &Path,
    listener: UnixListener,
    limits: &config::Sandbox,
) -> Result<Started> {
    let missing = || {
        Error::Lost(
            "bubblewrap is not installed: install it (`apt install bubblewrap`) and restart".into(),
        )
    };
    let mut command = Command::new(find_bwrap().ok_or_else(missing)?);
    command.args([
        "--unshare-all",
        "--unshare-user",
        "--disable-userns",
        "--as-pid-1",
        "--die-with-parent",
        "--new-session",
    ]);
    command.args([
        "--uid",
        "1000",
        "--gid",
        "1000",
        "--hostname",
        "sandbox",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]);
    for path in SYSTEM {
        command.args(["--ro-bind-try", path, path]);
    }
    command.args(["--size", "65536", "--tmpfs", "/run"]);
    for (name, _) in SYSTEM_FILES {
        command.args([
            "--symlink",
            &format!("/run/{name}"),
            &format!("/etc/{name}"),
        ]);
    }
    let size = (u64::from(limits.workspace_mib) << 20).to_string();
    for path in [WORKSPACE, "/tmp", "/dev/shm"] {
        command.args(["--size", &size, "--tmpfs", path]);
    }
    command.args([
        "--remount-ro",
        "/dev",
        "--remount-ro",
        "/",
        "--chdir",
        "/",
        "/proc/self/fd/0",
        "guest",
        "--inherit",
    ]);
    // The kernel does not hold root to a process limit, and root's files would be the sandbox's own.
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    // `--clearenv` would leave our variables readable in /proc, so bubblewrap itself gets none.
    command
        .env_clear()
        .current_dir("/")
        .process_group(0)
        .kill_on_drop(true);
    command
        .stdin(File::open(program).map_err(Error::lost)?)
        .stdout(OwnedFd::from(listener))
        .stderr(Stdio::piped());
    let process = command
        .spawn()
        .map_err(|error| Error::Lost(format!("bwrap cannot be run: {error}")))?;
    Ok(Started {
        process,
        headers: Default::default(),
        _relay: None,
    })
}
