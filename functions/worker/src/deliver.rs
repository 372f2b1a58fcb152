//! Turning what the agent left in `outputs/` into the project's files.
//!
//! Each save records whether the workspace holds outputs that are not delivered, and only a delivery
//! takes that back. So however a turn ends, the next one knows what is still owed.

use std::collections::BTreeMap;

use myelin_agent::Halt;
use myelin_domain::{
    id::FileId,
    limits::{DELIVERED_FILES, FILE_BYTES},
    log::Body,
    resource::File,
    text::{clip, quote},
    turn::WarningCode,
};
use myelin_sandbox::{
    Sandbox,
    protocol::{LISTED_OUTPUTS, Output, Outputs},
};
use myelin_service::StateChange;

use crate::{
    transfer::{Trouble, spool},
    turn::{Turn, lost},
};

/// Each file is up to three items of a transaction.
const FILES_AT_ONCE: usize = 20;
const LOST_WITH_WORKSPACE: &str = "Some files in outputs/ were neither delivered nor saved.";

/// The files to deliver now, and whether there are more.
struct Due {
    files: Vec<(String, Output)>,
    has_more: bool,
}

impl Turn<'_> {
    fn undelivered<'s>(
        &self,
        found: &'s Outputs,
    ) -> impl Iterator<Item = (&'s String, &'s Output)> {
        let known = &self.fold.outputs.stamps;
        found
            .files
            .iter()
            .filter(|(path, output)| known.get(*path) != Some(&output.stamp))
    }

    fn update_outputs(&mut self, stamps: BTreeMap<String, Option<String>>, owed: bool) {
        // `owed` is repeated while it holds, since an ending with no worker reads only its own turn.
        if !stamps.is_empty() || owed || self.fold.outputs.owed {
            self.add(Body::outputs(stamps, owed));
        }
    }

    /// Forgets outputs that have gone. In a workspace that was restored and owes none, the rest need
    /// no delivery: they are a fork's source's, or old versions that a rollback brought back.
    pub fn note_found_outputs(&mut self, found: &Outputs, is_as_left: bool) {
        let outputs = &self.fold.outputs;
        let gone = outputs
            .stamps
            .keys()
            .filter(|path| !found.files.contains_key(*path));
        let mut stamps: BTreeMap<_, _> = gone.map(|path| (path.clone(), None)).collect();
        if !outputs.owed && !is_as_left {
            stamps.extend(
                self.undelivered(found)
                    .map(|(path, output)| (path.clone(), Some(output.stamp.clone()))),
            );
        }
        self.update_outputs(stamps, outputs.owed);
    }

    pub fn note_saved_outputs(&mut self) {
        let open = self.workspace.as_ref();
        let owed = open.is_some_and(|open| self.undelivered(&open.outputs).next().is_some());
        self.update_outputs(BTreeMap::new(), owed);
    }

    /// The newest go first, so that a backlog never holds up what this turn made.
    fn due_in(&self, found: &Outputs) -> Due {
        let room = DELIVERED_FILES.saturating_sub(self.fold.turn.delivered_files);
        let mut files: Vec<_> = self.undelivered(found).collect();
        let has_more = files.len() > room;
        files.sort_by_key(|(_, output)| output.rank);
        files.truncate(room);
        files.sort_by_key(|(path, _)| *path);
        let files = files
            .into_iter()
            .map(|(path, output)| (path.clone(), output.clone()))
            .collect();
        Due { files, has_more }
    }

    /// Call once the workspace is closed, with whether that saved it.
    pub async fn deliver(&mut self, is_saved: bool) -> Result<(), Halt> {
        let Some(workspace) = &self.workspace else {
            return Ok(());
        };
        let sandbox = workspace.sandbox.clone();
        let due = self.due_in(&workspace.outputs);
        if workspace.outputs.unlisted > 0 {
            let message = format!(
                "outputs/ holds more than {LISTED_OUTPUTS} files. Only the newest can be delivered."
            );
            self.warn(WarningCode::FileNotDelivered, message);
        }
        let mut has_more = due.has_more;
        let mut refused = BTreeMap::new();
        for batch in due.files.chunks(FILES_AT_ONCE) {
            if !self.deliver_batch(&*sandbox, batch, &mut refused).await? {
                has_more = true;
                break;
            }
        }
        if has_more && !is_saved {
            self.warn(
                WarningCode::FileNotDelivered,
                LOST_WITH_WORKSPACE.to_owned(),
            );
        }
        self.update_outputs(refused, has_more && self.fold.outputs.owed);
        Ok(())
    }

    /// False if the sandbox was lost meanwhile. Adds the stamps of what can never be delivered to `refused`.
    async fn deliver_batch(
        &mut self,
        sandbox: &dyn Sandbox,
        batch: &[(String, Output)],
        refused: &mut BTreeMap<String, Option<String>>,
    ) -> Result<bool, Halt> {
        let (service, key) = (&self.lease.service, self.lease.key);
        let ids = batch.iter().map(|_| FileId::random()).collect();
        let note = service
            .expect_files(key.project, Some(key), ids)
            .await
            .map_err(lost)?;
        let mut files = Vec::new();
        let mut is_alive = true;
        for ((path, output), &id) in batch.iter().cloned().zip(&note.files) {
            match self.upload(sandbox, id, &path, output.bytes).await {
                Ok(file) => {
                    self.add(Body::File {
                        file: file.to_ref(),
                        path,
                        stamp: output.stamp,
                    });
                    files.push(file);
                }
                Err(Trouble::Refused(why)) => {
                    let message = format!(
                        "{} could not be delivered: {why}.",
                        quote(&clip(&path, 500))
                    );
                    self.warn(WarningCode::FileNotDelivered, message);
                    refused.insert(path, Some(output.stamp));
                }
                Err(trouble) => {
                    let error = trouble.cause()?;
                    tracing::warn!(error, "the sandbox was lost during a delivery");
                    is_alive = false;
                    break;
                }
            }
        }
        if !files.is_empty() {
            self.commit(StateChange::Delivered(&files)).await?;
        }
        service.forget_unclaimed(key.project, &note).await;
        Ok(is_alive)
    }

    async fn upload(
        &self,
        sandbox: &dyn Sandbox,
        id: FileId,
        path: &str,
        bytes: u64,
    ) -> Result<File, Trouble> {
        if bytes > FILE_BYTES {
            return Err(Trouble::larger_than(FILE_BYTES));
        }
        let content = spool(sandbox.read_output(path).await?, FILE_BYTES).await?;
        Ok(self.lease.upload_output(id, path, content).await?)
    }
}
