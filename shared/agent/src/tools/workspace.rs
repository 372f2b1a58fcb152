//! The tools that act in the sandbox.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_domain::{limits::MIB, log::Image, session::ToolSpec};
use myelin_sandbox::{Ending, Error, Result, Sandbox, chunks_of, collect, protocol::OUTPUT_BYTES};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Output, arguments, spec};

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
/// A command must fit in one invocation of the worker.
const LONGEST_TIMEOUT_SECONDS: u32 = 600;
/// Its base64 stays under the 5 MB that providers take.
const IMAGE_BYTES: usize = 3_700_000;

pub(super) static SPECS: LazyLock<[ToolSpec; 4]> = LazyLock::new(|| {
    let string = json!({"type": "string"});
    let integer = json!({"type": "integer"});
    [
        spec(
            "bash",
            "Run a command in a new shell in /workspace. The timeout is 120 seconds unless you give one, up to 600.",
            json!({"command": string, "timeout_seconds": integer}),
            &["command"],
        ),
        spec(
            "read_file",
            "Read a text file or look at an image in /workspace. offset is the first line, from 1; limit counts lines.",
            json!({"path": string, "offset": integer, "limit": integer}),
            &["path"],
        ),
        spec(
            "write_file",
            "Create or overwrite a file in /workspace.",
            json!({"path": string, "content": string}),
            &["path", "content"],
        ),
        spec(
            "edit_file",
            "Replace old_text, which must occur exactly once unless replace_all is true, with new_text.",
            json!({"path": string, "old_text": string, "new_text": string, "replace_all": {"type": "boolean"}}),
            &["path", "old_text", "new_text"],
        ),
    ]
});

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Bash {
        command: String,
        timeout_seconds: Option<f64>,
    },
    ReadFile {
        path: String,
        offset: Option<usize>,
        limit: Option<usize>,
    },
    WriteFile {
        path: String,
        content: String,
    },
    EditFile {
        path: String,
        old_text: String,
        new_text: String,
        replace_all: Option<bool>,
    },
}

impl Action {
    pub fn parse(tool: &str, input: Map<String, Value>) -> std::result::Result<Self, String> {
        match arguments(Map::from_iter([(tool.to_owned(), input.into())]))? {
            Self::Bash { command, .. } if command.contains('\0') => {
                Err("`command` holds a NUL character".into())
            }
            Self::ReadFile { path, .. }
            | Self::WriteFile { path, .. }
            | Self::EditFile { path, .. }
                if path.len() > 4096 =>
            {
                Err("`path` is longer than 4096 bytes".into())
            }
            action => Ok(action),
        }
    }

    pub fn timeout_seconds(&self) -> u32 {
        match self {
            Self::Bash {
                timeout_seconds: Some(asked),
                ..
            } => (asked.ceil() as u32).clamp(1, LONGEST_TIMEOUT_SECONDS),
            _ => DEFAULT_TIMEOUT_SECONDS,
        }
    }

    pub async fn run(
        self,
        sandbox: &dyn Sandbox,
        vision: bool,
        result_bytes: usize,
    ) -> Result<Output> {
        let timeout = self.timeout_seconds();
        match self {
            Self::Bash { command, .. } => bash(sandbox, &command, timeout).await,
            Self::ReadFile {
                path,
                offset,
                limit,
            } => {
                let bytes = read(sandbox, &path).await?;
                Ok(match image_type(&bytes) {
                    Some(mime_type) => show_image(&bytes, mime_type, vision),
                    None if bytes.contains(&0) => Output::error(format!(
                        "{path} is not UTF-8 text. Inspect or convert it with bash."
                    )),
                    None => show_lines(
                        &String::from_utf8_lossy(&bytes),
                        offset.unwrap_or(1).max(1),
                        limit,
                        result_bytes,
                    ),
                })
            }
            Self::WriteFile { path, content } => {
                let written = format!("Wrote {} bytes to {path}.", content.len());
                sandbox
                    .write(&path, chunks_of(content))
                    .await
                    .map_err(about(&path))?;
                Ok(Output::text(written))
            }
            Self::EditFile {
                path,
                old_text,
                new_text,
                replace_all,
            } => {
                edit(
                    sandbox,
                    &path,
                    old_text,
                    new_text,
                    replace_all.unwrap_or(false),
                )
                .await
            }
        }
    }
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

async fn bash(sandbox: &dyn Sandbox, command: &str, timeout: u32) -> Result<Output> {
    let ran = sandbox.run(command, timeout).await?;
    let ending = match ran.ending {
        Ending::Exit(0) if ran.output.is_empty() => return Ok(Output::text("(no output)")),
        Ending::Exit(0) => return Ok(Output::text(ran.output)),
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
    let separator = if ran.output.is_empty() || ran.output.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    Ok(Output::error(format!(
        "{}{separator}[{ending}]",
        ran.output
    )))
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

/// By content, start and end: a provider that is sent a broken image refuses every later request too.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    let ends_with = |marker: &[u8]| {
        bytes
            .windows(marker.len())
            .rev()
            .take(4096)
            .any(|window| window == marker)
    };
    match bytes {
        [0x89, b'P', b'N', b'G', ..] if ends_with(b"IEND") => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] if ends_with(&[0xff, 0xd9]) => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', .., 0, 0x3b] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

fn show_image(bytes: &[u8], mime_type: &str, vision: bool) -> Output {
    if !vision {
        return Output::error("This is an image, and you cannot see images. Inspect it with bash.");
    }
    if bytes.len() > IMAGE_BYTES {
        return Output::error(format!(
            "The image is larger than {IMAGE_BYTES} bytes. Make a smaller copy with bash."
        ));
    }
    let image = Some(Image {
        mime_type: mime_type.to_owned(),
        base64: STANDARD.encode(bytes),
    });
    Output {
        image,
        ..Output::text(format!("An image: {mime_type}, {} bytes.", bytes.len()))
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

async fn edit(
    sandbox: &dyn Sandbox,
    path: &str,
    mut old: String,
    mut new: String,
    replace_all: bool,
) -> Result<Output> {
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
