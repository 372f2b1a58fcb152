//! Starting the guest's image in Docker, for macOS. This launcher has never been run against an engine.

use std::{os::unix::net::UnixListener, process::Stdio, time::Duration};

use myelin_domain::config;
use myelin_protocol::{HOOKS, SECRET_HEADER, WORKSPACE};
use tokio::process::Command;

use crate::{Error, Result, started::Started};

fn docker() -> Command {
    let mut command = Command::new("docker");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    command
}

/// A container without a network can publish no port, so each connection is carried in by `docker exec`.
async fn relay(listener: tokio::net::UnixListener, container: String) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let spawned = docker()
            .args(["exec", "-i", &container, "myelin-guest", "--relay"])
            .stderr(Stdio::null())
            .spawn();
        tokio::spawn(async move {
            let mut exec = spawned.ok()?;
            let mut pipes = tokio::io::join(exec.stdout.take()?, exec.stdin.take()?);
            tokio::io::copy_bidirectional(&mut socket, &mut pipes)
                .await
                .ok()
        });
    }
}

/// The guest exits, and its container is removed, when our end of its standard input closes.
pub(crate) async fn start(
    listener: UnixListener,
    http: &reqwest::Client,
    limits: &config::Sandbox,
) -> Result<Started> {
    let name = format!("myelin-{}", uuid::Uuid::new_v4().simple());
    let secret = uuid::Uuid::new_v4().to_string();
    let mut command = docker();
    command.args([
        "run",
        "--rm",
        "-i",
        "--pull=never",
        "--name",
        &name,
        "--read-only",
        "--cap-drop=ALL",
    ]);
    command.args(["--security-opt=no-new-privileges", "--network=none"]);
    command.arg(format!(
        "--memory={}m",
        limits.memory_mib + limits.workspace_mib
    ));
    command.arg(format!("--pids-limit={}", limits.processes + 16));
    command.args([WORKSPACE, "/tmp"].map(|path| {
        format!(
            "--tmpfs={path}:exec,uid=1000,size={}m",
            limits.workspace_mib
        )
    }));
    command.args([
        "--entrypoint=myelin-guest",
        &limits.image,
        "--host",
        "127.0.0.1",
        "--attached",
    ]);
    let mut process = command
        .spawn()
        .map_err(|error| Error::Lost(format!("Docker cannot be run: {error}")))?;

    listener.set_nonblocking(true).map_err(Error::lost)?;
    let relay = tokio::spawn(relay(
        tokio::net::UnixListener::from_std(listener).map_err(Error::lost)?,
        name,
    ));
    let relay = Some(tokio_util::task::AbortOnDropHandle::new(relay));
    let hook = || {
        http.post(format!("http://guest{HOOKS}/run"))
            .json(&serde_json::json!({"runHookPayload": secret}))
    };
    for _ in 0..100 {
        if hook().timeout(Duration::from_secs(5)).send().await.is_ok() {
            let headers = [(
                SECRET_HEADER.parse().map_err(Error::lost)?,
                secret.parse().map_err(Error::lost)?,
            )];
            return Ok(Started {
                process,
                headers: headers.into_iter().collect(),
                _relay: relay,
            });
        }
        if !matches!(process.try_wait(), Ok(None)) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Error::Lost(format!(
        "Docker did not start {}: is it running, and did you run `make sandbox-image`?",
        limits.image
    )))
}
