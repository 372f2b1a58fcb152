//! The workspace's way between the sandbox and the object store. An archive counts only once a log entry, which a
//! fenced worker cannot write, has published it.

mod deliver;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use myelin_agent::{Halt, Host, changes_workspace, input_paths};
use myelin_domain::{
    id::FileId,
    limits::MIB,
    log::{Block, Body},
    turn::{Failure, FailureKind, WarningCode},
};
use myelin_sandbox::{
    Chunks, Error, Sandbox, Scan,
    protocol::{SKILLS, WORKSPACE},
};
use myelin_store::object_keys;
use tokio::{io::AsyncWriteExt, time::Instant};

use crate::{host::Turn, journal::lost};

/// Up to this size a workspace is saved with the result of every call that changed it; a larger one at the interval.
const SMALL_BYTES: u64 = 8 * MIB as u64;
const LARGE_INTERVAL: Duration = Duration::from_secs(60);
const ROLLED_BACK: &str = "/workspace was restored from its last saved state, which is older than this conversation. \
    Changes from the most recent tool calls may be missing, and no process is still running. Check before relying on them.";

pub(crate) struct Workspace {
    pub sandbox: Arc<dyn Sandbox>,
    /// The fingerprint of what is published.
    saved: String,
    saved_at: Instant,
    bytes: u64,
}

impl Workspace {
    fn saved_as(sandbox: Arc<dyn Sandbox>, scan: Scan) -> Self {
        Self {
            sandbox,
            saved: scan.fingerprint,
            saved_at: Instant::now(),
            bytes: scan.bytes,
        }
    }

    /// At the megabyte a second of the smallest MicroVM.
    pub fn time_to_save(&self) -> Duration {
        Duration::from_secs(self.bytes / MIB as u64)
    }
}

/// Trouble with the sandbox, which a turn can outlive, or a reason to stop.
enum Trouble {
    Sandbox(String),
    Halt(Halt),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        if let Error::Fenced = error {
            Self::Halt(Halt::Lost)
        } else {
            Self::Sandbox(error.to_string())
        }
    }
}

impl From<Halt> for Trouble {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<myelin_store::Error> for Trouble {
    fn from(error: myelin_store::Error) -> Self {
        Self::Halt(lost(error))
    }
}

/// Spools what the guest sends, since S3 needs a length in advance and memory must not hold it all.
async fn spool(mut chunks: Chunks, limit: u64) -> Result<(tempfile::TempPath, u64), Trouble> {
    let copy = async {
        let (file, path) = tempfile::NamedTempFile::new()?.into_parts();
        let mut file = tokio::fs::File::from_std(file);
        let mut size = 0;
        while let Some(chunk) = chunks.try_next().await? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(std::io::Error::other(format!(
                    "it is larger than {} MiB",
                    limit / MIB as u64
                )));
            }
            file.write_all(&chunk).await?;
        }
        file.flush().await.map(|()| (path, size))
    };
    copy.await
        .map_err(|error| Trouble::Sandbox(error.to_string()))
}

fn mark_of(archive: Option<&str>, scan: &Scan) -> String {
    format!("{}:{}", archive.unwrap_or_default(), scan.fingerprint)
}

