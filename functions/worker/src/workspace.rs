//! The workspace's way between the sandbox and the object store. An archive counts only once a log
//! entry, which a fenced worker cannot write, has published it.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use myelin_agent::Halt;
use myelin_domain::{
    limits::MIB,
    log::Body,
    logged::Logged,
    turn::{Failure, FailureKind, WarningCode},
};
use myelin_sandbox::{Error, Opened, Sandbox, Scan, protocol::WORKSPACE};
use myelin_service::StateChange;
use tokio::time::Instant;

use crate::{
    transfer::{Trouble, spool},
    turn::{Turn, Workspace},
};

/// Up to this size a workspace is saved with the result of every call that changed it; a larger one
/// at the interval.
const SMALL_BYTES: u64 = 8 * MIB as u64;
const LARGE_INTERVAL: Duration = Duration::from_secs(60);

const NO_SANDBOX: &str =
    "The sandbox could not be started. Send the message again; the operator's logs have the cause.";

#[derive(Clone, Copy, PartialEq)]
enum Save {
    IfDue,
    Now,
}

/// What the guest keeps, to be recognised as still holding this archive.
fn mark_of(archive: Option<&str>, scan: &Scan) -> String {
    format!("{}:{}", archive.unwrap_or_default(), scan.fingerprint)
}

fn saved_as(sandbox: &Arc<dyn Sandbox>, saved: Scan) -> Workspace {
    Workspace {
        sandbox: sandbox.clone(),
        bytes: saved.bytes,
        saved,
        saved_at: Instant::now(),
    }
}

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

    async fn launch(&mut self) -> Result<Arc<dyn Sandbox>, Trouble> {
        let key = self.lease.key;
        let launcher = self
            .launcher
            .ok_or_else(|| Trouble::Refused("there is none here".into()))?;
        // A MicroVM takes seconds to start, and readers should see the call meanwhile.
        self.store_staged().await?;
        let opening = launcher.open(
            key,
            self.sandbox_handle.as_deref(),
            self.lease.epoch,
            &self.config.sandbox,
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

        let scan = self.interrupt.or(self.restore(&*sandbox)).await??;
        self.note_restored_outputs(&scan);
        self.place_skills(&*sandbox).await?;
        self.place_inputs(&*sandbox).await?;
        self.workspace = Some(saved_as(&sandbox, scan));
        if !self.fold.unsaved_inputs.is_empty() {
            self.save_if_due().await?;
        }
        Ok(sandbox)
    }

    /// Makes the sandbox hold exactly what is published. One that still does, from the last turn, is
    /// left alone.
    async fn restore(&self, sandbox: &dyn Sandbox) -> Result<Scan, Trouble> {
        let scan = sandbox.scan(true).await?;
        let archive = self.archive.as_deref();
        if scan.mark == mark_of(archive, &scan) || (archive.is_none() && scan.is_empty) {
            return Ok(scan);
        }
        let content = match archive {
            None => futures::stream::empty().boxed(),
            Some(name) => {
                let object = self.lease.service.archive(self.lease.key, name).await?;
                object
                    .ok_or_else(|| Trouble::Refused("the workspace's archive is missing".into()))?
                    .chunks
            }
        };
        sandbox.unpack(WORKSPACE, content).await?;
        let scan = sandbox.scan(true).await?;
        sandbox.mark(&mark_of(archive, &scan)).await?;
        Ok(scan)
    }

    /// Call when the sandbox is about to be restored, or will be on its next use.
    pub fn warn_of_rollback(&mut self) {
        if self.fold.has_unsaved_changes {
            self.add(Body::rolled_back());
        }
    }

    /// A failure is only logged, since the turn's last save tries again and warns.
    pub async fn save_if_due(&mut self) -> Result<(), Halt> {
        if let Err(trouble) = Box::pin(self.save(Save::IfDue)).await {
            let error = trouble.cause()?;
            tracing::warn!(error, "the workspace was not saved after a call");
        }
        Ok(())
    }

    async fn save(&mut self, when: Save) -> Result<(), Trouble> {
        let Some(workspace) = &mut self.workspace else {
            return Ok(());
        };
        let sandbox = workspace.sandbox.clone();
        let scan = sandbox.scan(false).await?;
        workspace.bytes = scan.bytes;
        if scan.fingerprint == workspace.saved.fingerprint {
            if self.fold.has_unsaved_changes || !self.fold.unsaved_inputs.is_empty() {
                self.note_saved();
            }
            self.note_saved_inputs(&scan);
            return Ok(());
        }
        if when == Save::IfDue
            && scan.bytes > SMALL_BYTES
            && workspace.saved_at.elapsed() < LARGE_INTERVAL
        {
            return Ok(());
        }
        self.publish(sandbox, scan).await
    }

    async fn publish(&mut self, sandbox: Arc<dyn Sandbox>, mut scan: Scan) -> Result<(), Trouble> {
        let service = &self.lease.service;
        let key = self.lease.key;
        let limit = u64::from(self.config.sandbox.workspace_mib) * MIB as u64;
        if scan.bytes > limit {
            return Err(Trouble::larger_than(limit));
        }
        let archive = spool(sandbox.pack().await?, limit + limit / 8).await?;
        let (name, with_outputs) =
            tokio::join!(service.upload_archive(key, &archive), sandbox.scan(true));
        let name = name?;
        scan.outputs = match with_outputs {
            Ok(with_outputs) => with_outputs.outputs,
            // An archive whose outputs are unknown could never deliver them.
            Err(error) => {
                service.discard_archive(key, &name).await;
                return Err(error.into());
            }
        };
        self.note_saved();
        self.note_saved_inputs(&scan);
        self.note_saved_outputs(&scan);
        self.commit(StateChange::Workspace(&name)).await?;
        let mark = mark_of(Some(&name), &scan);
        if let Some(replaced) = self.archive.replace(name) {
            service.discard_archive(key, &replaced).await;
        }
        self.workspace = Some(saved_as(&sandbox, scan));
        sandbox
            .mark(&mark)
            .await
            .or_log("a sandbox was not marked, and will be restored next time");
        Ok(())
    }

    /// Stops every process and saves the workspace. False if it is open and could not be saved.
    pub async fn close_workspace(&mut self) -> Result<bool, Halt> {
        let Some(workspace) = &self.workspace else {
            return Ok(true);
        };
        match workspace.sandbox.kill().await {
            Err(Error::Fenced) => return Err(Halt::Lost),
            killed => killed.or_log("a sandbox's processes were not stopped"),
        };
        let Err(trouble) = Box::pin(self.save(Save::Now)).await else {
            return Ok(true);
        };
        let message = format!(
            "The workspace's latest changes were not saved: {}.",
            trouble.cause()?
        );
        self.warn(WarningCode::WorkspaceNotSaved, message);
        Ok(false)
    }
}
