//! Large bytes: S3 on AWS, and files on disk under `myelin serve`.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_sdk_s3::{
    Client,
    presigning::PresigningConfig,
    primitives::SdkBody,
    types::{Delete, ObjectIdentifier},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use tokio_util::io::ReaderStream;

use crate::{Error, Result};

pub const CHUNK_BYTES: usize = 128 * 1024;
pub const UPLOAD_URL_LIFETIME: Duration = Duration::from_secs(3600);
const DOWNLOAD_URL_LIFETIME: Duration = Duration::from_secs(300);
const ATTEMPT_TIME: Duration = Duration::from_secs(120);
/// A file's upload gets more time, by its size.
const SLOWEST_BYTES_A_SECOND: u64 = 5 << 20;

pub struct Object {
    pub size: u64,
    pub chunks: BoxStream<'static, io::Result<Bytes>>,
}

impl From<Vec<u8>> for Object {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            size: bytes.len() as u64,
            chunks: futures::stream::iter([Ok(bytes.into())]).boxed(),
        }
    }
}

impl Object {
    pub async fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size as usize);
        while let Some(chunk) = self.chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

#[async_trait]
pub trait Objects: Send + Sync {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()>;
    /// All of the file, wherever its position is. It need have no name, so that a crash leaves no copy.
    async fn put_file(&self, key: &str, file: File) -> Result<()>;
    async fn get(&self, key: &str) -> Result<Option<Object>>;
    /// `range` is not empty, and lies within the object.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>>;
    async fn size(&self, key: &str) -> Result<Option<u64>>;
    /// False if there is nothing at `from`.
    async fn copy(&self, from: &str, to: &str) -> Result<bool>;
    async fn delete(&self, key: &str) -> Result<()>;
    async fn delete_prefix(&self, prefix: &str) -> Result<()>;
    /// Where exactly `size` bytes can be PUT without a key. A URL that starts with `/` is on the API's own host.
    async fn upload_url(&self, key: &str, size: u64) -> Result<String>;
    /// Where the object can be fetched for a few minutes, or `None` if the API should send the bytes itself.
    async fn download_url(
        &self,
        key: &str,
        mime_type: &str,
        disposition: &str,
    ) -> Result<Option<String>>;
}

/// The client is built on first use: most requests never touch S3.
pub struct S3 {
    config: aws_config::SdkConfig,
    client: std::sync::OnceLock<Client>,
    bucket: String,
}

impl S3 {
    pub fn new(config: &aws_config::SdkConfig, bucket: String) -> Self {
        Self {
            config: config.clone(),
            client: Default::default(),
            bucket,
        }
    }

    fn client(&self) -> &Client {
        self.client.get_or_init(|| {
            let emulated = self.config.endpoint_url().is_some()
                || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
            let timeouts = aws_config::timeout::TimeoutConfig::builder()
                .operation_attempt_timeout(ATTEMPT_TIME);
            let config =
                aws_sdk_s3::config::Builder::from(&self.config).timeout_config(timeouts.build());
            // A checksum in a presigned PUT would be that of an empty body.
            let config = config.request_checksum_calculation(
                aws_sdk_s3::config::RequestChecksumCalculation::WhenRequired,
            );
            Client::from_conf(config.force_path_style(emulated).build())
        })
    }

    async fn fetch(&self, key: &str, range: Option<String>) -> Result<Option<Object>> {
        let request = self.client().get_object().bucket(&self.bucket).key(key);
        Ok(
            found(request.set_range(range).send().await)?.map(|reply| Object {
                size: reply.content_length.unwrap_or(0) as u64,
                chunks: ReaderStream::with_capacity(reply.body.into_async_read(), CHUNK_BYTES)
                    .boxed(),
            }),
        )
    }
}

/// Each attempt reads from the start. The SDK's own body can do that only for a file with a name.
fn body_of(file: Arc<File>, size: u64) -> SdkBody {
    let frames = (0..size).step_by(CHUNK_BYTES).map(move |offset| {
        let mut chunk = vec![0; CHUNK_BYTES.min((size - offset) as usize)];
        file.read_exact_at(&mut chunk, offset)?;
        io::Result::Ok(Frame::data(Bytes::from(chunk)))
    });
    SdkBody::from_body_1_x(StreamBody::new(futures::stream::iter(frames)))
}

