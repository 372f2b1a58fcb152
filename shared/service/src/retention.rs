//! Deleting what a project no longer retains.

use futures::{StreamExt, TryStreamExt, stream};
use myelin_domain::{
    id::{ProjectId, SessionId, SessionKey, UserKey},
    limits::DAY,
    resource::File,
    tenant::Project,
    time::Time,
    user::{Note, Notebook},
};
use myelin_store::{Batch, Deployment, ListCursor, Listing};

use crate::{Error, Result, Service};

/// Of each kind, in one sweep.
const MOST: usize = 1000;
const AT_ONCE: usize = 8;

impl Service {
    pub(crate) async fn apply_retention(&self, project: ProjectId) -> Result<()> {
        let stored = self.store.get::<Project>(Deployment, project).await?;
        let Some(days) = stored.and_then(|stored| stored.retention_days) else {
            return Ok(());
        };
        let cutoff = self.now().before(DAY * days);
        let (sessions, files, notebooks) = tokio::try_join!(
            self.store.list_by_last_write(
                project,
                Listing::All,
                Some(ListCursor::at(cutoff)),
                MOST
            ),
            self.store.list_before::<File>(project, cutoff, MOST),
            self.store
                .list_before::<Notebook>(project, cutoff, MOST / 10)
        )?;
        let sessions = stream::iter(sessions).map(Ok);
        sessions
            .try_for_each_concurrent(AT_ONCE, |position| {
                self.expire_session(project, position.1, cutoff)
            })
            .await?;
        let files = stream::iter(files).map(Ok);
        files
            .try_for_each_concurrent(AT_ONCE, |file| async move {
                self.remove_file(project, &file).await
            })
            .await?;
        let notebooks = stream::iter(notebooks).map(Ok);
        notebooks
            .try_for_each_concurrent(AT_ONCE, |notebook| {
                self.expire_notes(project, notebook, cutoff)
            })
            .await
    }

    async fn expire_session(
        &self,
        project: ProjectId,
        session: SessionId,
        cutoff: Time,
    ) -> Result<()> {
        if let Some(session) = self.store.session(SessionKey { project, session }).await?
            && session.state.turn.is_none()
            && session.updated_at() < cutoff
        {
            self.try_to_delete(session).await?;
        }
        Ok(())
    }

    async fn expire_notes(
        &self,
        project: ProjectId,
        notebook: Notebook,
        cutoff: Time,
    ) -> Result<()> {
        let user = UserKey {
            project,
            user: notebook.id,
        };
        let delete_if_old = |note: Option<&Note>| match note {
            Some(note) if note.updated_at >= cutoff => Err(Error::version_conflict(note.version)),
            _ => Ok(None),
        };
        for (name, _) in notebook
            .notes
            .iter()
            .filter(|(_, written_at)| *written_at < cutoff)
        {
            match self
                .try_edit_note(Batch::default(), user, name, &delete_if_old)
                .await
            {
                Ok(_) | Err(Error::Conflict(..)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
