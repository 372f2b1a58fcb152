//! Uploads and downloads, streamed, with a progress bar on a terminal.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use myelin_domain::{
    limits::MULTIPART_BYTES,
    text::{file_name, fit_file_name},
};
use reqwest::{Body, Method, multipart};
use serde_json::{Value, json};
use tokio::{fs::File, io::AsyncWriteExt};
use tokio_util::io::ReaderStream;

use crate::{
    api::{Api, field, unreachable},
    output::brief,
};

fn progress(name: &str, bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")?;
    Ok(ProgressBar::new(bytes)
        .with_style(style)
        .with_message(brief(name, 40))
        .with_finish(ProgressFinish::AndClear))
}

async fn open(path: &Path) -> Result<(String, u64, Body)> {
    let file = File::open(path)
        .await
        .with_context(|| format!("{} cannot be read", path.display()))?;
    let name = file_name(&path.to_string_lossy());
    let metadata = file.metadata().await?;
    ensure!(
        metadata.is_file(),
        "{} is not a file; put a folder in a zip first",
        path.display()
    );
    let bar = progress(&name, metadata.len())?;
    let chunks = ReaderStream::with_capacity(file, 1 << 17)
        .inspect_ok(move |chunk| bar.inc(chunk.len() as u64));
    Ok((name, metadata.len(), Body::wrap_stream(chunks)))
}

pub async fn post_form(api: &Api, collection: &str, path: &Path) -> Result<Value> {
    let (name, size, body) = open(path).await?;
    ensure!(
        size <= MULTIPART_BYTES as u64,
        "{} is larger than the limit of {MULTIPART_BYTES} bytes",
        path.display()
    );
    let form = multipart::Form::new().part(
        "file",
        multipart::Part::stream_with_length(body, size).file_name(name),
    );
    Api::json(api.request(Method::POST, &[collection]).multipart(form)).await
}

pub async fn upload(api: &Api, path: &Path) -> Result<Value> {
    let (filename, size, body) = open(path).await?;
    if size <= MULTIPART_BYTES as u64 {
        return post_form(api, "files", path).await;
    }
    let upload = api
        .post(
            &["files", "uploads"],
            &json!({"filename": filename, "size_bytes": size}),
        )
        .await?;
    Api::send(
        api.http
            .put(field(&upload, "upload_url"))
            .header("content-length", size)
            .body(body),
    )
    .await?;
    api.post(&["files", &field(&upload, "id"), "complete"], &json!({}))
        .await
}

/// Saves to `to`, or in it if it is a folder. A name that the agent chose never replaces a file, nor hides as a dot file.
pub async fn download(api: &Api, id: &str, name: &str, to: &Path) -> Result<PathBuf> {
    let mut response = Api::send(api.request(Method::GET, &["files", id, "content"])).await?;
    let folder = if to.is_dir() {
        to
    } else {
        to.parent().unwrap_or(to)
    };
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let partial = tempfile::Builder::new()
        .permissions(readable)
        .tempfile_in(folder);
    let (file, mut partial) = partial
        .with_context(|| format!("{} cannot be written", to.display()))?
        .into_parts();
    let mut file = File::from_std(file);
    let bar = progress(name, response.content_length().unwrap_or(0))?;
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        file.write_all(&chunk).await?;
        bar.inc(chunk.len() as u64);
    }
    file.flush().await?;
    if !to.is_dir() {
        partial.persist(to)?;
        return Ok(to.to_owned());
    }
    let name = file_name(name);
    let name = name
        .strip_prefix('.')
        .map_or(name.clone(), |rest| format!("_{rest}"));
    let mut copy = 1;
    loop {
        let path = folder.join(fit_file_name(
            &name,
            &if copy == 1 {
                String::new()
            } else {
                format!(" ({copy})")
            },
        ));
        match partial.persist_noclobber(&path) {
            Err(taken) if taken.error.kind() == std::io::ErrorKind::AlreadyExists => {
                (partial, copy) = (taken.path, copy + 1)
            }
            saved => return Ok(saved.map(|()| path)?),
        }
    }
}
