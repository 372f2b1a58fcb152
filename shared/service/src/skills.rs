//! A project's skills, each kept as a `.tar.gz`.

use myelin_domain::{
    id::{ProjectId, SkillId},
    resource::{Skill, Unclaimed},
};
use myelin_store::{object_keys, objects::Object};

use crate::{Error, Result, Service};

/// A skill's name is its folder's.
pub(crate) fn require_distinct_names(skills: &[Skill]) -> Result<()> {
    let mut names = std::collections::HashSet::new();
    match skills.iter().find(|skill| !names.insert(&skill.name)) {
        Some(skill) => Err(Error::invalid(
            "skills",
            format!("two of them are named {:?}; send only one", skill.name),
        )),
        None => Ok(()),
    }
}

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

    /// For each id, the skill, or the id if it has been deleted.
    pub async fn skills(
        &self,
        project: ProjectId,
        ids: &[String],
    ) -> Result<Vec<Result<Skill, SkillId>>> {
        let ids: Vec<SkillId> = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let found = self.store.get_many(project, &ids).await?;
        Ok(found
            .into_iter()
            .zip(ids)
            .map(|(skill, id)| skill.ok_or(id))
            .collect())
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
