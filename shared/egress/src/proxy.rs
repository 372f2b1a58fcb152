//! The HTTP proxy that answers a sandbox's connections. Nothing here spawns a task, so every
//! connection ends when its tunnel is dropped.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body_util::{StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Method, Request, Response,
    body::{Body, Frame, Incoming},
    ext::ReasonPhrase,
    header,
    server::conn::http1,
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use myelin_domain::hosts::Target;
use myelin_tunnel::Io;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::mpsc,
};
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::sync::CancellationToken;
use url::{Host, Url};

use crate::{
    Authority, Network, denial::Denial, hello::read_hello, metered::Metered, relay::Chunks,
};

const BUFFER_BYTES: usize = 64 << 10;
const PLAIN_PORT: u16 = 80;
/// How long a host may be silent once the command has closed its end.
const LINGER: Duration = Duration::from_secs(2);

/// A `CONNECT` that was granted.
struct Granted {
    target: Target,
    upgrade: OnUpgrade,
    /// `None` for plain HTTP and for a host with a credential, whose requests are relayed one by one.
    host: Option<TcpStream>,
}

fn body_of(chunks: Chunks) -> UnsyncBoxBody<Bytes, reqwest::Error> {
    UnsyncBoxBody::new(StreamBody::new(chunks.map_ok(Frame::data)))
}

fn only_for(target: &Target) -> Denial {
    Denial::forbidden(format!(
        "a connection to {target} may ask only for that host"
    ))
}

/// The URL of a request that came through a tunnel, unless it names another host.
fn url_at(scheme: &str, target: &Target, request: &Request<Incoming>) -> Option<Url> {
    let path = request.uri().to_string();
    let url = Url::parse(&format!("{scheme}://{}:{}{path}", target.host, target.port)).ok()?;
    let usual_port = if scheme == "http" { PLAIN_PORT } else { 443 };
    let named = Target::parse(
        request.headers().get(header::HOST)?.to_str().ok()?,
        usual_port,
    )?;
    (path.starts_with('/') && named == *target).then_some(url)
}

fn whole(text: String) -> Response<Chunks> {
    let length = text.len().into();
    let mut response = Response::new(stream::iter([Ok(Bytes::from(text))]).boxed());
    response
        .headers_mut()
        .insert(header::CONTENT_LENGTH, length);
    response
}

impl Network {
    /// Answers the connections that come through a sandbox's tunnel, until it closes.
    pub async fn serve(self: &Arc<Self>, tunnel: impl Io, authority: Option<Arc<Authority>>) {
        myelin_tunnel::answer(tunnel, |connection| {
            // One that comes too late can still be told so.
            let connection = match self.spend(0) {
                Ok(()) => Box::new(Metered {
                    connection,
                    network: self.clone(),
                }),
                Err(_) => connection,
            };
            // The command sees a connection that fails, and the worker has nothing to add.
            self.clone().answer(connection, authority.clone()).map(drop)
        })
        .await;
    }

    async fn answer(
        self: Arc<Self>,
        connection: Box<dyn Io>,
        authority: Option<Arc<Authority>>,
    ) -> io::Result<()> {
        let (grant, mut granted) = mpsc::channel(1);
        self.speak_http(connection, |request| async {
            if request.method() != Method::CONNECT {
                return self.pass_on_plain(request).await;
            }
            grant.try_send(self.grant(request).await?).ok();
            Ok(Response::new(stream::empty().boxed()))
        })
        .await?;
        let Ok(Granted {
            target,
            upgrade,
            host,
        }) = granted.try_recv()
        else {
            return Ok(());
        };
        let client = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
        match (host, authority) {
            (Some(host), _) => self.carry(client, host, &target).await,
            (None, _) if target.port == PLAIN_PORT => {
                let answer = |request| async {
                    let url = url_at("http", &target, &request);
                    self.pass_on(request, url.ok_or_else(|| only_for(&target))?)
                        .await
                };
                self.speak_http(client, answer).await
            }
            (None, Some(authority)) => self.stand_in(client, &target, &authority).await,
            (None, None) => Ok(()),
        }
    }

    async fn speak_http<F>(
        &self,
        connection: impl Io,
        answer: impl Fn(Request<Incoming>) -> F,
    ) -> io::Result<()>
    where
        F: Future<Output = Result<Response<Chunks>, Denial>>,
    {
        let service = service_fn(|request| {
            let answering = answer(request);
            async move {
                let response = answering.await.unwrap_or_else(|denial| self.deny(denial));
                Ok::<_, Infallible>(response.map(body_of))
            }
        });
        let mut server = http1::Builder::new();
        server.max_buf_size(2 * BUFFER_BYTES);
        let served = server.serve_connection(TokioIo::new(connection), service);
        served.with_upgrades().await.map_err(io::Error::other)
    }

