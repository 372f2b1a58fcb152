//! Requests' and replies' bodies, for work that blocks.

use std::io::{self, Read, Write};

use axum::{
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::{runtime::Handle, sync::mpsc};
use tokio_util::{
    io::{ReaderStream, StreamReader, SyncIoBridge},
    sync::CancellationToken,
};

const CHUNK_BYTES: usize = 128 * 1024;

/// The operation could not be done; the text says why, for the model to read.
pub(crate) struct Refused(io::Error);

impl From<io::Error> for Refused {
    fn from(error: io::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, self.0.to_string()).into_response()
    }
}

fn superseded_error() -> io::Error {
    io::Error::other("a newer worker has taken the sandbox")
}

pub(crate) fn of_file(file: std::fs::File) -> Body {
    let file = tokio::fs::File::from_std(file);
    Body::from_stream(ReaderStream::with_capacity(file, CHUNK_BYTES))
}

/// Reads the body to its end whatever `work` does with it: an earlier answer would reach the client as a broken connection.
pub(crate) async fn consume<T: Send + 'static>(
    body: Body,
    superseded: CancellationToken,
    work: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
) -> Result<T, Refused> {
    let chunks = body.into_data_stream().map_err(io::Error::other);
    let cut = stream::once(async move {
        superseded.cancelled().await;
        Some(Err(superseded_error()))
    });
    let chunks = stream::select(chunks.map(Some).chain(stream::iter([None])), cut)
        .scan((), |(), chunk| std::future::ready(chunk));
    let mut source = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
    let read = move || {
        let done = work(&mut source);
        io::copy(&mut source, &mut io::sink()).and(done)
    };
    Ok(tokio::task::spawn_blocking(read)
        .await
        .map_err(io::Error::other)??)
}

/// Writes a reply's body. A worker that has stopped reading holds it up only until a newer one comes.
pub(crate) struct Sink {
    chunks: mpsc::Sender<Bytes>,
    superseded: CancellationToken,
}

pub(crate) fn produce(superseded: CancellationToken) -> (Sink, Body) {
    let (chunks, mut sent) = mpsc::channel(2);
    let sent = stream::poll_fn(move |context| sent.poll_recv(context));
    let body = Body::from_stream(sent.map(io::Result::Ok));
    (Sink { chunks, superseded }, body)
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let send = self.chunks.send(Bytes::copy_from_slice(bytes));
        match Handle::current().block_on(self.superseded.run_until_cancelled(send)) {
            Some(sent) => sent.map(|()| bytes.len()).map_err(io::Error::other),
            None => Err(superseded_error()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
