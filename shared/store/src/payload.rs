//! A document that may be too large for an item: inline as `d`, or in an object that `blob_name` names.

use std::borrow::Cow;

use myelin_domain::id::SessionKey;
use serde::Serialize;

use crate::{
    Error, Result, Store, object_keys,
    table::{Item, number, text},
};

/// DynamoDB bills each kilobyte, again for the index and twice in a transaction; past this S3 is far cheaper.
const INLINE_BYTES: usize = 64 * 1024;

impl Store {
    pub(crate) async fn with_payload(
        &self,
        key: SessionKey,
        item: Item,
        value: &impl Serialize,
    ) -> Result<Item> {
        let json = myelin_domain::to_json(value);
        if json.len() <= INLINE_BYTES {
            return Ok(item.with("d", text(json)));
        }
        let name = uuid::Uuid::new_v4().simple().to_string();
        let size = json.len();
        self.objects
            .put(&object_keys::blob(key, &name), json.into())
            .await?;
        Ok(item
            .with("blob_name", text(name))
            .with("blob_bytes", number(size)))
    }

    pub(crate) async fn payload_bytes<'a>(
        &self,
        key: SessionKey,
        item: &'a Item,
    ) -> Result<Cow<'a, [u8]>> {
        let Some(name) = item.text("blob_name") else {
            return Ok(item.text("d").unwrap_or_default().as_bytes().into());
        };
        let object = self.objects.get(&object_keys::blob(key, name)).await?;
        // Only a purge removes blobs, so the caller will find the session gone when it tries again.
        let object = object.ok_or_else(|| {
            Error::Unavailable("a blob was purged while it was being read".into())
        })?;
        Ok(object.into_bytes().await?.into())
    }
}
