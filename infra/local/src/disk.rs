//! Objects as files in a folder, and the route that stands in for S3's presigned PUT.

use std::{
    fs::File,
    io::{self, ErrorKind, Seek, SeekFrom},
    ops::Range,
    path::PathBuf,
    sync::Arc,
};

use async_trait::async_trait;
use aws_lc_rs::hmac;
use axum::{
    Router,
    body::Body,
    extract::{self, Query, State},
    http::StatusCode,
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{logged::Logged, same_secret, time::Clock};
use myelin_store::{
    Result,
    objects::{CHUNK_BYTES, Object, Objects, UPLOAD_URL_LIFETIME},
};
use serde::Deserialize;
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncSeekExt, BufWriter};
use tokio_util::io::{ReaderStream, StreamReader};

/// Keys are made of ids by the store, so none can lead out of the folder.
pub struct Disk {
    root: PathBuf,
    signer: hmac::Key,
}

fn unless_missing<T>(result: io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl Disk {
    /// Also clears what an earlier server left half written.
    pub fn open(root: PathBuf, secret: &str) -> io::Result<Self> {
        if root.join("partial").exists() {
            std::fs::remove_dir_all(root.join("partial"))?;
        }
        std::fs::create_dir_all(root.join("partial"))?;
        Ok(Self {
            root,
            signer: hmac::Key::new(hmac::HMAC_SHA256, format!("uploads:{secret}").as_bytes()),
        })
    }

    fn new_partial(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.root.join("partial"))
    }

    async fn store(
        &self,
        key: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        self.publish(key, self.new_partial()?, fill).await
    }

    /// An object appears whole or not at all, and is on disk before anything can point to it.
    async fn publish(
        &self,
        key: &str,
        mut file: NamedTempFile,
        fill: impl FnOnce(&mut File) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let path = self.root.join(key);
        let write = move || {
            let folder = path.parent().unwrap_or(&path);
            fill(file.as_file_mut())?;
            file.as_file().sync_data()?;
            std::fs::create_dir_all(folder)?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        tokio::task::spawn_blocking(write).await?
    }

    /// It holds no thread while it waits for the client. False if the body is of another size.
    async fn store_body(&self, key: &str, body: Body, size: u64) -> io::Result<bool> {
        let partial = self.new_partial()?;
        let file = tokio::fs::File::from_std(partial.as_file().try_clone()?);
        let source = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut sink = BufWriter::with_capacity(CHUNK_BYTES, file);
        let is_whole = tokio::io::copy_buf(&mut source.take(size + 1), &mut sink).await? == size;
        if is_whole {
            self.publish(key, partial, |_| Ok(())).await?;
        }
        Ok(is_whole)
    }

    async fn store_copy(&self, key: &str, mut source: File) -> io::Result<()> {
        source.rewind()?;
        self.store(key, move |file| io::copy(&mut source, file).map(drop))
            .await
    }

    /// What S3's lifecycle rule does: removes uploads that nobody completed within a day.
    pub fn expire_uploads(&self) {
        let is_old = |entry: &walkdir::DirEntry| {
            let age = entry
                .metadata()
                .ok()
                .and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
            entry.file_type().is_file() && age.is_some_and(|age| age > myelin_domain::limits::DAY)
        };
        for entry in walkdir::WalkDir::new(self.root.join("uploads"))
            .into_iter()
            .flatten()
            .filter(is_old)
        {
            std::fs::remove_file(entry.path()).or_log("an abandoned upload was not removed");
        }
    }

    fn sign(&self, key: &str, size: u64, until: i64) -> String {
        hex::encode(hmac::sign(
            &self.signer,
            format!("{key}\n{size}\n{until}").as_bytes(),
        ))
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/objects/{*key}", axum::routing::put(receive))
            .with_state(self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    size: u64,
    until: i64,
    signature: String,
}

async fn receive(
    disk: State<Arc<Disk>>,
    key: extract::Path<String>,
    Query(grant): Query<Grant>,
    body: Body,
) -> (StatusCode, String) {
    if !same_secret(&disk.sign(&key, grant.size, grant.until), &grant.signature)
        || grant.until < Clock::system().now().seconds()
    {
        return (
            StatusCode::FORBIDDEN,
            "This upload URL is not valid, or has expired.\n".to_owned(),
        );
    }
    match disk.store_body(&key, body, grant.size).await {
        Ok(true) => (StatusCode::OK, String::new()),
        Ok(false) => (
            StatusCode::FORBIDDEN,
            format!("This URL takes exactly {} bytes.\n", grant.size),
        ),
        Err(error) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("The upload was not stored: {error}.\n"),
        ),
    }
}

#[async_trait]
impl Objects for Disk {
    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        Ok(self
            .store(key, move |file| io::Write::write_all(file, &bytes))
            .await?)
    }

    async fn put_file(&self, key: &str, file: File) -> Result<()> {
        Ok(self.store_copy(key, file).await?)
    }

    async fn get(&self, key: &str) -> Result<Option<Object>> {
        let Some(file) = unless_missing(tokio::fs::File::open(self.root.join(key)).await)? else {
            return Ok(None);
        };
        Ok(Some(Object {
            size: file.metadata().await?.len(),
            chunks: ReaderStream::with_capacity(file, CHUNK_BYTES).boxed(),
        }))
    }

    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Option<Object>> {
        let Some(mut file) = unless_missing(tokio::fs::File::open(self.root.join(key)).await)?
        else {
            return Ok(None);
        };
        file.seek(SeekFrom::Start(range.start)).await?;
        let size = range.end - range.start;
        let chunks = ReaderStream::with_capacity(file.take(size), CHUNK_BYTES).boxed();
        Ok(Some(Object { size, chunks }))
    }

    async fn size(&self, key: &str) -> Result<Option<u64>> {
        Ok(
            unless_missing(tokio::fs::metadata(self.root.join(key)).await)?
                .map(|metadata| metadata.len()),
        )
    }

    async fn copy(&self, from: &str, to: &str) -> Result<bool> {
        let Some(source) = unless_missing(File::open(self.root.join(from)))? else {
            return Ok(false);
        };
        self.store_copy(to, source).await?;
        Ok(true)
    }

    async fn delete(&self, key: &str) -> Result<()> {
        unless_missing(tokio::fs::remove_file(self.root.join(key)).await).map(drop)
    }

    async fn delete_prefix(&self, prefix: &str) -> Result<()> {
        unless_missing(tokio::fs::remove_dir_all(self.root.join(prefix)).await).map(drop)
    }

    async fn upload_url(&self, key: &str, size: u64) -> Result<String> {
        let until = (Clock::system().now() + UPLOAD_URL_LIFETIME).seconds();
        Ok(format!(
            "/objects/{key}?size={size}&until={until}&signature={}",
            self.sign(key, size, until)
        ))
    }

    async fn download_url(&self, _: &str, _: &str, _: &str) -> Result<Option<String>> {
        Ok(None)
    }
}
