//! Putting a turn's skills, and every attachment that no saved workspace holds, into the sandbox.

use std::collections::HashSet;

use futures::StreamExt;
use myelin_domain::{
    log::Body,
    resource::{FileRef, Skill},
    text::quote,
    turn::WarningCode,
};
use myelin_sandbox::{Error, Sandbox, protocol::SKILLS};

use crate::{transfer::Trouble, turn::Turn};

fn deleted() -> Error {
    Error::Refused("it was deleted before it could be put in place".into())
}

impl Turn<'_> {
    pub async fn place_skills(&mut self, sandbox: &dyn Sandbox) -> Result<(), Trouble> {
        self.interrupt
            .or(sandbox.unpack(SKILLS, futures::stream::empty().boxed()))
            .await??;
        for skill in self.fold.turn.skills.clone() {
            match self.interrupt.or(self.place_skill(sandbox, &skill)).await? {
                Err(Trouble::Refused(why)) => {
                    let message = format!("{SKILLS}/{} is not in place: {why}.", skill.name);
                    self.warn(WarningCode::SkillMissing, message);
                }
                placed => placed?,
            }
        }
        Ok(())
    }

    async fn place_skill(&self, sandbox: &dyn Sandbox, skill: &Skill) -> Result<(), Trouble> {
        let archive = self
            .lease
            .service
            .skill_archive(self.lease.key.project, skill.id)
            .await?;
        let folder = format!("{SKILLS}/{}", skill.name);
        Ok(sandbox
            .unpack(&folder, archive.ok_or_else(deleted)?.chunks)
            .await?)
    }

    pub async fn place_inputs(&mut self, sandbox: &dyn Sandbox) -> Result<(), Trouble> {
        // The first file of each name goes first, so that no numbered copy takes another's own name.
        let mut names = HashSet::new();
        let files = self.fold.unsaved_inputs.iter().cloned();
        let (firsts, repeats): (Vec<_>, Vec<_>) =
            files.partition(|file| names.insert(file.filename.clone()));
        for file in firsts.into_iter().chain(repeats) {
            let name = match self.interrupt.or(self.place_input(sandbox, &file)).await? {
                Err(Trouble::Refused(why)) => {
                    let message = format!(
                        "The attachment {} is not in place: {why}.",
                        quote(&file.filename)
                    );
                    self.warn(WarningCode::InputMissing, message);
                    None
                }
                placed => Some(placed?),
            };
            self.add(Body::InputPlaced {
                file: file.id,
                name,
            });
        }
        Ok(())
    }

    async fn place_input(&self, sandbox: &dyn Sandbox, file: &FileRef) -> Result<String, Trouble> {
        let content = self
            .lease
            .service
            .file_content(self.lease.key.project, file.id)
            .await?;
        Ok(sandbox
            .place_input(&file.filename, content.ok_or_else(deleted)?.chunks)
            .await?)
    }
}
