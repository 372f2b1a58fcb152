//! What the guest and its client say to each other.

mod workspace;

use serde::{Deserialize, Serialize};

pub use workspace::{
    Closing, Found, Open, Output, Outputs, Ready, RestoreAt, Save, Saved, Scan, Trust,
};

/// Raise this when a worker needs something that older guests lack. MicroVMs that run one are
/// then replaced.
pub const VERSION: u32 = 4;
pub const PORT: u16 = 8080;
pub const WORKSPACE: &str = "/workspace";
pub const INPUTS: &str = "/workspace/inputs";
pub const OUTPUTS: &str = "/workspace/outputs";
/// Holds the current turn's skills, which are never saved.
pub const SKILLS: &str = "/workspace/skills";
/// Under bubblewrap the guest writes these in `/run`, and `/etc` has a link to each.
pub const SYSTEM_FILES: [(&str, &str); 4] = [
    ("passwd", "agent:x:1000:1000:Agent:/tmp:/bin/bash\n"),
    ("group", "agent:x:1000:\n"),
    ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
    (
        "nsswitch.conf",
        "passwd: files\ngroup: files\nhosts: files\n",
    ),
];
pub const LISTED_INPUTS: usize = 256;
pub const LISTED_OUTPUTS: usize = 25_000;
/// Of a command that prints more than this, the start and the end are kept.
pub const OUTPUT_BYTES: usize = 16 << 20;

/// This much of it is reported while it runs.
pub const REPORTED_BYTES: usize = 64 << 10;

/// A request from an older epoch than the guest has seen gets 409. A newer one ends the
/// requests of all before it.
pub const EPOCH_HEADER: &str = "x-myelin-epoch";
/// A request that repeats an earlier one's value of this is given that one's reply, and does nothing.
pub const CALL_HEADER: &str = "x-myelin-call";
pub const SECRET_HEADER: &str = "x-myelin-secret";
/// Where a MicroVM's lifecycle hooks arrive. `run` brings the secret.
pub const HOOKS: &str = "/aws/lambda-microvms/runtime/v1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub script: String,
    pub timeout_seconds: u32,
    /// A longer output is clipped to this, and saved whole at `overflow_path`.
    pub output_bytes: usize,
    pub overflow_path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub command: Command,
    pub memory_mib: u32,
    pub processes: u32,
}

/// One line of the answer to a `Run`. Empty lines keep the connection alive.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Printed(String),
    Ended(Ran),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    /// Standard output and error, as they were interleaved.
    pub output: String,
    pub ending: Ending,
    pub overflow: Overflow,
    /// Whether background processes were killed for their memory since that was last said.
    pub has_shed_processes: bool,
}

/// What is at `overflow_path`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overflow {
    Nothing,
    Whole,
    /// Half of `OUTPUT_BYTES` from each end.
    Ends,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    TimedOut,
    TooMuchMemory,
}

/// `name` with `suffix` before its extension, shortened where needed to the 255 bytes that file systems allow.
pub fn fit_file_name(name: &str, suffix: &str) -> String {
    let dot = name
        .rfind('.')
        .filter(|&dot| dot > 0 && name.len() - dot <= 16)
        .unwrap_or(name.len());
    let (stem, extension) = name.split_at(dot);
    format!(
        "{}{suffix}{extension}",
        &stem[..stem.floor_char_boundary(255 - suffix.len() - extension.len())]
    )
}

/// The names that an attachment may get in `inputs`, in the order that they are tried.
pub fn input_names(name: &str) -> impl Iterator<Item = String> {
    let numbered = (2_u32..).map(|number| format!(" ({number})"));
    std::iter::once(String::new())
        .chain(numbered)
        .map(move |suffix| fit_file_name(name, &suffix))
}

/// At most about `max_bytes` of `text`: its head and its tail, around a line that says how much is missing.
pub fn clip(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    join_ends(text, text, text.len() as u64, max_bytes)
}

/// The same for a text of `total` bytes, of which only a `start` and an `end` are at hand.
pub fn join_ends(start: &str, end: &str, total: u64, max_bytes: usize) -> String {
    let head = &start[..start.floor_char_boundary(max_bytes / 2)];
    let tail = &end[end.ceil_char_boundary(end.len().saturating_sub(max_bytes / 2))..];
    let missing = total.saturating_sub((head.len() + tail.len()) as u64);
    format!("{head}\n[… {missing} bytes left out …]\n{tail}")
}
