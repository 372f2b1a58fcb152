//! Running one command within its limits, beside any others.

use std::{
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use myelin_protocol::{Ending, OUTPUT_BYTES, REPORTED_BYTES, Ran, Run, WORKSPACE, clip};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::{Child, Command},
    time::{Instant, interval_at, sleep},
};

use crate::{
    files,
    processes::{self, Owner, Process},
};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const NOT_REPORTED: &str = "\n[The rest is not streamed.]\n";

static NEXT_TAG: AtomicU64 = AtomicU64::new(1 << 30);

/// What a command has printed.
struct Printed<F> {
    bytes: Vec<u8>,
    reported: usize,
    report: F,
}

impl<F: Fn(String)> Printed<F> {
    fn report_news(&mut self) {
        if self.reported == REPORTED_BYTES {
            return;
        }
        let news = &self.bytes[self.reported..self.bytes.len().min(REPORTED_BYTES)];
        // The rest of a character may be on its way.
        let unfinished = news
            .utf8_chunks()
            .last()
            .map_or(0, |chunk| chunk.invalid().len());
        let whole = &news[..news.len() - unfinished];
        let mut text = String::from_utf8_lossy(whole).into_owned();
        self.reported += whole.len();
        if self.bytes.len() >= REPORTED_BYTES {
            self.reported = REPORTED_BYTES;
            text += NOT_REPORTED;
        }
        if !text.is_empty() {
            (self.report)(text);
        }
    }
}

/// `report` is told of the start of its output while it runs.
pub(crate) async fn run(run: Run, report: impl Fn(String)) -> Ran {
    let mut printed = Printed {
        bytes: Vec::new(),
        reported: 0,
        report,
    };
    let ending = match supervise(&run, &mut printed).await {
        Ok(ending) => ending,
        Err(error) => {
            printed.bytes = format!("The shell could not be run: {error}").into();
            Ending::Exit(126)
        }
    };
    let command = run.command;
    let whole = String::from_utf8_lossy(&printed.bytes);
    let save = || files::create(&command.overflow_path)?.write_all(whole.as_bytes());
    Ran {
        output: clip(&whole, command.output_bytes),
        ending,
        has_overflowed: whole.len() > command.output_bytes && save().is_ok(),
    }
}

/// A command's shell, listed as running for as long as this lasts.
struct Shell {
    child: Child,
    owner: Owner,
}

impl Shell {
    fn start(run: &Run, output: io::PipeWriter) -> io::Result<Self> {
        let tag = NEXT_TAG.fetch_add(1, Ordering::Relaxed);
        let processes = run.processes;
        let memory_kib = u64::from(run.memory_mib) << 10;
        // The command arrives on standard input, since one argument can hold only 128 KiB.
        let prelude = format!(
            r#"ulimit -u {processes} -d {memory_kib} -c 0 -x {tag}; IFS= read -rd '' __run; exec </dev/null; eval "$__run""#
        );
        let child = Command::new("bash")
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
            .stdout(output.try_clone()?)
            .stderr(output)
            .kill_on_drop(true)
            .spawn()?;
        let owner = Owner {
            shell: child.id().unwrap_or_default() as i32,
            tag,
        };
        processes::running().push(owner);
        Ok(Self { child, owner })
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        processes::running().retain(|owner| *owner != self.owner);
    }
}

/// Whether the sandbox is over its memory, and no other running command uses more than this one.
fn is_to_blame(all: &[Process], owner: Owner, limit: u64) -> bool {
    if all
        .iter()
        .map(|process| process.resident_bytes)
        .sum::<u64>()
        <= limit
    {
        return false;
    }
    let owned: Vec<_> = all
        .iter()
        .map(|process| (process.owner(), process.resident_bytes))
        .collect();
    let used_by = |owner: Owner| -> u64 {
        let own = owned.iter().filter(|(its, _)| *its == Some(owner));
        own.map(|(_, bytes)| bytes).sum()
    };
    processes::running()
        .iter()
        .all(|other| used_by(*other) <= used_by(owner))
}

async fn supervise(run: &Run, printed: &mut Printed<impl Fn(String)>) -> io::Result<Ending> {
    processes::reap(&processes::descendants());
    let (reader, writer) = io::pipe()?;
    let mut shell = Shell::start(run, writer)?;
    let owner = shell.owner;
    if let Some(mut stdin) = shell.child.stdin.take() {
        stdin.write_all(run.command.script.as_bytes()).await?;
    }

    let mut pipe = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut timeout = std::pin::pin!(sleep(Duration::from_secs(
        run.command.timeout_seconds.into()
    )));
    let mut checks = interval_at(Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
    let mut is_open = true;
    let ending = loop {
        printed.bytes.reserve(1 << 16);
        tokio::select! {
            read = pipe.read_buf(&mut printed.bytes), if is_open => is_open = read? > 0,
            status = shell.child.wait() => {
                let status = status?;
                break status.code().map_or(Ending::Signal(status.signal().unwrap_or(0)), Ending::Exit);
            }
            () = &mut timeout => break Ending::TimedOut,
            _ = checks.tick() => {
                printed.report_news();
                let all = processes::descendants();
                processes::reap(&all);
                if is_to_blame(&all, owner, u64::from(run.memory_mib) << 20) {
                    break Ending::TooMuchMemory;
                }
            }
        }
        if printed.bytes.len() > OUTPUT_BYTES {
            break Ending::TooMuchOutput;
        }
    };
    match ending {
        Ending::TimedOut | Ending::TooMuchOutput => {
            processes::kill(|process| process.owner() == Some(owner)).await
        }
        Ending::TooMuchMemory => {
            processes::kill(|process| process.owner().is_none_or(|its| its == owner)).await
        }
        Ending::Exit(_) | Ending::Signal(_) => {}
    }

    // A background child may hold the pipe open for ever. Take what is in it now, and from then on keep it drained.
    let mut rest = [0; 1 << 16];
    if let Ok(count) = rustix::io::read(&pipe, &mut rest[..]) {
        printed.bytes.extend_from_slice(&rest[..count]);
    }
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    printed.bytes.truncate(OUTPUT_BYTES);
    Ok(ending)
}
