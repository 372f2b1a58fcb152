//! The session's `setup` command.

use myelin_agent::{Halt, describe_ending};
use myelin_domain::{
    log::Body,
    logged::Logged,
    text::{clip, quote},
    turn::WarningCode,
};
use myelin_sandbox::{Command, Sandbox, protocol::WORKSPACE};

use crate::{transfer::Trouble, turn::Turn};

const TIMEOUT_SECONDS: u32 = 300;
const SHOWN_BYTES: usize = 4000;

impl Turn<'_> {
    /// Runs it unless this sandbox has. One that is interrupted runs again.
    pub async fn set_up(&mut self, sandbox: &dyn Sandbox) -> Result<(), Halt> {
        let is_due = self.workspace.as_ref().is_some_and(|open| !open.is_set_up);
        let Some(script) = self.sandbox_settings.setup.clone().filter(|_| is_due) else {
            return Ok(());
        };
        if let Err(trouble) = Box::pin(self.run_setup(sandbox, script)).await {
            let message = format!(
                "The session's setup command did not run: {}.",
                trouble.cause()?
            );
            self.warn(WarningCode::SetupFailed, message);
        }
        if let Some(open) = &mut self.workspace {
            open.is_set_up = true;
        }
        Ok(())
    }

    async fn run_setup(&mut self, sandbox: &dyn Sandbox, script: String) -> Result<(), Trouble> {
        let command = Command {
            script,
            timeout_seconds: TIMEOUT_SECONDS,
            output_bytes: SHOWN_BYTES,
            overflow_path: format!("{WORKSPACE}/.tool-output/setup.txt"),
        };
        self.store_staged().await?;
        let ran = self.interrupt.or(sandbox.run(command, &|_| {})).await;
        if ran.is_err() {
            sandbox
                .stop()
                .await
                .or_log("a setup command was not stopped");
        }
        let ran = ran??;
        let denials = self
            .network
            .iter()
            .flat_map(|network| network.take_denials());
        let denials: String = denials
            .map(|denial| format!(" Network: {denial}."))
            .collect();
        if let Some(ending) = describe_ending(ran.ending, TIMEOUT_SECONDS) {
            let message = format!("The session's setup command failed: {ending}.{denials}");
            self.warn(WarningCode::SetupFailed, message);
            // It may hold the session's variables, which a token's holder must not read in an event.
            let printed = quote(&clip(&ran.output, 2 * SHOWN_BYTES));
            self.add(Body::Notice {
                text: format!("The setup command printed: {printed}"),
            });
        }
        Ok(sandbox.note_set_up().await?)
    }
}
