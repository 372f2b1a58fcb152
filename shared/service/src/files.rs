//! A project's files: uploaded in one request or through a URL, or delivered by an agent.

use futures::TryStreamExt;
use myelin_domain::{
    content::MediaKind,
    id::{FileId, ProjectId, SessionKey},
    limits::FILE_BYTES,
    resource::{Delivered, File, FileRef, Upload},
    text::{file_name, fit_file_name},
    time::Time,
};
use myelin_store::{
    object_keys,
    objects::{Object, UPLOAD_URL_LIFETIME},
};

use crate::{Error, Principal, Result, Service};

const FILENAME_CHARS: usize = 255;
const UNKNOWN_TYPE: &str = "application/octet-stream";

pub struct PendingUpload {
    pub id: FileId,
    /// One that starts with `/` is on the API's own host.
    pub url: String,
    pub expires_at: Time,
}

pub enum Download {
    Url(String),
    Bytes(Object),
}

fn mime_type_of(filename: &str) -> String {
    mime_guess::from_path(filename)
        .first_or_octet_stream()
        .essence_str()
        .to_owned()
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

    /// A token outlasts its session by a while, and must not go on storing or listing files for it.
    pub async fn require_own_session(&self, principal: &Principal) -> Result<()> {
        if let Some(token) = &principal.token {
            self.state(principal.session(token.session)?).await?;
        }
        Ok(())
    }

    /// The name decides the type where it can: clients often declare a wrong one, or none.
    async fn new_file(
        &self,
        principal: &Principal,
        name: &str,
        declared_type: Option<&str>,
        size_bytes: u64,
    ) -> Result<File> {
        let filename = file_name(name);
        if filename.chars().count() > FILENAME_CHARS {
            return Err(Error::invalid(
                "filename",
                format!("must be at most {FILENAME_CHARS} characters"),
            ));
        }
        self.require_own_session(principal).await?;
        let declared = declared_type
            .and_then(|text| text.split(';').next())
            .filter(|text| text.len() < 128 && text.is_ascii());
        let guessed = mime_type_of(&filename);
        Ok(File {
            id: FileId::random(),
            filename,
            mime_type: declared
                .filter(|_| guessed == UNKNOWN_TYPE)
                .map_or(guessed, str::to_owned),
            size_bytes,
            session_id: principal.token.as_ref().map(|token| token.session),
            path: None,
            created_at: self.now(),
        })
    }

    pub async fn create_file(
        &self,
        principal: &Principal,
        name: &str,
        declared_type: Option<&str>,
        content: std::fs::File,
    ) -> Result<File> {
        let size_bytes = content.metadata()?.len();
        let file = self
            .new_file(principal, name, declared_type, size_bytes)
            .await?;
        let project = principal.project.id;
        let note = self.expect_files(project, None, vec![file.id]).await?;
        self.store
            .objects
            .put_file(&object_keys::file(project, file.id), content)
            .await?;
        self.store.put(project, &file).await?;
        self.forget_unclaimed(project, &note).await;
        Ok(file)
    }

    /// Stores the bytes of what an agent left at `path` below `outputs/`. The file exists once the
    /// lease has committed it as delivered.
    pub async fn upload_output(
        &self,
        key: SessionKey,
        id: FileId,
        path: &str,
        content: std::fs::File,
    ) -> Result<File> {
        let size_bytes = content.metadata()?.len();
        self.store
            .objects
            .put_file(&object_keys::file(key.project, id), content)
            .await?;
        let filename = fit_file_name(&file_name(path), "");
        Ok(File {
            id,
            mime_type: mime_type_of(&filename),
            filename,
            size_bytes,
            session_id: Some(key.session),
            path: Some(path.to_owned()),
            created_at: self.now(),
        })
    }

    pub async fn begin_upload(
        &self,
        principal: &Principal,
        name: &str,
        size_bytes: u64,
    ) -> Result<PendingUpload> {
        if size_bytes > FILE_BYTES {
            return Err(Error::PayloadTooLarge(FILE_BYTES));
        }
        let file = self.new_file(principal, name, None, size_bytes).await?;
        let project = principal.project.id;
        let url = self
            .store
            .objects
            .upload_url(&object_keys::upload(project, file.id), size_bytes)
            .await?;
        let pending = PendingUpload {
            id: file.id,
            url,
            expires_at: file.created_at + UPLOAD_URL_LIFETIME,
        };
        self.store.put(project, &Upload(file)).await?;
        Ok(pending)
    }

    /// Safe to repeat.
    pub async fn complete_upload(&self, principal: &Principal, id: &str) -> Result<File> {
        let project = principal.project.id;
        let (file, is_pending) = match self.require::<File>(project, "file", id).await {
            Err(Error::Missing(..)) => (self.require::<Upload>(project, "file", id).await?.0, true),
            done => (done?, false),
        };
        if principal
            .token
            .as_ref()
            .is_some_and(|token| file.session_id != Some(token.session))
        {
            return Err(Error::missing("file", id));
        }
        if is_pending {
            // The bytes move out of reach of the upload's URL, which stays valid for a while.
            let objects = &self.store.objects;
            let staged = object_keys::upload(project, file.id);
            let incomplete = || {
                let message = format!(
                    "The {} bytes have not arrived. PUT them to upload_url first.",
                    file.size_bytes
                );
                Error::Conflict("upload_incomplete", message)
            };
            if objects.size(&staged).await? != Some(file.size_bytes) {
                return Err(incomplete());
            }
            let note = self.expect_files(project, None, vec![file.id]).await?;
            if !objects
                .copy(&staged, &object_keys::file(project, file.id))
                .await?
            {
                return Err(incomplete());
            }
            self.store.put(project, &file).await?;
            self.forget_unclaimed(project, &note).await;
            tokio::try_join!(
                self.store.delete::<Upload>(project, file.id),
                objects.delete(&staged)
            )?;
        }
        Ok(file)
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
        if let Some(url) = self
            .store
            .objects
            .download_url(&key, &file.mime_type, disposition)
            .await?
        {
            return Ok(Download::Url(url));
        }
        let content = self.file_content(project, file.id).await?;
        content
            .map(Download::Bytes)
            .ok_or_else(|| Error::missing("file", file.id))
    }

    /// The record goes last, so that a delete that fails half way can be repeated.
    pub async fn delete_file(&self, principal: &Principal, id: String) -> Result<()> {
        let file = self.file(principal, id).await?;
        let project = principal.project.id;
        self.store
            .objects
            .delete(&object_keys::file(project, file.id))
            .await?;
        if let Some(session) = file.session_id {
            self.store
                .delete::<Delivered>(principal.session(session)?, file.id)
                .await?;
        }
        Ok(self.store.delete::<File>(project, file.id).await?)
    }
}
