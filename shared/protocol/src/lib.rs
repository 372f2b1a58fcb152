//! What the guest and its client say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Raise this when a worker needs something that older guests lack. MicroVMs that run one are
/// then replaced.
pub const VERSION: u32 = 2;
pub const PORT: u16 = 8080;
pub const WORKSPACE: &str = "/workspace";
pub const INPUTS: &str = "/workspace/inputs";
pub const OUTPUTS: &str = "/workspace/outputs";
/// Holds the current turn's skills, which are never saved.
pub const SKILLS: &str = "/workspace/skills";
pub const LISTED_INPUTS: usize = 256;
/// A command that prints more than this is stopped.
pub const OUTPUT_BYTES: usize = 16 << 20;

/// This much of it is reported while it runs.
pub const REPORTED_BYTES: usize = 64 << 10;

/// A request from an older epoch than the guest has seen gets 409. A newer one first kills every process.
pub const EPOCH_HEADER: &str = "x-myelin-epoch";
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
    /// Whether it was clipped, and the whole is at `overflow_path`.
    pub has_overflowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    TimedOut,
    TooMuchOutput,
    TooMuchMemory,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    /// Changes whenever anything that an archive would hold does.
    pub fingerprint: String,
    /// What the client last left here, to know the workspace by.
    pub mark: String,
    pub is_empty: bool,
    pub bytes: u64,
    /// When asked for, the regular files under `outputs`, by path from there.
    pub outputs: BTreeMap<String, Output>,
    /// The names and sizes of what `inputs` holds. `None` if that is more than `LISTED_INPUTS`.
    pub inputs: Option<BTreeMap<String, u64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub bytes: u64,
    /// Changes with the file, and survives an archive.
    pub stamp: String,
    /// Seconds since the Unix epoch.
    pub modified: i64,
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
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!(
        "{}\n[… {} bytes left out …]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}
