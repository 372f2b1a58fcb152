//! Starting the session's sandbox, or taking it over from the last worker, with its workspace in place.

use std::sync::Arc;

use myelin_agent::Halt;
use myelin_domain::{
    config,
    limits::MIB,
    log::Body,
    logged::Logged,
    sha256_hex,
    turn::{Failure, FailureKind, WarningCode},
    workspace::{Chain, Processes},
};
use myelin_sandbox::{
    Launcher, Opened, Sandbox,
    protocol::{Found, Open, Ready},
};
use myelin_service::StateChange;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    save::LARGE_INTERVAL,
    transfer::Trouble,
    turn::{Turn, Workspace},
};

const NO_SANDBOX: &str =
    "The sandbox could not be started. Send the message again; the operator's logs have the cause.";
const PROCESSES_GONE: &str = "The sandbox was restarted, so its background processes are gone, and so are \
    /tmp and whatever they wrote in /workspace since your last command.";

impl Turn<'_> {
    pub async fn open_workspace(&mut self) -> Result<Arc<dyn Sandbox>, Halt> {
        if let Some(workspace) = &self.workspace {
            return Ok(workspace.sandbox.clone());
        }
        Box::pin(self.launch()).await.or_else(|trouble| {
            let error = trouble.cause()?;
            tracing::error!(error, "the sandbox could not be started");
            Err(Halt::Failed(Failure::new(
                FailureKind::SandboxError,
                NO_SANDBOX,
            )))
        })
    }

    /// Opens the workspace if it can be. If not, the inputs or outputs that it was wanted for stay
    /// pending, for a later turn.
    pub async fn try_to_open_workspace(&mut self) -> Result<(), Halt> {
        match self.open_workspace().await {
            Err(Halt::Lost) => Err(Halt::Lost),
            Ok(_) | Err(_) => Ok(()),
        }
    }

    /// Finds out whether the processes and unsaved changes that the model knows of are still there.
    pub async fn take_over_sandbox(&mut self) -> Result<(), Halt> {
        let known = &self.fold.sandbox;
        let may_hold_more = known.processes != Processes::None
            || (self.fold.has_unsaved_changes && known.left_as.is_some());
        if may_hold_more && self.launcher.is_some() {
            match self.open_workspace().await {
                Err(Halt::Failed(_)) => {}
                opened => return opened.map(drop),
            }
        }
        self.tell_of_losses();
        Ok(())
    }

    pub fn lose_sandbox(&mut self) {
        self.workspace = None;
        self.tell_of_losses();
    }

    /// Call when the sandbox has been put back to the last save, or will be on its next use.
    fn tell_of_losses(&mut self) {
        self.warn_of_rollback();
        if self.fold.sandbox.processes != Processes::None {
            self.add(Body::warning(WarningCode::ProcessesEnded, PROCESSES_GONE));
            self.note_sandbox(|known| known.processes = Processes::None);
        }
    }

    pub fn warn_of_rollback(&mut self) {
        if self.fold.has_unsaved_changes {
            self.add(Body::rolled_back());
        }
    }

    async fn launch(&mut self) -> Result<Arc<dyn Sandbox>, Trouble> {
        let launcher = self
            .launcher
            .ok_or_else(|| Trouble::Refused("there is none here".into()))?;
        // A MicroVM takes seconds to start, and readers should see the call meanwhile.
        self.store_staged().await?;
        let chain = self.chain().await?;
        let (sandbox, ready) = match self.bring_up(launcher, &chain).await {
            // What was done to this one, such as filling its disk, must not lock the session out.
            Err(Trouble::Refused(error)) => {
                tracing::warn!(
                    error,
                    "a sandbox did not take its workspace, and is replaced"
                );
                launcher
                    .end(self.lease.key, self.sandbox_handle.as_deref())
                    .await?;
                self.bring_up(launcher, &chain).await?
            }
            ready => ready?,
        };

        if !ready.is_as_left {
            self.tell_of_losses();
        }
        self.note_sandbox(|known| known.left_as = None);
        self.note_processes(&ready.scan);
        let outputs = ready.scan.outputs.clone().unwrap_or_default();
        self.note_found_outputs(&outputs, ready.is_as_left);
        let tunnel = self.interrupt.or(self.connect(&sandbox, &ready)).await??;
        self.place_skills(&*sandbox).await?;
        self.place_inputs(&*sandbox).await?;
        let is_behind = self.fold.has_unsaved_changes;
        let awake = sandbox.clone();
        self.workspace = Some(Workspace {
            sandbox: sandbox.clone(),
            outputs,
            large_save_at: Instant::now() + LARGE_INTERVAL * u32::from(!is_behind),
            unsaved_bytes: 0,
            is_set_up: ready.is_set_up,
            tunnel,
            _awake: AbortOnDropHandle::new(tokio::spawn(async move { awake.keep_awake().await })),
        });
        if is_behind || !self.fold.unsaved_inputs.is_empty() {
            self.save_if_due().await?;
        }
        Ok(sandbox)
    }

    /// A workspace that was saved under a higher limit must still fit.
    pub fn workspace_mib(&self, chain: &Chain) -> u32 {
        let needed = chain
            .bytes
            .div_ceil(MIB as u64)
            .min(config::MOST_WORKSPACE_MIB.into());
        self.config.sandbox.workspace_mib.max(needed as u32)
    }

    async fn bring_up(
        &mut self,
        launcher: &dyn Launcher,
        chain: &Chain,
    ) -> Result<(Arc<dyn Sandbox>, Ready), Trouble> {
        let key = self.lease.key;
        let mut limits = self.config.sandbox.clone();
        limits.workspace_mib = self.workspace_mib(chain);
        let opening = launcher.open(
            key,
            self.sandbox_handle.as_deref(),
            self.lease.epoch,
            &limits,
        );
        let Opened { sandbox, handle } = self.interrupt.or(opening).await??;
        if handle != self.sandbox_handle {
            if let Err(halt) = self.commit(StateChange::Sandbox(handle.as_deref())).await {
                let ended = launcher.end(key, handle.as_deref()).await;
                ended.or_log("a sandbox that nobody holds is left to time out");
                return Err(halt.into());
            }
            self.sandbox_handle = handle;
        }
        let ready = self
            .interrupt
            .or(self.make_ready(&*sandbox, chain))
            .await??;
        Ok((sandbox, ready))
    }

    async fn make_ready(&self, sandbox: &dyn Sandbox, chain: &Chain) -> Result<Ready, Trouble> {
        let open = Open {
            head: chain.head(),
            left_as: self.fold.sandbox.left_as.clone(),
            keeps_processes: self.fold.sandbox.processes != Processes::None,
            env: self.sandbox_settings.env.clone(),
            has_network: self.network.is_some(),
            setup_digest: sha256_hex(self.sandbox_settings.setup.as_deref().unwrap_or_default()),
        };
        let mut found = sandbox.open(&open).await?;
        if let Found::Behind { received } = found {
            self.restore(sandbox, chain, received).await?;
            found = sandbox.open(&open).await?;
        }
        match found {
            Found::Ready(ready) => Ok(*ready),
            Found::Behind { .. } => {
                Err(Trouble::Refused("it did not keep what was restored".into()))
            }
        }
    }
}
