//! Turning what a turn left in `outputs` into the project's files.

use std::collections::BTreeMap;

use myelin_agent::{Halt, Host};
use myelin_domain::{
    id::FileId,
    limits::{DELIVERED_FILES, FILE_BYTES, MIB},
    log::{Body, Record},
    resource::File,
    text::{clip, file_name},
    turn::WarningCode,
};
use myelin_sandbox::{Sandbox, protocol::OUTPUTS};
use myelin_service::mime_type_of;
use myelin_store::object_keys;

use super::{Trouble, spool};
use crate::host::Turn;

/// Each file is two items of a transaction.
const FILES_AT_ONCE: usize = 20;

/// The outputs that need no delivering: those that were there at the last turn's start, and those delivered since.
fn known_outputs(records: &[Record]) -> BTreeMap<String, String> {
    let mut known = BTreeMap::new();
    for record in records {
        match &record.body {
            Body::SandboxReady { outputs } => known.clone_from(outputs),
            Body::File { path, stamp, .. } => drop(known.insert(path.clone(), stamp.clone())),
            _ => {}
        }
    }
    known
}

impl Turn<'_> {
    /// If the last turn that used the sandbox ended with no worker to deliver for it, this turn does so in its place.
    pub(super) fn outputs_before_undelivered(&self) -> Option<BTreeMap<String, String>> {
        let ready_at = self
            .records()
            .iter()
            .rposition(|record| matches!(record.body, Body::SandboxReady { .. }))?;
        let since = &self.records()[ready_at..];
        since
            .iter()
            .any(|record| record.body == Body::OutputsLeft)
            .then(|| known_outputs(since))
    }
    pub(super) async fn deliver(&mut self) -> Result<(), Halt> {
        let Some(sandbox) = self
            .workspace
            .as_ref()
            .map(|workspace| workspace.sandbox.clone())
        else {
            return Ok(());
        };
        let known = known_outputs(self.turn_records());
        let mut count = self
            .turn_records()
            .iter()
            .filter(|record| matches!(record.body, Body::File { .. }))
            .count();
        let outputs = match sandbox.scan(true).await {
            Ok(scan) => scan.outputs,
            Err(error) => return self.not_delivered("The outputs", error.into()),
        };
        let mut batch = Vec::new();
        for (path, output) in outputs
            .into_iter()
            .filter(|(path, output)| known.get(path) != Some(&output.stamp))
        {
            count += 1;
            if count > DELIVERED_FILES {
                let why = format!(
                    "a turn delivers at most {DELIVERED_FILES} files; put more in an archive"
                );
                self.not_delivered("Some outputs", Trouble::Sandbox(why))?;
                break;
            }
            match self.upload(&*sandbox, &path, output.bytes).await {
                Ok(file) => {
                    self.add(Body::File {
                        file: file.to_ref(),
                        path,
                        stamp: output.stamp,
                    });
                    batch.push(file);
                }
                Err(trouble) => self.not_delivered(&clip(&path, 500), trouble)?,
            }
            if batch.len() == FILES_AT_ONCE {
                self.commit(|_| {}, &std::mem::take(&mut batch)).await?;
            }
        }
        if batch.is_empty() {
            Ok(())
        } else {
            self.commit(|_| {}, &batch).await
        }
    }

    fn not_delivered(&mut self, what: &str, trouble: Trouble) -> Result<(), Halt> {
        match trouble {
            Trouble::Halt(halt) => return Err(halt),
            Trouble::Sandbox(why) => self.warn(
                WarningCode::FileNotDelivered,
                format!("{what} could not be delivered: {why}."),
            ),
        }
        Ok(())
    }

    async fn upload(&self, sandbox: &dyn Sandbox, path: &str, bytes: u64) -> Result<File, Trouble> {
        if bytes > FILE_BYTES {
            return Err(Trouble::Sandbox(format!(
                "it is larger than {} MiB",
                FILE_BYTES / MIB as u64
            )));
        }
        let service = &self.journal.service;
        let key = self.journal.key;
        let id = FileId::random();
        let (spooled, size_bytes) = spool(
            sandbox.read(&format!("{OUTPUTS}/{path}")).await?,
            FILE_BYTES,
        )
        .await?;
        service
            .store
            .objects
            .put_file(&object_keys::file(key.project, id), &spooled)
            .await?;
        let filename = myelin_domain::text::fit_file_name(&file_name(path), "");
        Ok(File {
            id,
            mime_type: mime_type_of(&filename),
            filename,
            size_bytes,
            session_id: Some(key.session),
            created_at: service.now(),
        })
    }
}
