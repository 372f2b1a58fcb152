//! The tools that act in the sandbox.

use std::{pin::pin, time::Duration};

use myelin_domain::{
    config::seconds,
    content::MediaKind,
    limits::MIB,
    logged::Logged,
    tools::{Bash, EditFile, ReadFile, SandboxAction, WriteFile},
};
use myelin_sandbox::{
    Ending, Error, Ran, Result, Sandbox, chunks_of, collect, protocol::OUTPUT_BYTES,
};

use crate::{
    Halt, Interrupt, media,
    output::{Enclosure, Output},
};

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
/// A command must fit in one invocation of the worker.
const LONGEST_TIMEOUT_SECONDS: u32 = 600;

/// How long a stopped command gets to hand over what it has printed.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

/// What the model can be shown of a file.
#[derive(Clone, Copy)]
pub(crate) struct ReadLimits {
    pub shows_images: bool,
    pub shows_pdfs: bool,
    pub text_bytes: usize,
}

pub(crate) fn timeout(action: &SandboxAction) -> Duration {
    seconds(match action {
        SandboxAction::Bash(bash) => timeout_seconds(bash),
        SandboxAction::ReadFile(_) | SandboxAction::WriteFile(_) | SandboxAction::EditFile(_) => {
            DEFAULT_TIMEOUT_SECONDS
        }
    })
}

fn timeout_seconds(bash: &Bash) -> u32 {
    let asked = bash.timeout_seconds.map(|asked| asked.ceil() as u32);
    asked
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS)
        .clamp(1, LONGEST_TIMEOUT_SECONDS)
}

pub(crate) async fn run(
    action: SandboxAction,
    sandbox: &dyn Sandbox,
    limits: ReadLimits,
    interrupt: &Interrupt,
) -> std::result::Result<Result<Output>, Halt> {
    match action {
        SandboxAction::Bash(arguments) => bash(sandbox, arguments, interrupt).await,
        SandboxAction::ReadFile(arguments) => {
            interrupt.or(read_file(sandbox, arguments, limits)).await
        }
        SandboxAction::WriteFile(arguments) => interrupt.or(write_file(sandbox, arguments)).await,
        SandboxAction::EditFile(arguments) => interrupt.or(edit_file(sandbox, arguments)).await,
    }
}

async fn read_file(
    sandbox: &dyn Sandbox,
    arguments: ReadFile,
    limits: ReadLimits,
) -> Result<Output> {
    let ReadFile {
        path,
        offset,
        limit,
    } = arguments;
    let bytes = read(sandbox, &path).await?;
    Ok(match MediaKind::of(&bytes) {
        Some(kind) => show_media(bytes, kind, limits).await,
        None if bytes.contains(&0) => Output::error(format!(
            "{path} is not UTF-8 text. Inspect or convert it with bash."
        )),
        None => show_lines(
            &String::from_utf8_lossy(&bytes),
            offset.unwrap_or(1).max(1),
            limit,
            limits.text_bytes,
        ),
    })
}

async fn write_file(
    sandbox: &dyn Sandbox,
    WriteFile { path, content }: WriteFile,
) -> Result<Output> {
    let written = format!("Wrote {} bytes to {path}.", content.len());
    sandbox
        .write(&path, chunks_of(content))
        .await
        .map_err(about(&path))?;
    Ok(Output::text(written))
}

fn about(path: &str) -> impl Fn(Error) -> Error {
    move |error| {
        if let Error::Refused(why) = error {
            Error::Refused(format!("{path}: {why}"))
        } else {
            error
        }
    }
}

