//! The guest's HTTP client.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{config, limits::MIB, logged::Logged};
use myelin_outbound::Tls;
use myelin_protocol::{
    CALL_HEADER, EPOCH_HEADER, Found, Open, REPORTED_BYTES, Report, RestoreAt, Run, Save, Trust,
};
use reqwest::{
    Body, Method, RequestBuilder, Response, StatusCode,
    header::{self, HeaderMap},
};

use crate::{
    Chunks, Command, Error, Io, Printed, Ran, Result, Sandbox, collect,
    retry::{self, Spool},
    socket::Socket,
};

/// A MicroVM is suspended when no request has come for a while, even if a command is running.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// How often a command's reply is asked for again after it was cut.
const REJOINS: u32 = 3;
const QUICK: Duration = Duration::from_secs(5);
const SLOW: Duration = Duration::from_secs(60);

/// A guest that redirects must not be able to send the worker anywhere.
pub(crate) fn http(tls: Tls) -> reqwest::ClientBuilder {
    tls.client()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(QUICK)
}

#[derive(Clone)]
pub(crate) struct Guest {
    pub http: reqwest::Client,
    /// For the tunnel, since a WebSocket needs HTTP/1.1.
    pub http1: reqwest::Client,
    pub origin: String,
    pub headers: HeaderMap,
    pub epoch: u64,
    /// Whether a proxy stands in between, so that a request can fail though the guest is well.
    pub is_proxied: bool,
    pub limits: config::Sandbox,
    /// Held so that its path can never come to mean another guest's.
    pub _socket: Option<Arc<Socket>>,
}

