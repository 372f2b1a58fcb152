//! A project's skills, each kept as a `.tar.gz`.

use myelin_domain::{
    id::{ProjectId, SkillId},
    resource::{Skill, Unclaimed},
};
use myelin_store::{object_keys, objects::Object};

use crate::{Result, Service};

impl Service {
    pub async fn create_skill(
        &self,
        project: ProjectId,
        name: String,
        description: String,
        archive: Vec<u8>,
    ) -> Result<Skill> {
        let skill = Skill {
            id: SkillId::random(),
            name,
            description,
            created_at: self.now(),
        };
        let note = Unclaimed {
            skills: vec![skill.id],
            ..Unclaimed::new(skill.created_at)
        };
        self.store.put(project, &note).await?;
        self.store
            .objects
            .put(&object_keys::skill(project, skill.id), archive.into())
            .await?;
        self.store.put(project, &skill).await?;
        self.forget_unclaimed(project, &note).await;
        Ok(skill)
    }

    /// `None` once the skill has been deleted.
    pub async fn skill_archive(&self, project: ProjectId, id: SkillId) -> Result<Option<Object>> {
        Ok(self
            .store
            .objects
            .get(&object_keys::skill(project, id))
            .await?)
    }

    pub async fn delete_skill(&self, project: ProjectId, id: &str) -> Result<()> {
        let skill: Skill = self.require(project, "skill", id).await?;
        self.store
            .objects
            .delete(&object_keys::skill(project, skill.id))
            .await?;
        Ok(self.store.delete::<Skill>(project, skill.id).await?)
    }
}