    /// Some programs show only the reason phrase, and others only the body.
    fn deny(&self, denial: Denial) -> Response<Chunks> {
        self.note(&denial);
        let mut response = whole(format!("{denial}\n"));
        *response.status_mut() = denial.status;
        if let Ok(reason) = ReasonPhrase::try_from(denial.message) {
            response.extensions_mut().insert(reason);
        }
        response
    }

    async fn grant(&self, request: Request<Incoming>) -> Result<Granted, Denial> {
        let target = request
            .uri()
            .authority()
            .and_then(|named| Target::parse(named.as_str(), 443));
        let target = target.ok_or_else(|| Denial::forbidden("CONNECT needs a host and a port"))?;
        self.admit(&target)?;
        let mut host = None;
        if target.port != PLAIN_PORT && !self.secrets.contains_key(&target) {
            let dialled = self.guard.connect(&target.host, target.port).await;
            host = Some(dialled.map_err(|error| Denial::of_dialling(&target, &*error))?);
        }
        Ok(Granted {
            target,
            upgrade: hyper::upgrade::on(request),
            host,
        })
    }

    async fn pass_on_plain(&self, request: Request<Incoming>) -> Result<Response<Chunks>, Denial> {
        let url = Url::parse(&request.uri().to_string()).ok();
        let url = url.ok_or_else(|| Denial::forbidden("a request to a proxy needs a whole URL"))?;
        self.pass_on(request, url).await
    }

    async fn pass_on(
        &self,
        request: Request<Incoming>,
        url: Url,
    ) -> Result<Response<Chunks>, Denial> {
        let (head, body) = request.into_parts();
        // Both would have the host send back what cannot be masked.
        if let Some(target) = Target::of(&url).filter(|target| self.secrets.contains_key(target)) {
            let is_trace =
                ["TRACE", "TRACK"].contains(&head.method.as_str().to_uppercase().as_str());
            let is_upgrade = url.scheme() == "https" && head.headers.contains_key(header::UPGRADE);
            if is_trace || is_upgrade || head.method == Method::CONNECT {
                let message =
                    format!("TRACE and upgrades are refused for {target}, which has a credential");
                return Err(Denial::forbidden(message));
            }
        }
        let body = (!body.is_end_stream()).then(|| reqwest::Body::wrap(body));
        self.relay(head.method, url, head.headers, body).await
    }

    /// Moves bytes both ways without reading them, but for the hello. Some hosts speak first.
    async fn carry(&self, client: impl Io, mut host: TcpStream, target: &Target) -> io::Result<()> {
        let (mut from_client, mut to_client) = tokio::io::split(client);
        let (from_host, mut to_host) = host.split();
        let client_closed = CancellationToken::new();
        let up = async {
            let (hello, name) = read_hello(&mut from_client).await?;
            if let Some(name) = name {
                let named = Target::parse(&name, target.port).ok_or(io::ErrorKind::InvalidData)?;
                self.admit(&named).map_err(|denial| self.hang_up(denial))?;
            }
            to_host.write_all(&hello).await?;
            tokio::io::copy(&mut from_client, &mut to_host).await?;
            client_closed.cancel();
            to_host.shutdown().await
        };
        let down = async {
            let mut from_host = BufReader::with_capacity(BUFFER_BYTES, from_host);
            loop {
                let given_up = client_closed
                    .cancelled()
                    .then(|()| tokio::time::sleep(LINGER));
                let bytes = tokio::select! {
                    bytes = from_host.fill_buf() => bytes?,
                    () = given_up => &[],
                };
                if bytes.is_empty() {
                    break;
                }
                let count = bytes.len();
                to_client.write_all(bytes).await?;
                to_client.flush().await?;
                from_host.consume(count);
            }
            to_client.shutdown().await
        };
        tokio::try_join!(up, down).map(drop)
    }

    fn hang_up(&self, denial: Denial) -> io::Error {
        self.note(&denial);
        io::Error::other(denial)
    }

    /// Ends the command's TLS here, so that each request can be given the host's credentials.
    async fn stand_in(
        &self,
        client: impl Io,
        target: &Target,
        authority: &Authority,
    ) -> io::Result<()> {
        let handshake = LazyConfigAcceptor::new(Default::default(), client).await?;
        let is_for_it = match handshake.client_hello().server_name() {
            Some(name) => Target::parse(name, target.port).as_ref() == Some(target),
            None => !matches!(target.host, Host::Domain(_)),
        };
        if !is_for_it {
            return Err(self.hang_up(only_for(target)));
        }
        let identity = authority.answer_for(target).map_err(io::Error::other)?;
        self.speak_http(handshake.into_stream(identity).await?, |request| async {
            let url = url_at("https", target, &request).ok_or_else(|| only_for(target))?;
            self.pass_on(request, url).await
        })
        .await
    }
}
