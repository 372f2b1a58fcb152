//! Putting a turn's skills, and every attachment that no saved workspace holds, into the sandbox.

use std::collections::HashSet;

use myelin_agent::Halt;
use myelin_domain::{
    log::Body,
    resource::{FileRef, Skill},
    text::quote,
    turn::WarningCode,
};
use myelin_sandbox::{Error, Sandbox, Scan, protocol::SKILLS};

use crate::{
    transfer::Trouble,
    turn::{Turn, lost},
};

pub(crate) const DELETED: &str = "it was deleted before it could be put in place";

fn deleted() -> Error {
    Error::Refused(DELETED.into())
}

impl Turn<'_> {
    pub async fn find_own_skills(&mut self, ids: &[String]) -> Result<(), Halt> {
        if self.launcher.is_none() {
            let message = "The session's skills are left out, since it has no sandbox.";
            self.warn(WarningCode::SkillMissing, message.to_owned());
            return Ok(());
        }
        let found = self.lease.service.skills(self.lease.key.project, ids).await;
        for skill in found.map_err(lost)? {
            match skill {
                Ok(skill) => self.own_skills.push(skill),
                Err(id) => self.warn(
                    WarningCode::SkillMissing,
                    format!("The skill {id} was deleted."),
                ),
            }
        }
        Ok(())
    }

    pub async fn place_skills(&mut self, sandbox: &dyn Sandbox) -> Result<(), Trouble> {
        let mut skills = self.own_skills.clone();
        let sent = &self.fold.turn.skills;
        skills.retain(|own| sent.iter().all(|skill| skill.name != own.name));
        skills.extend_from_slice(sent);
        for skill in skills {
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
        Ok(sandbox
            .place_skill(&skill.name, archive.ok_or_else(deleted)?.chunks)
            .await?)
    }

    /// The first file of each name goes first, so that no numbered copy takes another's own name.
    pub fn inputs_in_order(&self) -> Vec<FileRef> {
        let mut names = HashSet::new();
        let files = self.fold.unsaved_inputs.iter().cloned();
        let (firsts, repeats): (Vec<_>, Vec<_>) =
            files.partition(|file| names.insert(file.filename.clone()));
        [firsts, repeats].concat()
    }

    pub async fn place_inputs(&mut self, sandbox: &dyn Sandbox) -> Result<(), Trouble> {
        for file in self.inputs_in_order() {
            match self.interrupt.or(self.place_input(sandbox, &file)).await? {
                Err(Trouble::Refused(why)) => self.give_up_on_input(&file, &why),
                placed => self.add(Body::InputPlaced {
                    file: file.id,
                    name: Some(placed?),
                }),
            }
        }
        self.unplaced.clear();
        Ok(())
    }

    pub fn give_up_on_input(&mut self, file: &FileRef, why: &str) {
        let message = format!(
            "The attachment {} is not in place: {why}.",
            quote(&file.filename)
        );
        self.warn(WarningCode::InputMissing, message);
        self.add(Body::InputPlaced {
            file: file.id,
            name: None,
        });
    }

    /// Says that the saved workspace is the sandbox's.
    pub fn note_saved(&mut self) {
        let mut left_over = self.unplaced.clone();
        left_over.retain(|file| self.fold.unsaved_inputs.contains(file));
        self.add(Body::WorkspaceSaved);
        if !left_over.is_empty() {
            self.add(Body::InputsLeftOver(left_over));
        }
    }

    /// Call with the scan of a workspace that is being published, or already has been.
    pub fn note_saved_inputs(&mut self, scan: &Scan) {
        if scan.inputs != self.fold.saved_inputs {
            self.add(Body::InputsListed(scan.inputs.clone()));
        }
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
