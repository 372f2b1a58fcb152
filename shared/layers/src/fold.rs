//! Making one layer of several, with a frame of each in memory.

use std::{
    collections::{HashSet, VecDeque},
    io::{self, Write},
};

use futures::{TryStreamExt, stream::BoxStream};

use crate::{
    Extent,
    frame::{Encoder, Frame, Section, records},
    node::{Blob, Change},
};

type Frames<'a> = BoxStream<'a, io::Result<Frame>>;

/// A layer's sections. Every index is read before any content, so they should open when first polled.
pub struct Source<'a> {
    pub index: Frames<'a>,
    pub content: Frames<'a>,
}

struct Index<'a> {
    frames: Frames<'a>,
    changes: VecDeque<Change>,
}

/// The next path that any layer has, as the newest of them has it.
async fn next_change(indexes: &mut [Index<'_>]) -> io::Result<Option<Change>> {
    for index in indexes.iter_mut().filter(|index| index.changes.is_empty()) {
        if let Some(frame) = index.frames.try_next().await? {
            index.changes = frame.changes()?.into();
        }
    }
    let fronts = indexes.iter().filter_map(|index| index.changes.front());
    let Some(path) = fronts.map(|change| &change.path).min().cloned() else {
        return Ok(None);
    };
    let mut newest = None;
    for index in indexes {
        newest = (index.changes.pop_front_if(|change| change.path == path)).or(newest);
    }
    Ok(newest)
}

/// `layers` are the newest of a chain, oldest first. If they are all of it, the result need not say
/// what was removed.
pub async fn fold(
    layers: Vec<Source<'_>>,
    is_whole_chain: bool,
    mut sink: impl Write,
) -> io::Result<Extent> {
    let mut indexes = Vec::new();
    let mut contents = Vec::new();
    for Source { index, content } in layers {
        contents.push(content);
        indexes.push(Index {
            frames: Box::pin(futures::StreamExt::fuse(index)),
            changes: VecDeque::new(),
        });
    }

    let mut index_frames = Vec::new();
    let mut index = Encoder::new(Section::Index, &mut index_frames);
    let mut wanted = HashSet::new();
    while let Some(change) = next_change(&mut indexes).await? {
        let pieces = change.node.iter().flat_map(|node| node.pieces());
        wanted.extend(pieces.map(|piece| piece.hash));
        if change.node.is_some() || !is_whole_chain {
            index.push(&change)?;
        }
    }
    let index_bytes = index.finish()?;

    let mut content = Encoder::new(Section::Content, &mut sink);
    for mut frames in contents {
        while !wanted.is_empty()
            && let Some(frame) = frames.try_next().await?
        {
            for blob in records::<Blob>(&frame.inflate()?)? {
                if wanted.remove(&blob.hash) {
                    content.push(&blob)?;
                }
            }
            // The lease is renewed on the same task.
            tokio::task::yield_now().await;
        }
    }
    let index_at = content.finish()?;
    sink.write_all(&index_frames)?;
    Ok(Extent {
        index_at,
        bytes: index_at + index_bytes,
    })
}
