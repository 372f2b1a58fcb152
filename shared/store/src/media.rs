//! The objects that a conversation refers to, such as images.

use bytes::Bytes;
use myelin_domain::{content::Media, id::SessionKey, sha256_hex};

use crate::{Result, Store, format_1, keys, object_keys};

impl Store {
    /// Named by its content, so an image that is read twice is kept once.
    pub async fn put_media(&self, key: SessionKey, mime_type: &str, bytes: Bytes) -> Result<Media> {
        let media = Media {
            name: sha256_hex(&bytes),
            mime_type: mime_type.to_owned(),
            size_bytes: bytes.len() as u64,
        };
        self.objects
            .put(&object_keys::media(key, &media.name), bytes)
            .await?;
        Ok(media)
    }

    pub async fn media(&self, key: SessionKey, name: &str) -> Result<Option<Vec<u8>>> {
        if let Some(inline) = format_1::InlineImage::named(name) {
            let Some(item) = self.table.get(keys::entry(key, inline.seq)).await? else {
                return Ok(None);
            };
            return inline.bytes_in(&self.payload_bytes(key, &item).await?);
        }
        match self.objects.get(&object_keys::media(key, name)).await? {
            Some(object) => object.into_bytes().await.map(Some),
            None => Ok(None),
        }
    }

    /// Gives a fork its own copy, and the reference to that. `None` if the source has none.
    pub async fn copy_media(
        &self,
        from: SessionKey,
        to: SessionKey,
        media: &Media,
    ) -> Result<Option<Media>> {
        if format_1::InlineImage::named(&media.name).is_some() {
            let Some(bytes) = self.media(from, &media.name).await? else {
                return Ok(None);
            };
            return self
                .put_media(to, &media.mime_type, bytes.into())
                .await
                .map(Some);
        }
        let [from, to] = [from, to].map(|key| object_keys::media(key, &media.name));
        Ok(self.objects.copy(&from, &to).await?.then(|| media.clone()))
    }
}
