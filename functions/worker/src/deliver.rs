//! Turning what the agent left in `outputs/` into the project's files.
//!
//! Each save records whether its archive holds outputs that are not delivered, and only a delivery
//! takes that back. So however a turn ends, the next one knows what is still owed.

use std::{cmp::Reverse, collections::BTreeMap};

use myelin_agent::Halt;
use myelin_domain::{
    limits::{DELIVERED_FILES, FILE_BYTES},
    log::Body,
    resource::File,
    text::{clip, quote},
    turn::WarningCode,
};
use myelin_sandbox::{
    Sandbox, Scan,
    protocol::{OUTPUTS, Output},
};
use myelin_service::StateChange;

use crate::{
    transfer::{Trouble, spool},
    turn::Turn,
};

/// Each file is two items of a transaction.
const FILES_AT_ONCE: usize = 20;
const LOST_WITH_WORKSPACE: &str = "Some files in outputs/ were neither delivered nor saved.";

/// The files to deliver now, and whether there are more.
struct Due {
    files: Vec<(String, Output)>,
    has_more: bool,
}

impl Turn<'_> {
    fn undelivered<'s>(&self, scan: &'s Scan) -> impl Iterator<Item = (&'s String, &'s Output)> {
        let known = &self.fold.outputs.stamps;
        scan.outputs
            .iter()
            .filter(|(path, output)| known.get(*path) != Some(&output.stamp))
    }

    fn update_outputs(&mut self, stamps: BTreeMap<String, Option<String>>, owed: bool) {
        // `owed` is repeated while it holds, since an ending with no worker reads only its own turn.
        if !stamps.is_empty() || owed || self.fold.outputs.owed {
            self.add(Body::outputs(stamps, owed));
        }
    }

    /// Forgets outputs that have gone. Unless some are owed, it also marks the rest as needing no
    /// delivery: they are a fork's source's, or old versions that a rollback brought back.
    pub fn note_restored_outputs(&mut self, scan: &Scan) {
        let outputs = &self.fold.outputs;
        let gone = outputs
            .stamps
            .keys()
            .filter(|path| !scan.outputs.contains_key(*path));
        let mut stamps: BTreeMap<_, _> = gone.map(|path| (path.clone(), None)).collect();
        if !outputs.owed {
            stamps.extend(
                self.undelivered(scan)
                    .map(|(path, output)| (path.clone(), Some(output.stamp.clone()))),
            );
        }
        self.update_outputs(stamps, outputs.owed);
    }

    pub fn note_saved_outputs(&mut self, scan: &Scan) {
        let owed = self.undelivered(scan).next().is_some();
        self.update_outputs(BTreeMap::new(), owed);
    }

    /// The newest go first, so that a backlog never holds up what this turn made.
    fn due_in(&self, scan: &Scan) -> Due {
        let room = DELIVERED_FILES.saturating_sub(self.fold.turn.delivered_files);
        let mut files: Vec<_> = self.undelivered(scan).collect();
        let has_more = files.len() > room;
        files.sort_by_key(|(_, output)| Reverse(output.modified));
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
        let due = match is_saved {
            true => self.due_in(&workspace.saved),
            false => match sandbox.scan(true).await {
                Ok(scan) => self.due_in(&scan),
                Err(error) => return self.not_delivered("The outputs", error.into()),
            },
        };
        let mut has_more = due.has_more;
        let mut refused = BTreeMap::new();
        let mut batch = Vec::new();
        for (path, output) in due.files {
            match self.upload(&*sandbox, &path, output.bytes).await {
                Ok(file) => {
                    self.add(Body::File {
                        file: file.to_ref(),
                        path,
                        stamp: output.stamp,
                    });
                    batch.push(file);
                }
                Err(trouble @ Trouble::Refused(_)) => {
                    self.not_delivered(&quote(&clip(&path, 500)), trouble)?;
                    refused.insert(path, Some(output.stamp));
                }
                Err(trouble) => {
                    let error = trouble.cause()?;
                    tracing::warn!(error, "the sandbox was lost during a delivery");
                    has_more = true;
                    break;
                }
            }
            if batch.len() == FILES_AT_ONCE {
                self.commit(StateChange::Delivered(&std::mem::take(&mut batch)))
                    .await?;
            }
        }
        if has_more && !is_saved {
            self.warn(
                WarningCode::FileNotDelivered,
                LOST_WITH_WORKSPACE.to_owned(),
            );
        }
        self.update_outputs(refused, has_more && self.fold.outputs.owed);
        if batch.is_empty() {
            Ok(())
        } else {
            self.commit(StateChange::Delivered(&batch)).await
        }
    }

    fn not_delivered(&mut self, what: &str, trouble: Trouble) -> Result<(), Halt> {
        let message = format!("{what} could not be delivered: {}.", trouble.cause()?);
        self.warn(WarningCode::FileNotDelivered, message);
        Ok(())
    }

    async fn upload(&self, sandbox: &dyn Sandbox, path: &str, bytes: u64) -> Result<File, Trouble> {
        if bytes > FILE_BYTES {
            return Err(Trouble::larger_than(FILE_BYTES));
        }
        let spooled = spool(
            sandbox.read(&format!("{OUTPUTS}/{path}")).await?,
            FILE_BYTES,
        )
        .await?;
        Ok(self
            .lease
            .service
            .upload_output(self.lease.key, path, &spooled)
            .await?)
    }
}
