//! A session's own objects: the layers of its workspace, and the media of its conversation.

use std::{fs::File, ops::Range};

use myelin_domain::{content::Media, id::SessionKey, logged::Logged, text::is_plain_name, to_json};
use myelin_store::{object_keys, objects::Object};

use crate::{Download, Error, Result, Service, resources::secret_context};

impl Service {
    /// It counts only once a lease has committed a workspace that names it.
    pub async fn put_workspace_object(
        &self,
        key: SessionKey,
        name: &str,
        content: File,
    ) -> Result<()> {
        let key = object_keys::workspace(key, name);
        Ok(self.store.objects.put_file(&key, content).await?)
    }

    pub async fn workspace_object(
        &self,
        key: SessionKey,
        name: &str,
        range: Option<Range<u64>>,
    ) -> Result<Option<Object>> {
        let key = object_keys::workspace(key, name);
        Ok(match range {
            Some(range) => self.store.objects.get_range(&key, range).await?,
            None => self.store.objects.get(&key).await?,
        })
    }

    /// Only what the published workspace names.
    pub async fn download_workspace_object(
        &self,
        key: SessionKey,
        name: &str,
        mime_type: &str,
        disposition: &str,
    ) -> Result<Download> {
        let missing = || Error::missing("workspace_part", name);
        let published = self.state(key).await?.workspace.ok_or_else(missing)?;
        if !published.objects().iter().any(|object| object == name) {
            return Err(missing());
        }
        let key = object_keys::workspace(key, name);
        self.download_object(&key, mime_type, disposition)
            .await?
            .ok_or_else(missing)
    }

    pub async fn discard_workspace_object(&self, key: SessionKey, name: &str) {
        let deleted = self
            .store
            .objects
            .delete(&object_keys::workspace(key, name))
            .await;
        deleted.or_log("a part of an old workspace stays until its session is deleted");
    }

    /// Text that the session's sandbox can keep, but not read.
    pub async fn seal_for(&self, key: SessionKey, secret: String) -> Result<String> {
        let context = secret_context(key.project, key.session);
        Ok(to_json(&self.vault.seal(&context, secret).await?))
    }

    pub async fn unseal_for(&self, key: SessionKey, sealed: &str) -> Option<String> {
        let context = secret_context(key.project, key.session);
        let opened = self
            .vault
            .open(&context, &serde_json::from_str(sealed).ok()?)
            .await;
        opened.or_log("what a sandbox kept sealed does not open")
    }

    pub async fn put_media(
        &self,
        key: SessionKey,
        mime_type: &str,
        bytes: Vec<u8>,
    ) -> Result<Media> {
        Ok(self.store.put_media(key, mime_type, bytes.into()).await?)
    }

    pub async fn media(&self, key: SessionKey, media: &Media) -> Result<Option<Vec<u8>>> {
        Ok(self.store.media(key, &media.name).await?)
    }

    pub async fn download_media(
        &self,
        key: SessionKey,
        name: &str,
        mime_type: &str,
        disposition: &str,
    ) -> Result<Download> {
        self.state(key).await?;
        let missing = || Error::missing("media", name);
        if !is_plain_name(name) {
            return Err(missing());
        }
        let object = object_keys::media(key, name);
        let found = match self.store.objects.size(&object).await? {
            Some(_) => {
                self.download_object(&object, mime_type, disposition)
                    .await?
            }
            // Release 0.1.0 kept images in the log.
            None => (self.store.media(key, name).await?).map(|bytes| Download::Bytes(bytes.into())),
        };
        found.ok_or_else(missing)
    }
}
