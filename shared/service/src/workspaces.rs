//! A session's own objects: the archives of its workspace, and the media of its conversation.

use std::path::Path;

use myelin_domain::{
    content::Media,
    id::{EventId, SessionKey},
    logged::Logged,
};
use myelin_store::{object_keys, objects::Object};

use crate::{Result, Service};

impl Service {
    /// Gives the archive's name. It counts only once a lease has committed that.
    pub async fn upload_archive(&self, key: SessionKey, archive: &Path) -> Result<String> {
        let name = EventId::random().0.simple().to_string();
        self.store
            .objects
            .put_file(&object_keys::workspace(key, &name), archive)
            .await?;
        Ok(name)
    }

    pub async fn archive(&self, key: SessionKey, name: &str) -> Result<Option<Object>> {
        Ok(self
            .store
            .objects
            .get(&object_keys::workspace(key, name))
            .await?)
    }

    pub async fn discard_archive(&self, key: SessionKey, name: &str) {
        let deleted = self
            .store
            .objects
            .delete(&object_keys::workspace(key, name))
            .await;
        deleted.or_log("an old archive stays until its session is deleted");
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
        Ok(self.store.media(key, media).await?)
    }
}
