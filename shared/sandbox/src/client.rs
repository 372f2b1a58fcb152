//! The guest's HTTP client.

use std::{io, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{config, limits::MIB, logged::Logged};
use myelin_protocol::{EPOCH_HEADER, REPORTED_BYTES, Report, Run};
use reqwest::{Body, Method, RequestBuilder, StatusCode, header::HeaderMap};

use crate::{Chunks, Command, Error, Printed, Ran, Result, Sandbox, Scan, collect};

/// A MicroVM is suspended when no request has come for a while, even if a command is running.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const QUICK: Duration = Duration::from_secs(5);
const SLOW: Duration = Duration::from_secs(60);

/// A guest that redirects must not be able to send the worker anywhere.
pub(crate) fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(QUICK)
}

pub(crate) struct Guest {
    pub http: reqwest::Client,
    pub origin: String,
    pub headers: HeaderMap,
    pub epoch: u64,
    pub limits: config::Sandbox,
}

impl Guest {
    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{route}", self.origin));
        request
            .headers(self.headers.clone())
            .header(EPOCH_HEADER, self.epoch)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Chunks> {
        let response = request
            .send()
            .await
            .map_err(|error| Error::lost(error.without_url()))?;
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

    async fn json<T: serde::de::DeserializeOwned>(
        &self,
        request: RequestBuilder,
        limit: usize,
    ) -> Result<T> {
        let bytes = collect(self.send(request).await?, limit).await?;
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
        self.send(self.request(Method::GET, "/ping").timeout(QUICK))
            .await
            .map(drop)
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

/// The guest is not trusted to keep to the limits on what it reports.
async fn read_reports(mut chunks: Chunks, printed: &Printed<'_>) -> Result<Ran> {
    let unreadable = || Error::Lost("the sandbox's answer cannot be read".into());
    let mut unread = Vec::new();
    // Each byte that is not UTF-8 is reported as three.
    let mut allowance = 4 * REPORTED_BYTES;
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
                    allowance = allowance.checked_sub(text.len()).ok_or_else(unreadable)?;
                    printed(&text);
                }
            }
        }
        unread.drain(..=end);
    }
    Err(unreadable())
}

#[async_trait]
impl Sandbox for Guest {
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
            .request(Method::POST, "/run")
            .json(&run)
            .timeout(config::seconds(timeout_seconds) + SLOW);
        let keep_awake = async {
            loop {
                tokio::time::sleep(PING_INTERVAL).await;
                self.ping()
                    .await
                    .or_log("a sandbox did not answer during a command");
            }
        };
        tokio::select! {
            ran = async { read_reports(self.send(request).await?, printed).await } => ran,
            never = keep_awake => never,
        }
    }

    async fn kill(&self) -> Result<()> {
        self.send(self.request(Method::POST, "/kill").timeout(QUICK))
            .await
            .map(drop)
    }

    async fn read(&self, path: &str) -> Result<Chunks> {
        self.send(self.transfer(Method::GET, "/file", path)).await
    }

    async fn write(&self, path: &str, content: Chunks) -> Result<()> {
        self.send(
            self.transfer(Method::PUT, "/file", path)
                .body(Body::wrap_stream(content)),
        )
        .await
        .map(drop)
    }

    async fn place_input(&self, name: &str, content: Chunks) -> Result<String> {
        let request = self
            .transfer(Method::PUT, "/input", name)
            .body(Body::wrap_stream(content));
        self.json(request, 2048).await
    }

    async fn pack(&self) -> Result<Chunks> {
        self.send(self.transfer(Method::GET, "/tree", "")).await
    }

    async fn unpack(&self, folder: &str, archive: Chunks) -> Result<()> {
        self.send(
            self.transfer(Method::PUT, "/tree", folder)
                .body(Body::wrap_stream(archive)),
        )
        .await
        .map(drop)
    }

    async fn scan(&self, with_outputs: bool) -> Result<Scan> {
        self.json(
            self.request(Method::GET, "/scan")
                .query(&[("outputs", with_outputs)])
                .timeout(SLOW),
            16 * MIB,
        )
        .await
    }

    async fn mark(&self, mark: &str) -> Result<()> {
        self.send(
            self.request(Method::PUT, "/mark")
                .body(mark.to_owned())
                .timeout(QUICK),
        )
        .await
        .map(drop)
    }
}