impl Turn<'_> {
    pub async fn open_workspace(&mut self) -> Result<Arc<dyn Sandbox>, Halt> {
        if let Some(workspace) = &self.workspace {
            return Ok(workspace.sandbox.clone());
        }
        Box::pin(self.launch()).await.map_err(|trouble| match trouble {
            Trouble::Halt(halt) => halt,
            Trouble::Sandbox(error) => {
                tracing::error!(error, "the sandbox could not be started");
                let message =
                    "The sandbox could not be started. Send the message again; the operator's logs have the cause.";
                Halt::Failed(Failure::new(FailureKind::SandboxError, message))
            }
        })
    }

    async fn launch(&mut self) -> Result<Arc<dyn Sandbox>, Trouble> {
        let key = self.journal.key;
        let interrupt = self.interrupt;
        let launcher = self
            .launcher
            .ok_or_else(|| Trouble::Sandbox("there is none here".into()))?;
        // A MicroVM takes seconds to start, and readers should see the call meanwhile.
        self.flush().await?;
        let opening = launcher.open(
            key,
            self.state.sandbox.as_deref(),
            self.journal.epoch,
            &self.config.sandbox,
        );
        let myelin_sandbox::Opened { sandbox, handle } = interrupt.or(opening).await??;
        if handle != self.state.sandbox
            && let Err(halt) = self
                .commit(|state| state.sandbox = handle.clone(), &[])
                .await
        {
            let _it_ends_itself_in_time = launcher.end(key, handle.as_deref()).await;
            return Err(halt.into());
        }

        let scan = interrupt.or(self.restore(&*sandbox)).await??;
        let inputs = self.unsaved_inputs();
        for (code, message) in interrupt.or(self.place(&*sandbox, &inputs)).await?? {
            self.warn(code, message.clone());
            self.add(Body::Notice { text: message });
        }
        if !self.has_used_sandbox() {
            let found = || {
                scan.outputs
                    .iter()
                    .map(|(path, output)| (path.clone(), output.stamp.clone()))
                    .collect()
            };
            self.add(Body::SandboxReady {
                outputs: self.outputs_before_undelivered().unwrap_or_else(found),
            });
        }
        self.workspace = Some(Workspace::saved_as(sandbox.clone(), scan));
        if !inputs.is_empty() {
            self.save_workspace(false).await?;
        }
        Ok(sandbox)
    }

    fn has_used_sandbox(&self) -> bool {
        self.turn_records()
            .iter()
            .any(|record| matches!(record.body, Body::SandboxReady { .. }))
    }

    /// The attached files that no saved workspace holds yet, and their paths. An earlier turn may have ended too soon.
    fn unsaved_inputs(&self) -> Vec<(FileId, String)> {
        let since_save = self
            .records()
            .rsplit(|record| record.body == Body::WorkspaceSaved)
            .next()
            .unwrap_or_default();
        let inputs = since_save.iter().flat_map(|record| match &record.body {
            Body::Prompt(prompt) => prompt
                .files
                .iter()
                .map(|file| file.id)
                .zip(input_paths(&prompt.files))
                .collect(),
            _ => Vec::new(),
        });
        inputs.collect()
    }

    /// Makes the sandbox hold exactly what is published. One that still does, from the last turn, is left alone.
    async fn restore(&self, sandbox: &dyn Sandbox) -> Result<Scan, Trouble> {
        let scan = sandbox.scan(true).await?;
        let archive = self.state.workspace.as_deref();
        if scan.mark == mark_of(archive, &scan) || (archive.is_none() && scan.is_empty) {
            return Ok(scan);
        }
        let content = match archive {
            None => futures::stream::empty().boxed(),
            Some(name) => {
                let object = self
                    .journal
                    .service
                    .store
                    .objects
                    .get(&object_keys::workspace(self.journal.key, name))
                    .await?;
                object
                    .ok_or_else(|| Trouble::Sandbox("the workspace's archive is missing".into()))?
                    .chunks
            }
        };
        sandbox.unpack(WORKSPACE, content).await?;
        let scan = sandbox.scan(true).await?;
        sandbox.mark(&mark_of(archive, &scan)).await?;
        Ok(scan)
    }

    /// Puts the turn's skills and these files in place. Gives a warning for each that could not be.
    async fn place(
        &self,
        sandbox: &dyn Sandbox,
        inputs: &[(FileId, String)],
    ) -> Result<Vec<(WarningCode, String)>, Trouble> {
        let objects = &self.journal.service.store.objects;
        let project = self.journal.key.project;
        sandbox
            .unpack(SKILLS, futures::stream::empty().boxed())
            .await?;
        let skills = (self.prompt.skills.iter()).map(|skill| {
            (
                WarningCode::SkillMissing,
                object_keys::skill(project, skill.id),
                format!("{SKILLS}/{}", skill.name),
            )
        });
        let files = inputs.iter().map(|(file, path)| {
            (
                WarningCode::InputMissing,
                object_keys::file(project, *file),
                path.clone(),
            )
        });
        let mut warnings = Vec::new();
        for (code, object, path) in skills.chain(files).collect::<Vec<_>>() {
            let placed = match objects.get(&object).await? {
                None => Err(Error::Refused(
                    "it was deleted before the turn began".into(),
                )),
                Some(object) if code == WarningCode::SkillMissing => {
                    sandbox.unpack(&path, object.chunks).await
                }
                Some(object) => sandbox.write(&path, object.chunks).await,
            };
            match placed {
                Err(Error::Refused(why)) => {
                    warnings.push((code, format!("{path} is not in place: {why}")))
                }
                other => other?,
            }
        }
        Ok(warnings)
    }

    /// Tells the model and the client when the history holds results that the published workspace does not reflect.
    pub fn notice_rollback(&mut self) {
        let mut changing = HashSet::new();
        let mut is_ahead = false;
        let mut started = HashSet::new();
        for record in self.records() {
            match &record.body {
                Body::Block {
                    block: Block::Call(call),
                    ..
                } if changes_workspace(&call.name) => changing.extend([&call.id]),
                Body::ToolStarted { call_id } if changing.contains(call_id) => {
                    started.extend([call_id])
                }
                Body::ToolResult(result) => {
                    is_ahead |= started.contains(&result.call_id)
                        && result.content != myelin_domain::log::INTERRUPTED
                }
                Body::WorkspaceSaved
                | Body::Warning {
                    code: WarningCode::WorkspaceRolledBack,
                    ..
                } => is_ahead = false,
                _ => {}
            }
        }
        if is_ahead {
            self.add(Body::Warning {
                code: WarningCode::WorkspaceRolledBack,
                message: ROLLED_BACK.to_owned(),
            });
            self.add(Body::Notice {
                text: ROLLED_BACK.to_owned(),
            });
        }
    }

    pub async fn save_workspace(&mut self, is_last: bool) -> Result<(), Halt> {
        match Box::pin(self.publish(is_last)).await {
            Err(Trouble::Halt(halt)) => return Err(halt),
            Err(Trouble::Sandbox(why)) if is_last => {
                self.warn(
                    WarningCode::WorkspaceNotSaved,
                    format!("The workspace's latest changes were not saved: {why}."),
                );
            }
            Err(Trouble::Sandbox(_)) | Ok(()) => {}
        }
        Ok(())
    }

    async fn publish(&mut self, is_last: bool) -> Result<(), Trouble> {
        let Some(Workspace {
            sandbox,
            saved,
            saved_at,
            bytes,
        }) = &mut self.workspace
        else {
            return Ok(());
        };
        let sandbox = sandbox.clone();
        let key = self.journal.key;
        let objects = &self.journal.service.store.objects;
        let scan = sandbox.scan(false).await?;
        let limit = u64::from(self.config.sandbox.workspace_mib) * MIB as u64;
        *bytes = scan.bytes;
        if scan.fingerprint == *saved {
            self.add(Body::WorkspaceSaved);
            return Ok(());
        }
        if !is_last && scan.bytes > SMALL_BYTES && saved_at.elapsed() < LARGE_INTERVAL {
            return Ok(());
        }
        if scan.bytes > limit {
            return Err(Trouble::Sandbox(format!(
                "it is larger than {} MiB",
                self.config.sandbox.workspace_mib
            )));
        }
        let (archive, _) = spool(sandbox.pack().await?, limit + limit / 8).await?;
        let name = myelin_domain::id::EventId::random().0.simple().to_string();
        objects
            .put_file(&object_keys::workspace(key, &name), &archive)
            .await?;
        self.add(Body::WorkspaceSaved);
        let replaced = self.state.workspace.clone();
        self.commit(|state| state.workspace = Some(name.clone()), &[])
            .await?;
        if let Some(old) = replaced {
            let _the_purge_gets_it_otherwise =
                objects.delete(&object_keys::workspace(key, &old)).await;
        }
        let mark = mark_of(Some(&name), &scan);
        self.workspace = Some(Workspace::saved_as(sandbox.clone(), scan));
        // Without its mark, the sandbox is merely restored next time.
        let _ = sandbox.mark(&mark).await;
        Ok(())
    }

    /// Stops every process and saves the workspace; then, unless the turn only changes hands, delivers its outputs.
    pub async fn close_workspace(&mut self, with_outputs: bool) -> Result<(), Halt> {
        if with_outputs && self.has_used_sandbox() && self.workspace.is_none() {
            // An earlier invocation may have left outputs. Neither a cancel nor a deadline may cost the client those.
            static NEVER: std::sync::LazyLock<myelin_agent::Interrupt> =
                std::sync::LazyLock::new(Default::default);
            self.interrupt = &NEVER;
            match self.open_workspace().await {
                Err(Halt::Lost) => return Err(Halt::Lost),
                Err(_) => self.warn(
                    WarningCode::FileNotDelivered,
                    "No outputs were delivered: the sandbox could not be started.".into(),
                ),
                Ok(_) => {}
            }
        }
        let Some(workspace) = &self.workspace else {
            return Ok(());
        };
        if let Err(Error::Fenced) = workspace.sandbox.kill().await {
            return Err(Halt::Lost);
        }
        self.save_workspace(true).await?;
        if with_outputs {
            self.deliver().await
        } else {
            Ok(())
        }
    }
}
