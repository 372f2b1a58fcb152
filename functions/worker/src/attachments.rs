//! What is settled about attachments before the model is asked: what it is shown of each, and the
//! name that each will have in the sandbox. Neither needs the sandbox to be running.

use std::collections::{BTreeMap, BTreeSet};

use myelin_agent::{Halt, Host, media};
use myelin_domain::{
    content::MediaKind,
    fold::{Attachment, Item, Place},
    log::{Body, Preview},
    model::Model,
    resource::FileRef,
    text::quote,
    turn::WarningCode,
};
use myelin_sandbox::protocol::input_names;
use myelin_service::Error;

use crate::{
    inputs::DELETED,
    turn::{Turn, lost},
};

impl Turn<'_> {
    /// Those of the messages that the model has not answered, which is more than this turn's if an
    /// earlier one ended first, or was imported.
    pub fn new_attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.fold
            .conversation
            .unseen()
            .iter()
            .flat_map(Item::attachments)
    }

    pub async fn examine_attachments(&mut self, model: &Model) -> Result<(), Halt> {
        let mut seen = BTreeSet::new();
        let unexamined = self
            .new_attachments()
            .filter(|attachment| attachment.preview.is_none());
        let files = unexamined.map(|attachment| attachment.file.clone());
        let files: Vec<_> = files.filter(|file| seen.insert(file.id)).collect();
        let kinds = files.iter().map(|file| {
            self.lease
                .service
                .media_kind(self.lease.key.project, file.id)
        });
        let kinds = self.interrupt.or(futures::future::join_all(kinds)).await?;
        for (file, kind) in files.iter().zip(kinds) {
            let preview = match kind {
                Ok(Some(kind)) if model.takes(kind) => self.preview(file, kind).await?,
                Ok(Some(kind)) => Preview::NotShown(kind),
                Ok(None) => Preview::Nothing,
                Err(Error::Missing(..)) => {
                    if self.fold.unsaved_inputs.contains(file) {
                        self.give_up_on_input(file, DELETED);
                    }
                    Preview::Nothing
                }
                Err(error) => return Err(lost(error)),
            };
            self.add(Body::InputExamined {
                file: file.id,
                preview,
            });
        }
        Ok(())
    }

    async fn preview(&mut self, file: &FileRef, kind: MediaKind) -> Result<Preview, Halt> {
        let prepared = match media::check_size(kind, file.size_bytes) {
            Ok(()) => self.interrupt.or(self.prepare_file(file)).await??,
            Err(why) => Err(why),
        };
        match prepared {
            Ok(prepared) => self
                .put_media(prepared.mime_type, prepared.bytes)
                .await
                .map(Preview::Shown),
            Err(why) => {
                let message = format!(
                    "The attachment {} is not shown to the model, since {why}.",
                    quote(&file.filename)
                );
                self.warn(WarningCode::InputNotShown, message);
                Ok(Preview::NotShown(kind))
            }
        }
    }

    /// Records the names that the sandbox will give. False, with nothing recorded, if only the sandbox
    /// can tell: what `inputs/` holds is unknown, or a name is taken by a file of the same size.
    pub fn foretell_input_names(&mut self) -> bool {
        let mut taken = match (&self.stored, &self.fold.saved_inputs) {
            (None, _) => BTreeMap::new(),
            (Some(_), Some(listing)) => listing.clone(),
            (Some(_), None) => return false,
        };
        let mut records = Vec::new();
        for file in self.inputs_in_order() {
            // The sandbox stops at the first name that is free or that may have the same content.
            let stops_here =
                |name: &String| taken.get(name).is_none_or(|size| *size == file.size_bytes);
            let first = input_names(&file.filename).find(stops_here);
            let Some(name) = first.filter(|name| !taken.contains_key(name)) else {
                return false;
            };
            taken.insert(name.clone(), file.size_bytes);
            let mut mentions = self
                .fold
                .conversation
                .items()
                .iter()
                .flat_map(Item::attachments);
            if mentions.any(|mention| mention.file.id == file.id && mention.place == Place::Pending)
            {
                records.push(Body::InputPlaced {
                    file: file.id,
                    name: Some(name),
                });
            }
        }
        records.into_iter().for_each(|body| self.add(body));
        true
    }
}
