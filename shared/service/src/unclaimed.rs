//! Bytes are stored before the record that names them. A note is made first, so that a crash between
//! the two leaves nothing that no request could delete.

use myelin_domain::{
    id::{EventId, FileId, ProjectId, SessionKey},
    logged::Logged,
    resource::{File, Skill, Unclaimed},
    time::Time,
};
use myelin_store::object_keys;

use crate::{Result, Service};

/// Far more than a project has at once. The sweeper finds any others.
const LOOKED_AT: usize = 1000;

impl Service {
    pub async fn expect_files(
        &self,
        project: ProjectId,
        session: Option<SessionKey>,
        files: Vec<FileId>,
    ) -> Result<Unclaimed> {
        let note = Unclaimed {
            files,
            session: session.map(|key| key.session),
            ..Unclaimed::new(self.now())
        };
        self.store.put(project, &note).await?;
        Ok(note)
    }

    /// Call once every object that was stored has its record.
    pub async fn forget_unclaimed(&self, project: ProjectId, note: &Unclaimed) {
        let deleted = self.store.delete::<Unclaimed>(project, note.id).await;
        deleted.or_log("a note of new objects is left for the sweeper");
    }

    pub(crate) async fn remove_if_abandoned(
        &self,
        project: ProjectId,
        id: EventId,
        by: Time,
    ) -> Result<()> {
        match self.store.get::<Unclaimed>(project, id).await? {
            Some(note) if note.abandoned_at() <= by => self.remove_unclaimed(project, &note).await,
            _ => Ok(()),
        }
    }

    pub(crate) async fn remove_undelivered(&self, key: SessionKey) -> Result<()> {
        for note in self
            .store
            .list::<Unclaimed>(key.project, None, LOOKED_AT)
            .await?
        {
            if note.session == Some(key.session) {
                // The note stays for the sweeper, since a fenced worker may be storing one still.
                self.remove_bytes(key.project, &note).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn remove_unclaimed(
        &self,
        project: ProjectId,
        note: &Unclaimed,
    ) -> Result<()> {
        self.remove_bytes(project, note).await?;
        Ok(self.store.delete::<Unclaimed>(project, note.id).await?)
    }

    async fn remove_bytes(&self, project: ProjectId, note: &Unclaimed) -> Result<()> {
        let store = &self.store;
        for &id in &note.files {
            if store.get::<File>(project, id).await?.is_none() {
                store
                    .objects
                    .delete(&object_keys::file(project, id))
                    .await?;
            }
        }
        for &id in &note.skills {
            if store.get::<Skill>(project, id).await?.is_none() {
                store
                    .objects
                    .delete(&object_keys::skill(project, id))
                    .await?;
            }
        }
        Ok(())
    }
}
