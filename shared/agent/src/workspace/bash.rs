//! Running a command.

use std::{pin::pin, time::Duration};

use myelin_domain::{limits::MIB, logged::Logged, text::clip, tools::Bash};
use myelin_egress::Network;
use myelin_sandbox::{
    Command, Ending, Result,
    protocol::{OUTPUT_BYTES, Overflow},
};

use super::bench::Workbench;
use crate::{
    Halt,
    output::{Output, whole_output_is_in},
};

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
/// A command must fit in one invocation of the worker.
const LONGEST_TIMEOUT_SECONDS: u32 = 600;

/// How long a stopped command gets to hand over what it has printed.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn timeout_seconds(asked: Option<f64>) -> u32 {
    asked
        .map_or(DEFAULT_TIMEOUT_SECONDS, |asked| asked.ceil() as u32)
        .clamp(1, LONGEST_TIMEOUT_SECONDS)
}

impl Workbench<'_> {
    /// A command that is interrupted is killed, and what it had printed is its result.
    pub(super) async fn bash(&self, bash: Bash) -> std::result::Result<Result<Output>, Halt> {
        self.interrupt.check().await?;
        let timeout = timeout_seconds(bash.timeout_seconds);
        let command = Command {
            script: bash.command,
            timeout_seconds: timeout,
            output_bytes: self.result_bytes,
            overflow_path: self.overflow_path.clone(),
        };
        let mut running = pin!(self.sandbox.run(command, self.printed));
        let (ran, halt) = match self.interrupt.or(&mut running).await {
            Ok(Ok(ran)) => (ran, None),
            Ok(Err(error)) => return Ok(Err(error)),
            Err(halt) => tokio::select! {
                Ok(ran) = running => (ran, Some(halt)),
                _ = tokio::time::timeout(STOP_PATIENCE, self.keep_killing()) => return Err(halt),
            },
        };
        // The guest has clipped it, but is not trusted to.
        let printed = clip(&ran.output, 2 * self.result_bytes);
        let mut output = match trouble(ran.ending, halt, timeout) {
            None if printed.is_empty() => Output::text("(no output)"),
            None => Output::text(printed),
            Some(trouble) if printed.is_empty() || printed.ends_with('\n') => {
                Output::error(format!("{printed}[{trouble}]"))
            }
            Some(trouble) => Output::error(format!("{printed}\n[{trouble}]")),
        };
        match ran.overflow {
            Overflow::Nothing => {}
            Overflow::Whole => output.text += &whole_output_is_in(&self.overflow_path),
            Overflow::Ends => {
                let (each, path) = (OUTPUT_BYTES / 2 / MIB, &self.overflow_path);
                output.text +=
                    &format!("\n[The first and last {each} MiB of the output are in {path}]");
            }
        }
        if ran.has_shed_processes {
            output.text +=
                "\n[Background processes were killed: the sandbox passed its memory limit]";
        }
        let denials = self.network.map(Network::take_denials).unwrap_or_default();
        if !denials.is_empty() {
            output.text += &format!("\n[Network: {}]", denials.join("; "));
        }
        Ok(Ok(output.whole()))
    }

    /// More than once, since the first kill can reach the guest before the command does. What
    /// interrupts one command interrupts them all.
    async fn keep_killing(&self) {
        while self
            .sandbox
            .stop()
            .await
            .or_log("a command could not be stopped")
            .is_some()
        {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn trouble(ending: Ending, halt: Option<Halt>, timeout: u32) -> Option<String> {
    match (ending, halt) {
        (Ending::Signal(_), Some(Halt::Cancelled)) => Some("stopped by the user".to_owned()),
        (Ending::Signal(_), Some(_)) => {
            Some("interrupted: the worker had to stop, and killed the command".to_owned())
        }
        _ => describe_ending(ending, timeout),
    }
}

/// `None` if the command succeeded.
pub fn describe_ending(ending: Ending, timeout: u32) -> Option<String> {
    Some(match ending {
        Ending::Exit(0) => return None,
        Ending::Exit(code) => format!("exit code {code}"),
        Ending::Signal(signal) => format!("killed by signal {signal}"),
        Ending::TimedOut => format!("timed out after {timeout} s, and was killed"),
        Ending::TooMuchMemory => {
            "killed: the sandbox's processes passed their memory limit".to_owned()
        }
    })
}
