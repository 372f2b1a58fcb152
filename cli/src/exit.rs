//! Exit codes.

use std::{fmt, process::ExitCode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Error = 1,
    Usage = 2,
    TurnFailed = 3,
    Unreachable = 4,
    KeyRefused = 5,
    Cancelled = 130,
}

#[derive(Debug)]
pub struct Failure(pub Code, pub String);

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Failure {}

pub fn fail(code: Code, message: impl Into<String>) -> anyhow::Error {
    Failure(code, message.into()).into()
}

pub fn code_of(error: &anyhow::Error) -> Code {
    error
        .downcast_ref::<Failure>()
        .map_or(Code::Error, |failure| failure.0)
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // A reader that has seen enough, such as `head`, is no failure.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    eprintln!("myelin: {}", crate::output::safe(&format!("{error:#}")));
    ExitCode::from(code_of(error) as u8)
}
