//! A workspace's layers in the object store. One counts only once a log entry, which a fenced worker
//! cannot write, has published it.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
    ops::Range,
    pin::pin,
};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use myelin_domain::{
    limits::MIB,
    workspace::{Chain, Layer, Workspace},
};
use myelin_layers::{Extent, Section, Source, frames};
use myelin_sandbox::{Chunks, Sandbox, Scan, protocol::RestoreAt};
use myelin_service::StateChange;

use crate::{
    transfer::{Trouble, spool},
    turn::Turn,
};

/// A few seconds' worth on the slowest link, which is all that a hand-off loses.
const RESTORE_STEP: u64 = 4 * MIB as u64;
/// An index has no content to bound it.
const INDEX_BYTES: u64 = 256 * MIB as u64;

fn missing() -> Trouble {
    Trouble::Refused("a part of the saved workspace is missing".into())
}

fn layer_of(name: String, Extent { index_at, bytes }: Extent) -> Layer {
    Layer {
        name,
        index_at,
        bytes,
    }
}

/// Takes the answer to a save apart. The guest is not trusted to keep to `limit`.
pub(crate) async fn receive(
    answer: Chunks,
    name: String,
    limit: u64,
) -> Result<(Layer, File, Scan), Trouble> {
    let mut frames = pin!(frames(answer));
    let mut file = tempfile::tempfile()?;
    let mut extent = Extent::default();
    while let Some(frame) = frames.try_next().await? {
        if frame.section == Section::Trailer {
            let scan: Result<Scan, String> =
                serde_json::from_slice(&frame.inflate()?).map_err(io::Error::from)?;
            let scan =
                scan.map_err(|why| Trouble::Refused(myelin_domain::text::clip(&why, 500)))?;
            return Ok((layer_of(name, extent), file, scan));
        }
        extent.bytes += frame.write_to(&mut file)?;
        if frame.section == Section::Content {
            extent.index_at = extent.bytes;
        }
        if extent.bytes > limit + limit / 8 + INDEX_BYTES {
            return Err(Trouble::larger_than(limit));
        }
    }
    Err(Trouble::SandboxLost(
        "the sandbox stopped during the save".into(),
    ))
}

impl Turn<'_> {
    async fn read_object(&self, name: &str, range: Option<Range<u64>>) -> Result<Chunks, Trouble> {
        if range.as_ref().is_some_and(Range::is_empty) {
            return Ok(stream::empty().boxed());
        }
        let object = self
            .lease
            .service
            .workspace_object(self.lease.key, name, range);
        Ok(object.await?.ok_or_else(missing)?.chunks)
    }

    pub async fn put_layer(&self, layer: &Layer, content: File) -> Result<(), Trouble> {
        let service = &self.lease.service;
        Ok(service
            .put_workspace_object(self.lease.key, &layer.object(), content)
            .await?)
    }

    /// Commits what is staged together with the chain, and removes what only the last one needed.
    pub async fn publish(&mut self, chain: Chain) -> Result<(), Trouble> {
        let workspace = Workspace::Layers(chain);
        self.commit(match self.stored {
            Some(Workspace::Tarball(_)) => StateChange::Converted(&workspace),
            Some(Workspace::Layers(_)) | None => StateChange::Saved(&workspace),
        })
        .await?;
        let needed = workspace.objects();
        let mut replaced = self
            .stored
            .replace(workspace)
            .map_or(Vec::new(), |old| old.objects());
        replaced.retain(|name| !needed.contains(name));
        let service = &self.lease.service;
        let discarded = replaced
            .iter()
            .map(|name| service.discard_workspace_object(self.lease.key, name));
        futures::future::join_all(discarded).await;
        Ok(())
    }

    /// The published workspace. One of format 1 is converted first.
    pub async fn chain(&mut self) -> Result<Chain, Trouble> {
        match &self.stored {
            None => Ok(Chain::default()),
            Some(Workspace::Layers(chain)) => Ok(chain.clone()),
            Some(tarball @ Workspace::Tarball(_)) => {
                let chain = self
                    .interrupt
                    .or(self.convert(&tarball.objects()[0]))
                    .await??;
                self.publish(chain.clone()).await?;
                Ok(chain)
            }
        }
    }

    async fn convert(&self, tarball: &str) -> Result<Chain, Trouble> {
        let mut source = spool(self.read_object(tarball, None).await?, u64::MAX).await?;
        let convert = move || {
            source.rewind()?;
            let file = tempfile::tempfile()?;
            myelin_layers::from_tarball(BufReader::new(source), &file).map(|made| (made, file))
        };
        let ((extent, size), file) = tokio::task::spawn_blocking(convert)
            .await
            .map_err(io::Error::from)??;
        let layer = layer_of(Layer::new_name(), extent);
        self.put_layer(&layer, file).await?;
        Ok(Chain {
            layers: vec![layer],
            bytes: size.bytes,
        })
    }

    /// Makes one of the newest layers, if it is time to. The result takes the place of the newest,
    /// which is not published yet, and by whose name the guest knows this save.
    pub async fn fold_layers(&self, chain: &mut Chain, entries: u64) -> Result<(), Trouble> {
        let kept = chain.layers_to_keep(entries);
        let folded @ [_, .., newest] = &chain.layers[kept..] else {
            return Ok(());
        };
        let section = |layer: &Layer, range| {
            let name = layer.object();
            let opening = async move {
                let opened = self.read_object(&name, Some(range)).await;
                opened.map_err(|_| io::Error::other("a saved layer could not be read"))
            };
            frames(stream::once(opening).try_flatten()).boxed()
        };
        let source = |layer: &Layer| Source {
            index: section(layer, layer.index_at..layer.bytes),
            content: section(layer, 0..layer.index_at),
        };
        let file = tempfile::tempfile()?;
        let extent =
            myelin_layers::fold(folded.iter().map(source).collect(), kept == 0, &file).await?;
        let layer = layer_of(newest.name.clone(), extent);
        self.put_layer(&layer, file).await?;
        chain.layers.truncate(kept);
        chain.layers.push(layer);
        Ok(())
    }

    /// Sends the chain to a sandbox that has its first `offset` bytes.
    pub async fn restore(
        &self,
        sandbox: &dyn Sandbox,
        chain: &Chain,
        mut offset: u64,
    ) -> Result<(), Trouble> {
        let total = chain.layers.iter().map(|layer| layer.bytes).sum::<u64>();
        loop {
            let end = total.min(offset.saturating_add(RESTORE_STEP));
            let bytes = self.read_sections(chain, offset..end).await?;
            let is_last = end == total;
            sandbox
                .restore(RestoreAt { offset, is_last }, bytes.into())
                .await?;
            if is_last {
                return Ok(());
            }
            offset = end;
        }
    }

    async fn read_sections(&self, chain: &Chain, wanted: Range<u64>) -> Result<Vec<u8>, Trouble> {
        let mut reads = Vec::new();
        let mut passed = 0;
        for (layer, section) in chain.sections() {
            let within = |at: u64| {
                section
                    .end
                    .min(section.start.saturating_add(at.saturating_sub(passed)))
            };
            let part = within(wanted.start)..within(wanted.end);
            passed += section.end - section.start;
            reads.push(async move {
                let chunks = self.read_object(&layer.object(), Some(part)).await?;
                myelin_sandbox::collect(chunks, RESTORE_STEP as usize)
                    .await?
                    .ok_or_else(missing)
            });
        }
        Ok(try_join_all(reads).await?.concat())
    }
}