/// Turns S3's 404 into `None`. Without `s3:ListBucket` a missing key would be a 403.
fn found<T, E: std::error::Error + 'static>(
    reply: std::result::Result<T, aws_sdk_s3::error::SdkError<E>>,
) -> Result<Option<T>> {
    match reply {
        Ok(reply) => Ok(Some(reply)),
        Err(error)
            if error
                .raw_response()
                .is_some_and(|raw| raw.status().as_u16() == 404) =>
        {
            Ok(None)
        }
        Err(error) => Err(Error::unavailable(error)),
    }
}

#[async_trait]
impl Objects for S3 {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let request = self.client().put_object().bucket(&self.bucket).key(key);
        request
            .body(bytes.into())
            .send()
            .await
            .map(drop)
            .map_err(Error::unavailable)
    }

    async fn put_file(&self, key: &str, file: File) -> Result<()> {
        let size = file.metadata()?.len();
        let file = Arc::new(file);
        let body = SdkBody::retryable(move || body_of(file.clone(), size));
        let request = self.client().put_object().bucket(&self.bucket).key(key);
        let request = request.content_length(size as i64).body(body.into());
        let time = ATTEMPT_TIME + Duration::from_secs(size / SLOWEST_BYTES_A_SECOND);
        let timeouts =
            aws_config::timeout::TimeoutConfig::builder().operation_attempt_timeout(time);
        let config = aws_sdk_s3::config::Builder::new().timeout_config(timeouts.build());
        request
            .customize()
            .config_override(config)
            .send()
            .await
            .map(drop)
            .map_err(Error::unavailable)
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        self.fetch(key, None).await
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        self.fetch(
            key,
            Some(format!("bytes={}-{}", range.start, range.end - 1)),
        )
        .await
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        let reply = found(
            self.client()
                .head_object()
                .bucket(&self.bucket)
                .key(key)
                .send()
                .await,
        )?;
        Ok(reply.map(|reply| reply.content_length.unwrap_or(0) as u64))
    }

    async fn copy(&self, from: &str, to: &str) -> Result<bool> {
        let request = self.client().copy_object().bucket(&self.bucket).key(to);
        Ok(found(
            request
                .copy_source(format!("{}/{from}", self.bucket))
                .send()
                .await,
        )?
        .is_some())
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.client()
            .delete_object()
            .bucket(&self.bucket)
            .key(key)
            .send()
            .await
            .map_err(Error::unavailable)?;
        Ok(())
    }

    async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        loop {
            let listing = self
                .client()
                .list_objects_v2()
                .bucket(&self.bucket)
                .prefix(prefix)
                .send()
                .await;
            let objects = listing
                .map_err(Error::unavailable)?
                .contents
                .unwrap_or_default();
            if objects.is_empty() {
                return Ok(());
            }
            let keys = objects
                .into_iter()
                .filter_map(|object| ObjectIdentifier::builder().set_key(object.key).build().ok());
            let delete = Delete::builder()
                .set_objects(Some(keys.collect()))
                .quiet(true)
                .build();
            let request = self
                .client()
                .delete_objects()
                .bucket(&self.bucket)
                .delete(delete.map_err(Error::unavailable)?);
            if let Some(error) = request
                .send()
                .await
                .map_err(Error::unavailable)?
                .errors()
                .first()
            {
                return Err(Error::Unavailable(format!(
                    "S3 kept an object: {}",
                    error.code().unwrap_or_default()
                )));
            }
        }
    }

    async fn upload_url(&self, key: &str, size: u64) -> Result<String> {
        let lifetime =
            PresigningConfig::expires_in(UPLOAD_URL_LIFETIME).map_err(Error::unavailable)?;
        let request = self
            .client()
            .put_object()
            .bucket(&self.bucket)
            .key(key)
            .content_length(size as i64);
        Ok(request
            .presigned(lifetime)
            .await
            .map_err(Error::unavailable)?
            .uri()
            .to_owned())
    }

    /// Always a URL: API Gateway would mangle binary bytes unless the client's `Accept` header happened to suit it.
    async fn download_url(
        &self,
        key: &str,
        mime_type: &str,
        disposition: &str,
    ) -> Result<Option<String>> {
        let lifetime =
            PresigningConfig::expires_in(DOWNLOAD_URL_LIFETIME).map_err(Error::unavailable)?;
        let request = self.client().get_object().bucket(&self.bucket).key(key);
        let request = request
            .response_content_type(mime_type)
            .response_content_disposition(disposition);
        Ok(Some(
            request
                .presigned(lifetime)
                .await
                .map_err(Error::unavailable)?
                .uri()
                .to_owned(),
        ))
    }
}