/// A command that is interrupted is killed, and what it had printed is its result.
async fn bash(
    sandbox: &dyn Sandbox,
    bash: Bash,
    interrupt: &Interrupt,
) -> std::result::Result<Result<Output>, Halt> {
    interrupt.check().await?;
    let timeout = timeout_seconds(&bash);
    let mut running = pin!(sandbox.run(&bash.command, timeout));
    let halt = match interrupt.or(&mut running).await {
        Ok(ran) => return Ok(ran.map(|ran| describe(ran, timeout))),
        Err(halt) => halt,
    };
    // More than once, since the first kill can reach the guest before the command does.
    let keep_killing = async {
        while sandbox
            .kill()
            .await
            .or_log("a command could not be stopped")
            .is_some()
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let ran = tokio::select! {
        Ok(ran) = running => ran,
        _ = tokio::time::timeout(STOP_PATIENCE, keep_killing) => return Err(halt),
    };
    Ok(Ok(match (ran.ending, halt) {
        (Ending::Signal(_), Halt::Cancelled) => failed(ran.output, "stopped by the user"),
        (Ending::Signal(_), _) => failed(
            ran.output,
            "interrupted: the worker had to stop, and killed the command",
        ),
        _ => describe(ran, timeout),
    }))
}

fn describe(ran: Ran, timeout: u32) -> Output {
    let ending = match ran.ending {
        Ending::Exit(0) if ran.output.is_empty() => return Output::text("(no output)"),
        Ending::Exit(0) => return Output::text(ran.output),
        Ending::Exit(code) => format!("exit code {code}"),
        Ending::Signal(signal) => format!("killed by signal {signal}"),
        Ending::TimedOut => format!("timed out after {timeout} s, and was killed"),
        Ending::TooMuchOutput => format!(
            "killed: its output passed the limit of {} MiB",
            OUTPUT_BYTES / MIB
        ),
        Ending::TooMuchMemory => {
            "killed: the sandbox's processes passed their memory limit".to_owned()
        }
    };
    failed(ran.output, &ending)
}

fn failed(printed: String, ending: &str) -> Output {
    let separator = if printed.is_empty() || printed.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    Output::error(format!("{printed}{separator}[{ending}]"))
}

async fn read(sandbox: &dyn Sandbox, path: &str) -> Result<Vec<u8>> {
    let bytes = collect(
        sandbox.read(path).await.map_err(about(path))?,
        OUTPUT_BYTES + MIB,
    )
    .await?;
    bytes.ok_or_else(|| {
        Error::Refused(format!(
            "{path} is larger than {} MiB. Work on it with bash.",
            OUTPUT_BYTES / MIB
        ))
    })
}

async fn show_media(bytes: Vec<u8>, kind: MediaKind, limits: ReadLimits) -> Output {
    let (is_taken, what) = match kind {
        MediaKind::Image => (limits.shows_images, "an image"),
        MediaKind::Pdf => (limits.shows_pdfs, "a PDF"),
    };
    if !is_taken {
        return Output::error(format!(
            "This is {what}, and you cannot see {}s. Inspect it with bash.",
            kind.noun()
        ));
    }
    let size = bytes.len();
    match media::prepare(bytes).await {
        Ok(prepared) => Output {
            enclosures: vec![Enclosure::Ready(prepared)],
            ..Output::text(format!("This is {what} of {size} bytes."))
        },
        Err(why) => Output::error(format!(
            "This is {what}. It is not shown, since {why}. Work on it with bash."
        )),
    }
}

/// As many whole lines as fit, and where to go on from.
fn show_lines(text: &str, offset: usize, limit: Option<usize>, result_bytes: usize) -> Output {
    let total = text.lines().count();
    let room = result_bytes.saturating_sub(120);
    let mut shown = String::new();
    for (number, line) in (1..)
        .zip(text.split_inclusive('\n'))
        .skip(offset - 1)
        .take(limit.unwrap_or(usize::MAX))
    {
        if shown.is_empty() && line.len() > room {
            let start = &line[..line.floor_char_boundary(room)];
            return Output::text(format!(
                "{start}\n[Line {number} of {total} has {} bytes. Read the rest with bash.]",
                line.len()
            ));
        }
        if shown.len() + line.len() > room {
            return Output::text(format!(
                "{shown}[The file has {total} lines. Go on with offset {number}.]"
            ));
        }
        shown.push_str(line);
    }
    Output::text(if shown.is_empty() {
        format!("(nothing: the file has {total} lines)")
    } else {
        shown
    })
}

async fn edit_file(sandbox: &dyn Sandbox, arguments: EditFile) -> Result<Output> {
    let path = &arguments.path;
    let mut old = arguments.old_text;
    let mut new = arguments.new_text;
    let replace_all = arguments.replace_all.unwrap_or(false);
    let Ok(text) = String::from_utf8(read(sandbox, path).await?) else {
        return Ok(Output::error(format!(
            "{path} is not UTF-8 text. Change it with bash."
        )));
    };
    // Models write LF whatever the file has.
    if !text.contains(&old) && text.contains("\r\n") {
        old = old.replace('\n', "\r\n");
        new = new.replace('\n', "\r\n");
    }
    Ok(
        match if old.is_empty() {
            0
        } else {
            text.matches(&old).count()
        } {
            0 => Output::error(format!(
                "old_text was not found in {path}. Nothing was changed."
            )),
            count @ 2.. if !replace_all => Output::error(format!(
                "old_text occurs {count} times in {path}. Nothing was changed: give more of its surroundings, or set replace_all."
            )),
            count if count * new.len() > OUTPUT_BYTES => {
                Output::error("The result would be too large. Change it with bash.")
            }
            count => {
                sandbox
                    .write(path, chunks_of(text.replace(&old, &new)))
                    .await
                    .map_err(about(path))?;
                Output::text(format!("Made {count} replacement(s) in {path}."))
            }
        },
    )
}
