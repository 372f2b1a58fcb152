//! When the workspace is saved, and what the log is told of it.

use std::time::Duration;

use myelin_agent::Halt;
use myelin_domain::{
    limits::MIB,
    log::Body,
    text::{clip, quote},
    turn::WarningCode,
    workspace::{Layer, Processes},
};
use myelin_sandbox::{
    Scan,
    protocol::{Closing, Save, Saved},
};
use tokio::time::Instant;

use crate::{layers::receive, transfer::Trouble, turn::Turn};

/// Changes up to this size are saved with the result of the call that made them; larger ones at the
/// interval.
const SMALL_BYTES: u64 = 8 * MIB as u64;
pub(crate) const LARGE_INTERVAL: Duration = Duration::from_secs(60);
/// What the smallest MicroVM moves.
pub(crate) const BYTES_A_SECOND: u64 = MIB as u64;

const SHED: &str =
    "Some background processes were killed, since the sandbox passed its memory limit.";

/// Why a worker leaves the sandbox.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Leaving {
    HandOff,
    Wait,
    End,
}

impl Turn<'_> {
    /// How much can be saved before the invocation has to hand its turn on.
    fn affordable_bytes(&self) -> u64 {
        let left = |deadline: Instant| deadline.duration_since(Instant::now()).as_secs();
        let affordable = |deadline| SMALL_BYTES.max(left(deadline) * BYTES_A_SECOND);
        self.interrupt.deadline.map_or(u64::MAX, affordable)
    }

    /// A failure is only logged, since the turn's last save tries again and warns.
    pub async fn save_if_due(&mut self) -> Result<(), Halt> {
        let is_due = self
            .workspace
            .as_ref()
            .is_some_and(|open| open.large_save_at <= Instant::now());
        let most_bytes = if is_due {
            self.affordable_bytes()
        } else {
            SMALL_BYTES
        };
        if let Err(trouble) = Box::pin(self.save(most_bytes, None)).await {
            let error = trouble.cause()?;
            tracing::warn!(error, "the workspace was not saved after a call");
        }
        Ok(())
    }

    /// Saves the workspace, and leaves the sandbox for the next worker to take as it is. False if it
    /// is open and could not be saved.
    pub async fn close_workspace(&mut self, leaving: Leaving) -> Result<bool, Halt> {
        let Some(workspace) = &mut self.workspace else {
            return Ok(true);
        };
        drop(workspace.tunnel.take());
        let mark = Layer::new_name();
        let closing = Closing {
            mark: mark.clone(),
            keeps_processes: leaving != Leaving::End || self.sandbox_settings.keep_processes,
        };
        // The next worker has time for what this one has not.
        let most_bytes = match leaving {
            Leaving::HandOff => self.affordable_bytes(),
            Leaving::Wait | Leaving::End => u64::MAX,
        };
        let saved = Box::pin(self.save(most_bytes, Some(closing))).await;
        self.note_sandbox(|known| known.left_as = Some(mark));
        let Err(trouble) = saved else {
            return Ok(true);
        };
        let message = format!(
            "The workspace's latest changes were not saved: {}.",
            trouble.cause()?
        );
        self.warn(WarningCode::WorkspaceNotSaved, message);
        Ok(false)
    }

    async fn save(&mut self, most_bytes: u64, closing: Option<Closing>) -> Result<(), Trouble> {
        let Some(open) = &self.workspace else {
            return Ok(());
        };
        let (sandbox, known_outputs) = (open.sandbox.clone(), open.outputs.digest.clone());
        let mut chain = self.chain().await?;
        let save = Save {
            head: chain.head(),
            name: Layer::new_name(),
            limit_bytes: u64::from(self.workspace_mib(&chain)) * MIB as u64,
            put_off_from: most_bytes.saturating_add(1),
            known_outputs,
            closing,
        };
        let answer = sandbox.save(&save).await?;
        let (layer, content, mut scan) = receive(answer, save.name, save.limit_bytes).await?;
        self.note_scan(&mut scan);
        match scan.saved {
            Saved::PutOff { .. } => {}
            Saved::Unchanged => {
                if self.fold.has_unsaved_changes || !self.fold.unsaved_inputs.is_empty() {
                    self.note_saved();
                }
                self.note_saved_inputs(&scan);
            }
            Saved::Layer { bytes, entries } => {
                self.put_layer(&layer, content).await?;
                chain.layers.push(layer);
                chain.bytes = bytes.min(2 * save.limit_bytes);
                let entries = entries.min(myelin_layers::MOST_ENTRIES as u64);
                if let Err(trouble) = self.fold_layers(&mut chain, entries).await {
                    let error = trouble.cause()?;
                    tracing::warn!(error, "a workspace's layers were not folded");
                }
                self.note_saved();
                self.note_saved_inputs(&scan);
                self.note_saved_outputs();
                self.publish(chain).await?;
            }
        }
        Ok(())
    }

    /// What holds whether or not the save is published.
    fn note_scan(&mut self, scan: &mut Scan) {
        self.note_processes(scan);
        self.warn_of_left_out(scan);
        let Some(open) = &mut self.workspace else {
            return;
        };
        if let Some(outputs) = scan.outputs.take() {
            open.outputs = outputs;
        }
        open.unsaved_bytes = 0;
        match scan.saved {
            Saved::PutOff { bytes } => open.unsaved_bytes = bytes.min(u64::from(u32::MAX)),
            Saved::Layer { .. } => open.large_save_at = Instant::now() + LARGE_INTERVAL,
            Saved::Unchanged => {}
        }
    }

    pub fn note_processes(&mut self, scan: &Scan) {
        let processes = match (scan.has_processes, self.sandbox_settings.keep_processes) {
            (false, _) => Processes::None,
            (true, false) => Processes::ForTheTurn,
            (true, true) => Processes::Lasting,
        };
        self.note_sandbox(|known| known.processes = processes);
        if scan.has_shed_processes {
            self.add(Body::warning(WarningCode::ProcessesEnded, SHED));
        }
    }

    fn warn_of_left_out(&mut self, scan: &Scan) {
        let (count, paths) = &scan.left_out;
        if *count == 0 {
            return;
        }
        let mut named: Vec<_> = paths.iter().map(|path| quote(path)).collect();
        named.extend((*count > named.len()).then(|| format!("and {} more", count - named.len())));
        let message = format!(
            "A saved workspace holds {} MiB and {} entries, with paths of up to 4 KiB. These are \
            not saved, and will be lost with the sandbox: {}. The rest is saved.",
            self.config.sandbox.workspace_mib,
            myelin_layers::MOST_ENTRIES,
            clip(&named.join(", "), 3000)
        );
        self.warn(WarningCode::WorkspaceNotSaved, message);
    }
}
