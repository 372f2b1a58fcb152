//! What has to be done about a message's files and skills before the model is asked.

use myelin_agent::Halt;
use myelin_domain::{model::Model, turn::WarningCode};

use crate::{transfer::Trouble, turn::Turn};

pub(crate) const NO_TOOLS: &str =
    "This model takes no tools, so it cannot open attachments, use skills or call anything.";

impl Turn<'_> {
    pub async fn prepare_message(
        &mut self,
        model: &Model,
        brings_skills: bool,
    ) -> Result<(), Halt> {
        if self.new_attachments().next().is_some() {
            Box::pin(self.examine_attachments(model)).await?;
        }
        if !model.takes_tools() {
            if brings_skills
                || self
                    .new_attachments()
                    .any(|attachment| attachment.media().is_none())
            {
                self.warn(WarningCode::ToolLeftOut, NO_TOOLS.to_owned());
            }
            return Ok(());
        }
        if let Err(trouble) = Box::pin(self.add_to_open_workspace(brings_skills)).await {
            let error = trouble.cause()?;
            tracing::warn!(
                error,
                "the sandbox was lost while a steer's files were put in it"
            );
            self.lose_sandbox();
        }
        if self.workspace.is_none() {
            self.open_workspace_if_needed(brings_skills).await?;
        }
        Ok(())
    }

    async fn add_to_open_workspace(&mut self, brings_skills: bool) -> Result<(), Trouble> {
        let Some(sandbox) = self
            .workspace
            .as_ref()
            .map(|workspace| workspace.sandbox.clone())
        else {
            return Ok(());
        };
        if brings_skills {
            self.place_skills(&*sandbox).await?;
        }
        if !self.fold.unsaved_inputs.is_empty() {
            self.place_inputs(&*sandbox).await?;
            self.save_if_due().await?;
        }
        Ok(())
    }

    /// A sandbox takes seconds to start, so it does so now only if the next request depends on it.
    async fn open_workspace_if_needed(&mut self, brings_skills: bool) -> Result<(), Halt> {
        if brings_skills {
            return self.open_workspace().await.map(drop);
        }
        if self.launcher.is_none()
            || self.fold.unsaved_inputs.is_empty()
            || self.foretell_input_names()
        {
            return Ok(());
        }
        if self.fold.turn.has_attachments {
            self.open_workspace().await.map(drop)
        } else {
            self.try_to_open_workspace().await
        }
    }
}
