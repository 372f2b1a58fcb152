//! Running one command within its limits, beside any others.

use std::{
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use myelin_protocol::{Ending, Overflow, Ran, Run, WORKSPACE};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::{Child, Command},
    time::{Instant, interval_at, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    files, folders, memory,
    printed::Printed,
    processes::{self, Running},
};

const REPORT_INTERVAL: Duration = Duration::from_millis(100);

static NEXT_TAG: AtomicU64 = AtomicU64::new(1 << 30);

type Variables = Vec<(String, String)>;

/// `report` is told of the start of its output while it runs.
pub(crate) async fn run(run: Run, variables: Variables, report: impl Fn(String)) -> Ran {
    let mut printed = Printed::default();
    let ending = match supervise(&run, variables, &mut printed, report).await {
        Ok(ending) => ending,
        Err(error) => {
            printed.push(format!("The shell could not be run: {error}").as_bytes());
            Ending::Exit(126)
        }
    };
    let command = run.command;
    let is_whole = printed.is_whole();
    let (output, kept) = printed.into_texts(command.output_bytes);
    let save = || files::create(&command.overflow_path)?.write_all(kept.as_bytes());
    let overflow = match kept.len() > command.output_bytes && save().is_ok() {
        false => Overflow::Nothing,
        true if is_whole => Overflow::Whole,
        true => Overflow::Ends,
    };
    Ran {
        output,
        ending,
        overflow,
        has_shed_processes: memory::take_has_shed(),
    }
}

/// A command's shell, listed as running for as long as this lasts.
struct Shell {
    child: Child,
    tag: u64,
    too_heavy: CancellationToken,
}

impl Shell {
    fn start(run: &Run, variables: Variables, output: io::PipeWriter) -> io::Result<Self> {
        let tag = NEXT_TAG.fetch_add(1, Ordering::Relaxed);
        let processes = run.processes;
        let memory_kib = u64::from(run.memory_mib) << 10;
        // The command arrives on standard input, since one argument can hold only 128 KiB.
        let prelude = format!(
            r#"ulimit -u {processes} -d {memory_kib} -c 0 -x {tag}; IFS= read -rd '' __run; exec </dev/null; eval "$__run""#
        );
        folders::open_root()?;
        let child = Command::new("/bin/bash")
            .args(["-c", &prelude, "bash"])
            .env_clear()
            .envs(variables)
            .current_dir(WORKSPACE)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .kill_on_drop(true)
            .spawn()?;
        let too_heavy = CancellationToken::new();
        processes::running().push(Running {
            shell: child.id().unwrap_or_default() as i32,
            tag,
            too_heavy: too_heavy.clone(),
        });
        memory::hold_to(memory_kib << 10);
        Ok(Self {
            child,
            tag,
            too_heavy,
        })
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        processes::running().retain(|command| command.tag != self.tag);
    }
}

async fn supervise(
    run: &Run,
    variables: Variables,
    printed: &mut Printed,
    report: impl Fn(String),
) -> io::Result<Ending> {
    processes::reap(&processes::descendants());
    let (reader, writer) = io::pipe()?;
    let mut shell = Shell::start(run, variables, writer)?;
    if let Some(mut stdin) = shell.child.stdin.take() {
        stdin.write_all(run.command.script.as_bytes()).await?;
    }

    let mut pipe = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut timeout = std::pin::pin!(sleep(Duration::from_secs(
        run.command.timeout_seconds.into()
    )));
    let mut reports = interval_at(Instant::now() + REPORT_INTERVAL, REPORT_INTERVAL);
    let mut buffer = vec![0; 1 << 16];
    let mut is_open = true;
    let mut ending = loop {
        tokio::select! {
            read = pipe.read(&mut buffer), if is_open => {
                let count = read?;
                printed.push(&buffer[..count]);
                is_open = count > 0;
            }
            status = shell.child.wait() => {
                let status = status?;
                break status.code().map_or(Ending::Signal(status.signal().unwrap_or(0)), Ending::Exit);
            }
            () = &mut timeout => {
                processes::kill(|process| process.tag() == shell.tag).await;
                break Ending::TimedOut;
            }
            _ = reports.tick() => {
                let news = printed.news();
                if !news.is_empty() {
                    report(news);
                }
            }
        }
    };
    if shell.too_heavy.is_cancelled() {
        processes::kill(|process| process.tag() == shell.tag).await;
        ending = Ending::TooMuchMemory;
    }

    // A background child may hold the pipe open for ever. Take what is in it now, and from then on keep it drained.
    if let Ok(count) = rustix::io::read(&pipe, &mut buffer[..]) {
        printed.push(&buffer[..count]);
    }
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
    Ok(ending)
}
