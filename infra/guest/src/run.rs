//! Running one command within its limits.

use std::{io, os::unix::process::ExitStatusExt, process::Stdio, time::Duration};

use myelin_protocol::{Ending, OUTPUT_BYTES, Ran, Run, WORKSPACE};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Command,
    time::{Instant, interval_at, sleep},
};

use crate::processes;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) async fn run(run: Run) -> Ran {
    let mut output = Vec::new();
    match supervise(&run, &mut output).await {
        Ok(ending) => Ran {
            output: String::from_utf8_lossy(&output).into_owned(),
            ending,
        },
        Err(error) => Ran {
            output: format!("The shell could not be run: {error}"),
            ending: Ending::Exit(126),
        },
    }
}

async fn supervise(run: &Run, output: &mut Vec<u8>) -> io::Result<Ending> {
    let earlier = processes::descendants(&[]);
    processes::reap(&earlier, None);
    let earlier: Vec<_> = earlier.iter().map(|process| process.pid).collect();

    // The command arrives on standard input, since one argument can hold only 128 KiB.
    let processes = run.processes;
    let memory_kib = u64::from(run.memory_mib) << 10;
    let prelude = format!(
        r#"ulimit -u {processes} -d {memory_kib} -c 0; IFS= read -rd '' __run; exec </dev/null; eval "$__run""#
    );
    let (reader, writer) = io::pipe()?;
    let mut shell = Command::new("bash")
        .args(["-c", &prelude])
        .env_clear()
        .envs([
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("HOME", "/tmp"),
            ("LANG", "C.UTF-8"),
            ("TERM", "dumb"),
        ])
        .current_dir(WORKSPACE)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .kill_on_drop(true)
        .spawn()?;
    if let Some(mut stdin) = shell.stdin.take() {
        stdin.write_all(run.command.as_bytes()).await?;
    }

    let mut printed = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut timeout = std::pin::pin!(sleep(Duration::from_secs(run.timeout_seconds.into())));
    let mut checks = interval_at(Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
    let mut is_open = true;
    let ending = loop {
        output.reserve(1 << 16);
        tokio::select! {
            read = printed.read_buf(output), if is_open => is_open = read? > 0,
            status = shell.wait() => {
                let status = status?;
                break status.code().map_or(Ending::Signal(status.signal().unwrap_or(0)), Ending::Exit);
            }
            () = &mut timeout => break Ending::TimedOut,
            _ = checks.tick() => {
                let all = processes::descendants(&[]);
                processes::reap(&all, shell.id());
                if all.iter().map(|process| process.resident_bytes).sum::<u64>() > memory_kib << 10 {
                    break Ending::TooMuchMemory;
                }
            }
        }
        if output.len() > OUTPUT_BYTES {
            break Ending::TooMuchOutput;
        }
    };
    match ending {
        Ending::TimedOut | Ending::TooMuchOutput => processes::kill_all(&earlier).await,
        Ending::TooMuchMemory => processes::kill_all(&[]).await,
        Ending::Exit(_) | Ending::Signal(_) => {}
    }

    // A background child may hold the pipe open for ever. Take what is in it now, and from then on keep it drained.
    let mut rest = [0; 1 << 16];
    if let Ok(count) = rustix::io::read(&printed, &mut rest[..]) {
        output.extend_from_slice(&rest[..count]);
    }
    tokio::spawn(async move { tokio::io::copy(&mut printed, &mut tokio::io::sink()).await });
    output.truncate(OUTPUT_BYTES);
    Ok(ending)
}
