//! Writing a session's saved workspace into a folder.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use myelin_layers::Restore;
use reqwest::Method;

use crate::api::{Api, field, unreachable};

pub fn make_empty_folder(folder: &Path) -> Result<()> {
    let made = std::fs::create_dir_all(folder).and_then(|()| folder.read_dir());
    let mut entries = made.with_context(|| format!("{} cannot be made", folder.display()))?;
    ensure!(
        entries.next().is_none(),
        "{} is not empty; name a new folder",
        folder.display()
    );
    Ok(())
}

pub async fn write(api: &Api, session: &str, folder: &Path) -> Result<()> {
    let path = ["sessions", session, "workspace"];
    let mut listed = api.get(&path).await?;
    make_empty_folder(folder)?;
    let layers = loop {
        match download(api, session, &listed).await {
            Ok(layers) => break layers,
            // A running turn may have replaced some parts meanwhile.
            Err(error) => {
                let earlier = std::mem::replace(&mut listed, api.get(&path).await?);
                if earlier == listed {
                    return Err(error);
                }
            }
        }
    };
    restore(&layers, folder).with_context(|| format!("{} cannot be written", folder.display()))
}

/// Each layer, and where its index begins.
async fn download(
    api: &Api,
    session: &str,
    listed: &serde_json::Value,
) -> Result<Vec<(File, u64)>> {
    let mut layers = Vec::new();
    for part in listed["parts"].as_array().into_iter().flatten() {
        let path = ["sessions", session, "workspace", &field(part, "name")];
        let mut response = Api::send(api.request(Method::GET, &path)).await?;
        let mut file = tempfile::tempfile()?;
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            file.write_all(&chunk)?;
        }
        layers.push(match part["index_at"].as_u64() {
            Some(index_at) => (file, index_at),
            None => {
                file.rewind()?;
                let layer = tempfile::tempfile()?;
                let (extent, _) = myelin_layers::from_tarball(BufReader::new(file), &layer)?;
                (layer, extent.index_at)
            }
        });
    }
    Ok(layers)
}

fn restore(layers: &[(File, u64)], folder: &Path) -> io::Result<()> {
    let mut restore = Restore::new(folder).outside_a_sandbox();
    let indexes = layers
        .iter()
        .map(|(file, index_at)| (file, *index_at, u64::MAX));
    let contents = layers.iter().map(|(file, index_at)| (file, 0, *index_at));
    for (mut file, start, bytes) in indexes.chain(contents) {
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut file.take(bytes), &mut restore)?;
    }
    restore.finish().map(drop)
}
