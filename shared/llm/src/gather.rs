//! Taking in one go the pieces of a body that have already arrived.
//!
//! An HTTP/1 connection hands over one piece each time that its reader runs. A turn is costly to
//! run, so a small task does the waiting.

use std::{future::poll_fn, io, task::Poll};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

const MOST_BYTES: usize = 8 * 1024;

type Piece = io::Result<Bytes>;

/// The same pieces, none of which waits for the network on another's account.
pub(crate) fn gathered(
    body: impl Stream<Item = Piece> + Unpin + Send + 'static,
) -> impl Stream<Item = Piece> {
    let (sender, mut batches) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(pass_on(body, sender)));
    let batches = stream::poll_fn(move |context| {
        let _ends_with_this_stream = &task;
        batches.poll_recv(context)
    });
    batches.flat_map(stream::iter)
}

async fn pass_on(body: impl Stream<Item = Piece> + Unpin, sender: mpsc::Sender<Vec<Piece>>) {
    let mut body = body.fuse();
    let size = |piece: &Piece| piece.as_ref().map_or(MOST_BYTES, Bytes::len);
    let mut passed_on = 0;
    while let Some(first) = body.next().await {
        let mut bytes = size(&first);
        let mut batch = vec![first];
        // Batches begin small, so that the first words are not kept behind later ones.
        while bytes < passed_on.min(MOST_BYTES) {
            let_connection_run().await;
            let Some(Some(next)) = body.next().now_or_never() else {
                break;
            };
            bytes += size(&next);
            batch.push(next);
        }
        passed_on += bytes;
        if sender.send(batch).await.is_err() {
            return;
        }
    }
}

/// Unlike tokio's `yield_now`, it costs no system call.
async fn let_connection_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}
