//! Encryption of tenants' secrets, bound to the project and resource that they belong to.

use async_trait::async_trait;
use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use aws_sdk_kms::{primitives::Blob, types::DataKeySpec};
use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_domain::resource::Sealed;

use crate::{Error, Result};

#[async_trait]
pub trait Vault: Send + Sync {
    /// A key to encrypt with, and the form in which it is stored beside the ciphertext.
    async fn new_key(&self, context: &str) -> Result<(Vec<u8>, Vec<u8>)>;
    async fn unwrap_key(&self, wrapped: Vec<u8>, context: &str) -> Result<Vec<u8>>;
}

fn unreadable<E>(_: E) -> Error {
    Error::Unreadable("a secret does not open with this deployment's key".into())
}

impl dyn Vault {
    pub async fn seal(&self, context: &str, plain: String) -> Result<Sealed> {
        let (key, wrapped) = self.new_key(context).await?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &key).map_err(unreadable)?;
        let mut data = plain.into_bytes();
        let nonce = key
            .seal_in_place_append_tag(Aad::from(context), &mut data)
            .map_err(unreadable)?;
        Ok(Sealed {
            key: STANDARD.encode(wrapped),
            nonce: STANDARD.encode(nonce.as_ref()),
            data: STANDARD.encode(data),
        })
    }

    pub async fn open(&self, context: &str, sealed: &Sealed) -> Result<String> {
        let decode = |text: &str| STANDARD.decode(text).map_err(unreadable);
        let key = self.unwrap_key(decode(&sealed.key)?, context).await?;
        let key = RandomizedNonceKey::new(&AES_256_GCM, &key).map_err(unreadable)?;
        let nonce =
            Nonce::try_assume_unique_for_key(&decode(&sealed.nonce)?).map_err(unreadable)?;
        let mut data = decode(&sealed.data)?;
        let plain = key
            .open_in_place(nonce, Aad::from(context), &mut data)
            .map_err(unreadable)?;
        String::from_utf8(plain.to_vec()).map_err(unreadable)
    }
}

/// One key for everything, as `myelin serve` keeps in its data folder.
pub struct FixedKey(pub [u8; 32]);

#[async_trait]
impl Vault for FixedKey {
    async fn new_key(&self, _: &str) -> Result<(Vec<u8>, Vec<u8>)> {
        Ok((self.0.to_vec(), Vec::new()))
    }

    async fn unwrap_key(&self, _: Vec<u8>, _: &str) -> Result<Vec<u8>> {
        Ok(self.0.to_vec())
    }
}

/// A data key for each secret, wrapped by KMS under the same context.
pub struct Kms {
    pub config: aws_config::SdkConfig,
    pub key_id: String,
}

#[async_trait]
impl Vault for Kms {
    async fn new_key(&self, context: &str) -> Result<(Vec<u8>, Vec<u8>)> {
        let request = aws_sdk_kms::Client::new(&self.config)
            .generate_data_key()
            .key_id(&self.key_id);
        let request = request
            .key_spec(DataKeySpec::Aes256)
            .encryption_context("resource", context);
        let reply = request.send().await.map_err(Error::unavailable)?;
        let bytes = |blob: Option<Blob>| blob.map(Blob::into_inner).unwrap_or_default();
        Ok((bytes(reply.plaintext), bytes(reply.ciphertext_blob)))
    }

    async fn unwrap_key(&self, wrapped: Vec<u8>, context: &str) -> Result<Vec<u8>> {
        let request = aws_sdk_kms::Client::new(&self.config)
            .decrypt()
            .key_id(&self.key_id);
        let request = request
            .ciphertext_blob(Blob::new(wrapped))
            .encryption_context("resource", context);
        Ok(request
            .send()
            .await
            .map_err(Error::unavailable)?
            .plaintext
            .map(Blob::into_inner)
            .unwrap_or_default())
    }
}
