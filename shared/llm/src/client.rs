//! Sending a request to a provider.

use std::{
    io,
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    config::Api,
    text::{causes, is_loopback},
    turn::{Failure, FailureKind},
};
use reqwest::{Response, header::HeaderMap};

use crate::{Error, Reply, Request, Sink, anthropic, chat, read_reply, scripted};

const ERROR_BODY_BYTES: usize = 16 * 1024;

/// What one call needs besides its request.
pub struct CallOptions {
    pub api_key: Option<String>,
    pub stall: Duration,
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Makes one attempt. Dropping the future closes the provider's connection.
    async fn call(
        &self,
        request: Request<'_>,
        options: &CallOptions,
        reply: &mut Reply,
        sink: &mut Sink<'_>,
    ) -> Result<(), Error>;
}

/// Its URLs come from the operator, so they need no guard.
#[derive(Default)]
pub struct Client {
    /// With and without TLS, for loopback and for elsewhere. Each is made when needed: TLS reads the system's certificates.
    http: [[OnceLock<reqwest::Client>; 2]; 2],
    /// Signs requests to Bedrock.
    credentials: Option<SharedCredentialsProvider>,
}

fn misconfigured(kind: FailureKind, what: impl std::fmt::Display) -> Error {
    Error::Fatal(Failure::new(
        kind,
        format!("The model cannot be called: {what}."),
    ))
}

impl Client {
    pub fn new(credentials: Option<SharedCredentialsProvider>) -> Self {
        Self {
            credentials,
            ..Self::default()
        }
    }

    fn http(&self, url: &reqwest::Url) -> Result<&reqwest::Client, Error> {
        let tls = url.scheme() == "https";
        let is_local = is_loopback(url);
        let cell = &self.http[usize::from(tls)][usize::from(is_local)];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let builder = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let builder = if is_local {
            builder.no_proxy()
        } else {
            builder
        };
        let client = if tls {
            builder
        } else {
            builder.tls_certs_only([])
        }
        .build();
        let client =
            client.map_err(|error| misconfigured(FailureKind::ModelError, causes(&error)))?;
        Ok(cell.get_or_init(|| client))
    }
}

#[async_trait]
impl Provider for Client {
    async fn call(
        &self,
        request: Request<'_>,
        options: &CallOptions,
        reply: &mut Reply,
        sink: &mut Sink<'_>,
    ) -> Result<(), Error> {
        let response = match request.model.api {
            Api::Scripted => return scripted::answer(request, reply, sink).await,
            Api::ChatCompletions => {
                self.post(request, options, "chat/completions", chat::body(request))
                    .await?
            }
            Api::AnthropicMessages => {
                match self
                    .post(request, options, "messages", anthropic::body(request, true))
                    .await
                {
                    // A signature can be bound to all that came before it, which a compaction or a lost tool changes.
                    Err(Error::Fatal(failure)) if failure.message.contains("signature") => {
                        self.post(
                            request,
                            options,
                            "messages",
                            anthropic::body(request, false),
                        )
                        .await?
                    }
                    response => response?,
                }
            }
        };
        read_reply(
            request.model.api,
            response.bytes_stream().map_err(io::Error::other),
            options.stall,
            reply,
            sink,
        )
        .await
    }
}

impl Client {
    async fn post(
        &self,
        request: Request<'_>,
        options: &CallOptions,
        path: &str,
        mut document: serde_json::Value,
    ) -> Result<Response, Error> {
        let model = request.model;
        for (name, value) in &model.extra_body {
            document[name] = value.clone();
        }
        let body = myelin_domain::to_json(&document).into_bytes();
        // With images it is megabytes, which need not be held while the provider thinks.
        drop(document);
        let mut url = model
            .base_url
            .clone()
            .ok_or_else(|| misconfigured(FailureKind::ModelError, "it has no base_url"))?;
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let mut post = self
            .http(&url)?
            .post(url.clone())
            .header("content-type", "application/json");
        if model.api == Api::AnthropicMessages {
            post = post.header("anthropic-version", "2023-06-01");
        }
        post = match (&options.api_key, &model.bedrock_region) {
            (Some(key), _) if model.api == Api::AnthropicMessages => {
                post.header("x-api-key", key.trim())
            }
            (Some(key), _) => post.bearer_auth(key.trim()),
            (None, Some(region)) => {
                let signed = self.sign(&url, region, &body).await;
                post.headers(signed.map_err(|error| misconfigured(FailureKind::ModelAuth, error))?)
            }
            (None, None) => post,
        };
        let exchange = async {
            let sent = post.body(body).send().await;
            let response = sent.map_err(|error| {
                Error::broken(format!(
                    "cannot be reached: {}",
                    causes(&error.without_url())
                ))
            })?;
            if response.status().is_success() {
                Ok(response)
            } else {
                Err(refusal(response, options).await)
            }
        };
        let silent = |_| Error::broken(format!("sent nothing for {} s", options.stall.as_secs()));
        tokio::time::timeout(options.stall, exchange)
            .await
            .map_err(silent)?
    }

    async fn sign(
        &self,
        url: &reqwest::Url,
        region: &str,
        body: &[u8],
    ) -> Result<HeaderMap, Box<dyn std::error::Error + Send + Sync>> {
        let provider = self
            .credentials
            .as_ref()
            .ok_or("Bedrock needs AWS credentials, or a key in api_key_env")?;
        let identity = provider.provide_credentials().await?.into();
        let is_mantle = url
            .host_str()
            .is_some_and(|host| host.starts_with("bedrock-mantle."));
        let params = aws_sigv4::sign::v4::SigningParams::builder()
            .identity(&identity)
            .region(region)
            .name(if is_mantle {
                "bedrock-mantle"
            } else {
                "bedrock"
            })
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let request = SignableRequest::new(
            "POST",
            url.as_str(),
            std::iter::empty(),
            SignableBody::Bytes(body),
        )?;
        let (instructions, _) =
            aws_sigv4::http_request::sign(request, &params.into())?.into_parts();
        instructions
            .headers()
            .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
            .collect()
    }
}

/// The provider's words reach the tenant, so the operator's key is taken out of them.
async fn refusal(response: Response, options: &CallOptions) -> Error {
    let status = response.status().as_u16();
    let retry_after = retry_after(response.headers());
    let mut body = Vec::new();
    let mut chunks = response.bytes_stream();
    while let Some(Ok(chunk)) = chunks
        .next()
        .await
        .filter(|_| body.len() < ERROR_BODY_BYTES)
    {
        body.extend_from_slice(&chunk);
    }
    let said = String::from_utf8_lossy(&body);
    let said = options.api_key.as_ref().map_or(said.to_string(), |key| {
        said.replace(key.trim(), "[the key]")
    });
    Error::from_status(status, &said, retry_after)
}

/// Seconds, or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    let until = || {
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(value)
            .ok()
    };
    let seconds = value.parse().ok().or_else(|| {
        Some(
            until()?
                .duration_since(jiff::Timestamp::now())
                .as_secs_f64(),
        )
    })?;
    Duration::try_from_secs_f64(seconds).ok()
}
