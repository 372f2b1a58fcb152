//! Many connections out of a sandbox, over one WebSocket into it. A sandbox can dial nothing, and a
//! MicroVM's endpoint takes few connections, so the worker opens this one and yamux shares it out.

use std::{future::ready, io, pin::pin, task::Poll};

use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, future::poll_fn};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};
pub use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};
use tokio_util::{
    compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt},
    io::{CopyToBytes, SinkWriter, StreamReader},
};
use yamux::{Connection, Mode};

/// More wait their turn.
const CONNECTIONS: usize = 128;
/// The worker may still hold some that the guest has closed.
const STREAMS: usize = CONNECTIONS * 3 / 2;
const FRAME_BYTES: usize = 64 << 10;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// `socket` has been through the WebSocket's handshake.
async fn multiplex(socket: impl Io, role: Role, mode: Mode) -> Connection<Compat<Box<dyn Io>>> {
    let limits = WebSocketConfig::default().max_message_size(Some(16 * FRAME_BYTES));
    let socket = WebSocketStream::from_raw_socket(socket, role, Some(limits)).await;
    let (sink, messages) = socket.split();
    let sink = sink
        .sink_map_err(io::Error::other)
        .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    let chunks = messages
        .map_err(io::Error::other)
        .try_filter(|message| ready(message.is_binary()))
        .map_ok(Message::into_data);
    let bytes: Box<dyn Io> = Box::new(tokio::io::join(
        StreamReader::new(chunks),
        SinkWriter::new(CopyToBytes::new(sink)),
    ));
    let mut config = yamux::Config::default();
    config
        .set_max_num_streams(STREAMS)
        .set_max_connection_receive_window(Some((STREAMS + 16) * yamux::DEFAULT_CREDIT as usize))
        .set_split_send_size(FRAME_BYTES);
    Connection::new(bytes.compat(), config, mode)
}

/// The guest's end: carries each of `connections` to the worker, until the socket closes.
pub async fn carry(socket: impl Io, connections: impl Stream<Item = impl Io>) {
    let mut tunnel = multiplex(socket, Role::Server, Mode::Client).await;
    let mut connections = pin!(connections.fuse());
    let mut carried = JoinSet::new();
    let mut next = None;
    poll_fn(|context| {
        loop {
            while let Poll::Ready(Some(_)) = carried.poll_join_next(context) {}
            if next.is_none()
                && carried.len() < CONNECTIONS
                && let Poll::Ready(connection) = connections.poll_next_unpin(context)
            {
                next = connection;
            }
            let Some(mut connection) = next.take() else {
                break;
            };
            match tunnel.poll_new_outbound(context) {
                Poll::Ready(Ok(stream)) => carried.spawn(async move {
                    let stream = &mut stream.compat();
                    let size = FRAME_BYTES;
                    tokio::io::copy_bidirectional_with_sizes(&mut connection, stream, size, size)
                        .await
                }),
                Poll::Ready(Err(_)) => return Poll::Ready(()),
                Poll::Pending => {
                    next = Some(connection);
                    break;
                }
            };
        }
        // The worker opens no stream, so this only moves the bytes and sees the end.
        tunnel.poll_next_inbound(context).map(drop)
    })
    .await;
}

/// The worker's end: answers each connection until the socket closes. Dropping this ends them all.
pub async fn answer<F>(socket: impl Io, answer: impl Fn(Box<dyn Io>) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut tunnel = multiplex(socket, Role::Client, Mode::Server).await;
    let mut answering = JoinSet::new();
    while let Some(Ok(stream)) = poll_fn(|context| tunnel.poll_next_inbound(context)).await {
        while answering.try_join_next().is_some() {}
        answering.spawn(answer(Box::new(stream.compat())));
    }
}