impl Guest {
    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.request_by(&self.http, method, route)
    }

    fn request_by(&self, http: &reqwest::Client, method: Method, route: &str) -> RequestBuilder {
        let request = http.request(method, format!("{}{route}", self.origin));
        request
            .headers(self.headers.clone())
            .header(EPOCH_HEADER, self.epoch)
    }

    /// For a route that must not do its work twice.
    fn once(&self, method: Method, route: &str) -> RequestBuilder {
        match self.is_proxied {
            true => self
                .request(method, route)
                .header(CALL_HEADER, uuid::Uuid::new_v4().to_string()),
            false => self.request(method, route),
        }
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
        match self.is_proxied {
            true => retry::send(request, None).await,
            false => request
                .send()
                .await
                .map_err(|error| Error::lost(error.without_url())),
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Chunks> {
        Self::reply(self.exchange(request).await?).await
    }

    async fn upload(&self, route: &str, path: &str, content: Chunks) -> Result<Chunks> {
        let request = self.transfer(Method::PUT, route, path);
        if !self.is_proxied {
            return self.send(request.body(Body::wrap_stream(content))).await;
        }
        let spool = Spool::of(content).await.map_err(Error::lost)?;
        Self::reply(retry::send(request, Some(spool)).await?).await
    }

    async fn reply(response: Response) -> Result<Chunks> {
        let status = response.status();
        let chunks = response.bytes_stream().map_err(io::Error::other).boxed();
        match status {
            StatusCode::OK => Ok(chunks),
            StatusCode::CONFLICT => Err(Error::Fenced),
            StatusCode::UNPROCESSABLE_ENTITY => Err(Error::Refused(
                String::from_utf8_lossy(&collect(chunks, 8192).await?.unwrap_or_default())
                    .into_owned(),
            )),
            other => Err(Error::Lost(format!("the sandbox answered {other}"))),
        }
    }

    async fn call(&self, request: RequestBuilder) -> Result<()> {
        self.send(request).await.map(drop)
    }

    async fn json<T: serde::de::DeserializeOwned>(reply: Chunks, limit: usize) -> Result<T> {
        let bytes = collect(reply, limit).await?;
        let bytes =
            bytes.ok_or_else(|| Error::Refused("the sandbox's answer is too large".into()))?;
        serde_json::from_slice(&bytes)
            .map_err(|_| Error::Lost("the sandbox's answer cannot be read".into()))
    }

    /// Enough for the whole workspace at the megabyte a second of the smallest MicroVM.
    fn transfer(&self, method: Method, route: &str, path: &str) -> RequestBuilder {
        self.request(method, route)
            .query(&[("path", path)])
            .timeout(SLOW + config::seconds(self.limits.workspace_mib))
    }

    pub async fn ping(&self) -> Result<()> {
        self.call(self.request(Method::GET, "/ping").timeout(QUICK))
            .await
    }

    /// The bytes of memory that its processes and files hold.
    pub async fn memory(&self) -> Result<u64> {
        let request = self.request(Method::GET, "/memory").timeout(QUICK);
        Self::json(self.send(request).await?, 64).await
    }

    /// Waits for a guest that is starting or waking.
    pub async fn ready(&self, patience: Duration) -> Result<()> {
        let started = tokio::time::Instant::now();
        loop {
            match self.ping().await {
                Err(Error::Lost(_)) if started.elapsed() < patience => {
                    tokio::time::sleep(Duration::from_millis(20) + started.elapsed() / 10).await;
                }
                answer => return answer,
            }
        }
    }
}

/// The guest is not trusted to keep to the limits on what it reports. `told` counts the bytes that
/// `printed` has had, which a repeated reply begins with.
async fn read_reports(mut chunks: Chunks, printed: &Printed<'_>, told: &mut usize) -> Result<Ran> {
    let unreadable = || Error::Lost("the sandbox's answer cannot be read".into());
    let mut unread = Vec::new();
    let mut reported = 0;
    while unread.len() < MIB {
        unread.extend(
            chunks
                .try_next()
                .await
                .map_err(Error::lost)?
                .ok_or_else(unreadable)?,
        );
        let Some(end) = unread.iter().rposition(|byte| *byte == b'\n') else {
            continue;
        };
        for report in serde_json::Deserializer::from_slice(&unread[..end]).into_iter() {
            match report.map_err(|_| unreadable())? {
                Report::Ended(ran) => return Ok(ran),
                Report::Printed(text) => {
                    reported += text.len();
                    // Each byte that is not UTF-8 is reported as three.
                    if reported > 4 * REPORTED_BYTES {
                        return Err(unreadable());
                    }
                    if reported > *told {
                        *told = reported;
                        printed(&text);
                    }
                }
            }
        }
        unread.drain(..=end);
    }
    Err(unreadable())
}

#[async_trait]
impl Sandbox for Guest {
    async fn open(&self, open: &Open) -> Result<Found> {
        let request = self.once(Method::POST, "/open").json(open);
        Self::json(self.send(request.timeout(2 * SLOW)).await?, 16 * MIB).await
    }

    async fn restore(&self, at: RestoreAt, bytes: Bytes) -> Result<()> {
        let request = self.once(Method::PUT, "/restore").query(&at);
        self.call(request.body(bytes).timeout(2 * SLOW)).await
    }

    async fn save(&self, save: &Save) -> Result<Chunks> {
        self.send(self.transfer(Method::POST, "/save", "").json(save))
            .await
    }

    async fn trust(&self, trust: &Trust) -> Result<()> {
        self.call(
            self.request(Method::PUT, "/trust")
                .json(trust)
                .timeout(SLOW),
        )
        .await
    }

    async fn tunnel(&self) -> Result<Box<dyn Io>> {
        let request = self
            .request_by(&self.http1, Method::GET, "/tunnel")
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, myelin_tunnel::generate_key());
        let response = tokio::time::timeout(3 * QUICK, self.exchange(request))
            .await
            .map_err(Error::lost)??;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => {
                Ok(Box::new(response.upgrade().await.map_err(Error::lost)?))
            }
            StatusCode::CONFLICT => Err(Error::Fenced),
            other => Err(Error::Lost(format!("the sandbox answered {other}"))),
        }
    }

    async fn run(&self, command: Command, printed: &Printed<'_>) -> Result<Ran> {
        let timeout_seconds = command.timeout_seconds;
        let config::Sandbox {
            memory_mib,
            processes,
            ..
        } = self.limits;
        let run = Run {
            command,
            memory_mib,
            processes,
        };
        let request = self
            .once(Method::POST, "/run")
            .json(&run)
            .timeout(config::seconds(timeout_seconds) + SLOW);
        let mut told = 0;
        let mut rejoins = 0;
        loop {
            let attempt = request
                .try_clone()
                .ok_or_else(|| Error::Lost("a command cannot be sent".into()))?;
            match read_reports(self.send(attempt).await?, printed, &mut told).await {
                Err(Error::Lost(_)) if self.is_proxied && rejoins < REJOINS => rejoins += 1,
                ran => return ran,
            }
        }
    }

    async fn keep_awake(&self) {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            self.ping()
                .await
                .or_log("a sandbox did not answer during a turn");
        }
    }

    async fn stop(&self) -> Result<()> {
        self.call(self.request(Method::POST, "/stop").timeout(QUICK))
            .await
    }

    async fn kill(&self) -> Result<()> {
        self.call(self.request(Method::POST, "/kill").timeout(QUICK))
            .await
    }

    async fn note_set_up(&self) -> Result<()> {
        self.call(self.request(Method::PUT, "/set-up").timeout(QUICK))
            .await
    }

    async fn read_output(&self, name: &str) -> Result<Chunks> {
        self.send(self.transfer(Method::GET, "/output", name)).await
    }

    async fn read(&self, path: &str) -> Result<Chunks> {
        self.send(self.transfer(Method::GET, "/file", path)).await
    }

    async fn write(&self, path: &str, content: Chunks) -> Result<()> {
        self.upload("/file", path, content).await.map(drop)
    }

    async fn place_input(&self, name: &str, content: Chunks) -> Result<String> {
        Self::json(self.upload("/input", name, content).await?, 2048).await
    }

    async fn place_skill(&self, name: &str, archive: Chunks) -> Result<()> {
        self.upload("/skill", name, archive).await.map(drop)
    }
}
