//! What the worker holds of a turn while it runs it.

use std::{fmt::Display, sync::Arc};

use myelin_agent::{Halt, Interrupt};
use myelin_domain::{
    config::Config,
    fold::Fold,
    log::{Body, Record, Retry},
    resource::{FileRef, Skill},
    settings::SandboxSettings,
    turn::{RetryReason, WarningCode},
    workspace::{self, SandboxState},
};
use myelin_egress::Network;
use myelin_sandbox::{Launcher, Sandbox, protocol::Outputs};
use myelin_service::{Lease, LeaseLost, StateChange, telemetry::metrics};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// Commands have a network for as long as this is held.
pub(crate) type Tunnel = AbortOnDropHandle<()>;

pub(crate) struct Turn<'a> {
    pub lease: &'a Lease,

    pub interrupt: Interrupt,
    pub config: &'a Config,
    pub launcher: Option<&'a dyn Launcher>,
    /// It includes what is staged.
    pub fold: Fold,
    pub staged: Vec<Record>,
    pub sandbox_settings: SandboxSettings,
    /// Those that its settings offer in every turn.
    pub own_skills: Vec<Skill>,
    /// `None` for a session that names no host.
    pub network: Option<Arc<Network>>,
    /// The launcher's handle and the saved workspace, as last committed.
    pub sandbox_handle: Option<String>,
    pub stored: Option<workspace::Workspace>,
    pub workspace: Option<Workspace>,
    /// Attachments that steers have brought, and that no sandbox has been given yet.
    pub unplaced: Vec<FileRef>,
    pub progress: Progress,
}

/// A sandbox that is open, with its workspace in place.
pub(crate) struct Workspace {
    pub sandbox: Arc<dyn Sandbox>,
    /// At the latest scan.
    pub outputs: Outputs,
    /// Until then, large changes are not saved after a call.
    pub large_save_at: Instant,
    /// The size of the changes whose save was put off.
    pub unsaved_bytes: u64,
    pub is_set_up: bool,
    pub tunnel: Option<Tunnel>,
    /// A model can think for longer than an idle sandbox lasts.
    pub _awake: AbortOnDropHandle<()>,
}

/// What this invocation has done so far.
pub(crate) struct Progress {
    pub began: Instant,
    pub steps: u32,
    pub model_calls: u32,
    /// Whether the model has not been asked since the claim.
    pub is_just_claimed: bool,
}

/// The store has failed this worker. Its lease runs out, and another takes the turn over.
pub(crate) fn lost(error: impl Display) -> Halt {
    LeaseLost::over(error);
    Halt::Lost
}

impl Turn<'_> {
    pub fn add_record(&mut self, record: Record) {
        if matches!(
            record.body,
            Body::Retrying(Retry {
                reason: RetryReason::ModelError,
                ..
            })
        ) {
            metrics(&[("ModelRetries", 1)]);
        }
        self.fold.apply(&record);
        self.staged.push(record);
    }

    /// Whether it is the sandbox that is open now.
    pub fn holds(&self, sandbox: &Arc<dyn Sandbox>) -> bool {
        self.workspace
            .as_ref()
            .is_some_and(|workspace| Arc::ptr_eq(&workspace.sandbox, sandbox))
    }

    pub fn add(&mut self, body: Body) {
        self.add_record(Record::new(body));
    }

    pub fn note_sandbox(&mut self, edit: impl FnOnce(&mut SandboxState)) {
        let mut known = self.fold.sandbox.clone();
        edit(&mut known);
        if known != self.fold.sandbox {
            self.add(Body::Sandbox(known));
        }
    }

    /// Says it once in a turn, however many workers come across it.
    pub fn warn(&mut self, code: WarningCode, message: String) {
        if !self.fold.has_warned(code, &message) {
            self.add(Body::Warning { code, message });
        }
    }

    pub async fn store_staged(&mut self) -> Result<(), Halt> {
        self.note_traffic();
        let records = std::mem::take(&mut self.staged);
        self.lease
            .append(|| records)
            .await
            .map_err(|LeaseLost| Halt::Lost)
    }

    /// Stores what is staged together with a change of state.
    pub async fn commit(&mut self, change: StateChange<'_>) -> Result<(), Halt> {
        let records = std::mem::take(&mut self.staged);
        self.lease
            .commit(records, change)
            .await
            .map_err(|LeaseLost| Halt::Lost)
    }
}
