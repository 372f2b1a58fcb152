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

pub async fn post_form(
    api: &Api,
    collection: &str,
    path: &Path,
    user: Option<&str>,
) -> Result<Value> {
    let (name, size, body) = open(path).await?;
    ensure!(
        size <= MULTIPART_BYTES as u64,
        "{} is larger than the limit of {MULTIPART_BYTES} bytes",
        path.display()
    );
    let mut form = multipart::Form::new().part(
        "file",
        multipart::Part::stream_with_length(body, size).file_name(name),
    );
    if let Some(user) = user {
        form = form.text("user", user.to_owned());
    }
    Api::json(api.request(Method::POST, &[collection]).multipart(form)).await
}

pub async fn upload(api: &Api, path: &Path, user: Option<&str>) -> Result<Value> {
    let (filename, size, body) = open(path).await?;
    if size <= MULTIPART_BYTES as u64 {
        return post_form(api, "files", path, user).await;
    }
    let upload = api
        .post(
            &["files", "uploads"],
            &json!({"filename": filename, "size_bytes": size, "user": user}),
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

/// One part of a path that the agent chose. It cannot lead elsewhere, nor hide as a dot file.
fn visible_name(part: &str) -> String {
    let name = file_name(part);
    name.strip_prefix('.')
        .map_or(name.clone(), |rest| format!("_{rest}"))
}

fn numbered(name: &str, copy: u32) -> String {
    fit_file_name(
        name,
        &if copy == 1 {
            String::new()
        } else {
            format!(" ({copy})")
        },
    )
}

/// Makes the folders below `root` that a delivered file's path names. It goes through no link, and
/// numbers a folder whose name a link or a file has.
pub fn folder_for(root: &Path, path: &str) -> Result<PathBuf> {
    let cannot = |folder: &Path| format!("{} cannot be made", folder.display());
    let mut folder = root.to_owned();
    std::fs::create_dir_all(root).with_context(|| cannot(root))?;
    let parents = path.rsplit_once('/').map_or("", |(parents, _)| parents);
    for part in parents.split('/').filter(|part| !part.is_empty()) {
        let name = visible_name(part);
        let is_usable =
            |path: &PathBuf| path.symlink_metadata().map_or(true, |found| found.is_dir());
        let usable = (1..)
            .map(|copy| folder.join(numbered(&name, copy)))
            .find(is_usable);
        folder = usable.with_context(|| cannot(&folder))?;
        std::fs::create_dir_all(&folder).with_context(|| cannot(&folder))?;
    }
    Ok(folder)
}

/// Saves to `to`, or in it if it is a folder. A name that the agent chose never replaces a file.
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
    let name = visible_name(name);
    let mut copy = 1;
    loop {
        let path = folder.join(numbered(&name, copy));
        match partial.persist_noclobber(&path) {
            Err(taken) if taken.error.kind() == std::io::ErrorKind::AlreadyExists => {
                (partial, copy) = (taken.path, copy + 1)
            }
            saved => return Ok(saved.map(|()| path)?),
        }
    }
}
