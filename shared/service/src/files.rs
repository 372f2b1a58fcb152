//! Reading and deleting a project's files.

use futures::TryStreamExt;
use myelin_domain::{
    content::MediaKind,
    id::{FileId, ProjectId, SessionKey},
    resource::{Delivered, File, FileRef, UserFile},
    session::Mount,
    user::User,
};
use myelin_store::{Batch, object_keys, objects::Object};

use crate::{Error, Principal, Result, Service};

pub enum Download {
    Url(String),
    Bytes(Object),
}

/// Adds a file's record to each list of the project's and its user's.
pub(crate) fn filed(batch: Batch, project: ProjectId, file: &File) -> Batch {
    let batch = batch.put(project, file);
    match &file.user {
        Some(user) => batch.put(user.key(project), &UserFile(file.clone())),
        None => batch,
    }
}

impl Service {
    /// A token sees only what its session delivered, was sent, or had uploaded for it.
    pub async fn require_files(&self, principal: &Principal, ids: &[String]) -> Result<Vec<File>> {
        let Some(token) = &principal.token else {
            return self.require_all(principal.project.id, "file", ids).await;
        };
        let key = principal.session(token.session)?;
        self.state(key).await?;
        let mut files = Vec::new();
        let mut missing = Vec::new();
        for id in ids {
            match self.require::<File>(key.project, "file", id).await {
                Ok(file)
                    if file.session_id == Some(key.session)
                        || self.store.was_attached(key, file.id).await? =>
                {
                    files.push(file);
                }
                Ok(_) | Err(Error::Missing(..)) => missing.push(id.clone()),
                Err(error) => return Err(error),
            }
        }
        if missing.is_empty() {
            Ok(files)
        } else {
            Err(Error::Missing("file", missing))
        }
    }

    pub async fn file(&self, principal: &Principal, id: String) -> Result<File> {
        Ok(self.require_files(principal, &[id]).await?.remove(0))
    }

    /// Those of the mounts that no message has brought yet.
    pub async fn unattached(&self, key: SessionKey, mounts: &[Mount]) -> Result<Vec<Mount>> {
        let reads = mounts
            .iter()
            .map(|mount| self.store.was_attached(key, mount.file));
        let attached = futures::future::try_join_all(reads).await?;
        let rest = mounts
            .iter()
            .zip(attached)
            .filter(|(_, is_attached)| !is_attached);
        Ok(rest.map(|(mount, _)| mount.clone()).collect())
    }

    /// A token outlasts its session by a while, and must not go on storing or listing files for it.
    pub async fn require_own_session(&self, principal: &Principal) -> Result<()> {
        if let Some(token) = &principal.token {
            self.state(principal.session(token.session)?).await?;
        }
        Ok(())
    }

    /// `None` once the file has been deleted.
    pub async fn file_content(&self, project: ProjectId, id: FileId) -> Result<Option<Object>> {
        Ok(self
            .store
            .objects
            .get(&object_keys::file(project, id))
            .await?)
    }

    /// Whether the file is an image or a PDF, by its first bytes.
    pub async fn media_kind(&self, project: ProjectId, id: FileId) -> Result<Option<MediaKind>> {
        let mut content = self
            .file_content(project, id)
            .await?
            .ok_or_else(|| Error::missing("file", id))?;
        let mut head = Vec::new();
        while head.len() < MediaKind::HEAD_BYTES
            && let Some(chunk) = content.chunks.try_next().await?
        {
            head.extend(chunk.iter().take(MediaKind::HEAD_BYTES));
        }
        Ok(MediaKind::of(&head))
    }

    /// The first of the files that is not an image or a PDF of a kind that `is_wanted`.
    pub(crate) async fn first_unshowable<'a>(
        &self,
        project: ProjectId,
        files: &'a [FileRef],
        is_wanted: impl Fn(MediaKind) -> bool,
    ) -> Result<Option<&'a FileRef>> {
        let kinds = files.iter().map(|file| self.media_kind(project, file.id));
        let kinds = futures::future::try_join_all(kinds).await?;
        let position = kinds
            .into_iter()
            .position(|kind| !kind.is_some_and(&is_wanted));
        Ok(position.map(|position| &files[position]))
    }

    /// A URL answers with the file's type and this `Content-Disposition`.
    pub async fn download(
        &self,
        project: ProjectId,
        file: &File,
        disposition: &str,
    ) -> Result<Download> {
        let key = object_keys::file(project, file.id);
        let found = self
            .download_object(&key, &file.mime_type, disposition)
            .await?;
        found.ok_or_else(|| Error::missing("file", file.id))
    }

    pub(crate) async fn download_object(
        &self,
        key: &str,
        mime_type: &str,
        disposition: &str,
    ) -> Result<Option<Download>> {
        let objects = &self.store.objects;
        Ok(
            match objects.download_url(key, mime_type, disposition).await? {
                Some(url) => Some(Download::Url(url)),
                None => objects.get(key).await?.map(Download::Bytes),
            },
        )
    }

    /// Gives a file that has no user one.
    pub async fn adopt_file(&self, principal: &Principal, id: &str, user: &User) -> Result<File> {
        let project = principal.project.id;
        loop {
            let mut stored = self.require_versioned::<File>(project, "file", id).await?;
            match stored.doc.user.replace(user.clone()) {
                Some(own) if own == *user => return Ok(stored.doc),
                Some(_) => return Err(Error::user_fixed()),
                None => {}
            }
            let file = &stored.doc;
            let mut batch = Batch::on_behalf(Some(principal.on_behalf_of(user)))
                .update(project, &stored)
                .put(user.key(project), &UserFile(file.clone()));
            if let Some(session) = file.session_id {
                let key = SessionKey { project, session };
                if self.store.get::<Delivered>(key, file.id).await?.is_some() {
                    batch = batch.put(key, &Delivered(file.clone()));
                }
            }
            if self.try_commit(batch).await? {
                return Ok(stored.doc);
            }
        }
    }

    pub async fn delete_file(&self, principal: &Principal, id: String) -> Result<()> {
        self.remove_file(principal.project.id, &self.file(principal, id).await?)
            .await
    }

    /// The records go last, so that a delete that fails half way can be repeated.
    pub(crate) async fn remove_file(&self, project: ProjectId, file: &File) -> Result<()> {
        self.store
            .objects
            .delete(&object_keys::file(project, file.id))
            .await?;
        let mut batch = Batch::default().delete::<File>(project, file.id);
        if let Some(session) = file.session_id {
            batch = batch.delete::<Delivered>(SessionKey { project, session }, file.id);
        }
        if let Some(user) = &file.user {
            batch = batch.delete::<UserFile>(user.key(project), file.id);
        }
        self.try_commit(batch).await.map(drop)
    }
}
