//! The tools that act in the sandbox.

mod bash;
mod bench;
mod files;

use std::time::Duration;

use myelin_domain::{config::seconds, tools::SandboxAction};
use myelin_sandbox::Result;

pub use self::bash::describe_ending;
pub(crate) use self::bench::Workbench;
use crate::{Halt, output::Output};

pub(crate) fn timeout(action: &SandboxAction) -> Duration {
    seconds(bash::timeout_seconds(match action {
        SandboxAction::Bash(bash) => bash.timeout_seconds,
        SandboxAction::ReadFile(_) | SandboxAction::WriteFile(_) | SandboxAction::EditFile(_) => {
            None
        }
    }))
}

pub(crate) async fn run(
    bench: &Workbench<'_>,
    action: SandboxAction,
) -> std::result::Result<Result<Output>, Halt> {
    match action {
        SandboxAction::Bash(arguments) => bench.bash(arguments).await,
        SandboxAction::ReadFile(arguments) => bench.interrupt.or(bench.read_file(arguments)).await,
        SandboxAction::WriteFile(arguments) => {
            bench.interrupt.or(bench.write_file(arguments)).await
        }
        SandboxAction::EditFile(arguments) => bench.interrupt.or(bench.edit_file(arguments)).await,
    }
}
