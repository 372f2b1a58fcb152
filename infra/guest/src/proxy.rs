//! The proxy that commands see on the loopback. It reads nothing and decides nothing: each
//! connection is carried to the worker as it is.

use std::{io, time::Duration};

use myelin_tunnel::Io;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
    time::timeout,
};

/// How long a connection waits for a worker that is opening its tunnel.
const PATIENCE: Duration = Duration::from_secs(3);
const NO_WORKER: &str = "HTTP/1.1 503 The sandbox has a network only while a turn is running\r\n\
    Connection: close\r\n\r\nThe sandbox has a network only while a turn is running.\n";

type Way = Option<mpsc::UnboundedSender<TcpStream>>;

pub(crate) struct Proxy {
    pub port: u16,
    way: watch::Sender<Way>,
}

impl Proxy {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        let port = listener.local_addr()?.port();
        let (way, ways) = watch::channel(None);
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((connection, _)) => drop(tokio::spawn(pass_on(connection, ways.clone()))),
                    // It has run out of descriptors.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { port, way })
    }

    /// Sends new connections through `socket`, for as long as the future runs.
    pub fn carry<S: Io>(&self, socket: S) -> impl Future<Output = ()> + use<S> {
        let (way, mut connections) = mpsc::unbounded_channel();
        self.way.send_replace(Some(way));
        let connections = futures::stream::poll_fn(move |context| connections.poll_recv(context));
        myelin_tunnel::carry(socket, connections)
    }
}

async fn pass_on(mut connection: TcpStream, mut ways: watch::Receiver<Way>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let is_open = |way: &Way| way.as_ref().is_some_and(|way| !way.is_closed());
    let way = timeout(PATIENCE, ways.wait_for(is_open)).await;
    if let Some(way) = way.ok().and_then(|way| way.ok()?.clone()) {
        return way.send(connection).map_err(io::Error::other);
    }
    connection.write_all(NO_WORKER.as_bytes()).await?;
    connection.shutdown().await?;
    // Closing with the request unread would reset the connection before the answer is seen.
    let mut sink = tokio::io::sink();
    timeout(PATIENCE, tokio::io::copy(&mut connection, &mut sink))
        .await?
        .map(drop)
}
