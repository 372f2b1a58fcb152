//! Sending a request to a provider.

use std::{
    collections::HashSet,
    io,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use aws_credential_types::provider::SharedCredentialsProvider;
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use myelin_domain::{
    model::Model,
    providers::Api,
    text::{causes, is_loopback},
    turn::{Failure, FailureKind},
};
use myelin_outbound::Tls;
use reqwest::{RequestBuilder, Response, header::HeaderMap};
use serde_json::Value;

use crate::{
    Error, Message, Reply, Request, Sink, anthropic, chat, fields::add_all, gather::gathered,
    read_reply, responses, scripted, sign,
};

const ERROR_BODY_BYTES: usize = 16 * 1024;

/// These hold a session's effort or schema, so `extra_body` adds to them where it replaces others.
const SHARED_FIELDS: [&str; 3] = ["output_config", "reasoning", "text"];

type Body = BoxStream<'static, io::Result<Bytes>>;

/// What the calls of one turn need besides their requests.
pub struct CallOptions {
    api_key: Option<String>,
    stall: Duration,
    /// Set once the provider has shown that it will not enforce this turn's schema.
    without_schema: AtomicBool,
}

impl CallOptions {
    pub fn new(api_key: Option<&str>, stall: Duration) -> Self {
        Self {
            api_key: api_key.map(|key| key.trim().to_owned()),
            stall,
            without_schema: AtomicBool::new(false),
        }
    }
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
    /// The models whose provider gives this account no summaries of reasoning.
    without_summaries: Mutex<HashSet<String>>,
}

/// What a request can do without, if its provider refuses it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Without {
    summary: bool,
    thinking: bool,
    schema: bool,
}

impl Without {
    /// What to try after this refusal. The same, if there is nothing more.
    fn after(self, refusal: &str, request: Request) -> Self {
        let refusal = refusal.to_lowercase();
        let is_about_summary =
            request.model.api == Api::OpenaiResponses && refusal.contains("must be verified");
        // A signature can be bound to all that came before it, which a compaction or a lost tool changes.
        let is_about_thinking = (refusal.contains("signature") || refusal.contains("encrypted"))
            && request.messages.iter().any(has_signed_thinking);
        if is_about_summary && !self.summary {
            Self {
                summary: true,
                ..self
            }
        } else if is_about_thinking && !self.thinking {
            Self {
                thinking: true,
                ..self
            }
        } else {
            // Providers have too many ways of refusing a schema to know them by their words.
            Self {
                schema: self.schema || request.enforced_schema().is_some(),
                ..self
            }
        }
    }
}

fn has_signed_thinking(message: &Message) -> bool {
    matches!(message, Message::Assistant { blocks, .. } if blocks.iter().any(|block| block.is_signed_thinking()))
}

/// The path below the model's `base_url`, and what to post there.
fn encode(mut request: Request, without: Without) -> (&'static str, Vec<u8>) {
    let mut unsigned = Vec::new();
    if without.thinking {
        unsigned.extend_from_slice(request.messages);
        for message in &mut unsigned {
            if let Message::Assistant { blocks, .. } = message {
                blocks.retain(|block| !block.is_signed_thinking());
            }
        }
    }
    request.output_schema.take_if(|_| without.schema);
    let request = Request {
        messages: if without.thinking {
            &unsigned
        } else {
            request.messages
        },
        ..request
    };
    let (path, mut document) = match request.model.api {
        Api::AnthropicMessages => ("messages", anthropic::document(request)),
        Api::OpenaiResponses => ("responses", responses::document(request)),
        Api::ChatCompletions | Api::Scripted => ("chat/completions", chat::document(request)),
    };
    let own = &mut document.fields;
    if without.summary
        && let Some(Value::Object(reasoning)) = own.get_mut("reasoning")
    {
        reasoning.shift_remove("summary");
    }
    for (name, extra) in &request.model.extra_body {
        match (own.get_mut(name), extra) {
            (Some(shared @ Value::Object(_)), Value::Object(fields))
                if SHARED_FIELDS.contains(&name.as_str()) =>
            {
                add_all(shared, fields)
            }
            _ => own[name] = extra.clone(),
        }
    }
    (path, document.into_bytes())
}

fn misconfigured(kind: FailureKind, what: impl std::fmt::Display) -> Error {
    Error::Fatal(Failure::new(
        kind,
        format!("The model cannot be called: {what}."),
    ))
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
        let model = request.model;
        if model.api == Api::Scripted {
            return scripted::answer(request, reply, sink).await;
        }
        let without_summaries = || {
            self.without_summaries
                .lock()
                .expect("nothing panics under this lock")
        };
        let mut without = Without {
            summary: without_summaries().contains(&model.id),
            thinking: false,
            schema: options.without_schema.load(Relaxed),
        };
        let body = loop {
            let (path, json) = encode(request, without);
            match self.post(model, options, path, json).await {
                Err(Error::Fatal(failure)) if failure.kind == FailureKind::ModelRejected => {
                    let next = without.after(&failure.message, request);
                    if next == without {
                        return Err(Error::Fatal(failure));
                    }
                    tracing::info!(
                        next.summary,
                        next.thinking,
                        next.schema,
                        "a refused request is sent again without a part"
                    );
                    without = next;
                }
                body => break body?,
            }
        };
        if without.summary {
            without_summaries().insert(model.id.clone());
        }
        options.without_schema.store(without.schema, Relaxed);
        reply.dropped_thinking = without.thinking;
        read_reply(model.api, &model.profile, body, options.stall, reply, sink).await
    }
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
        let mut builder = Tls::for_url(url)
            .client()
            .connect_timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("myelin/", env!("CARGO_PKG_VERSION")));
        if is_local {
            builder = builder.no_proxy();
        }
        let client = builder
            .build()
            .map_err(|error| misconfigured(FailureKind::ModelError, causes(&error)))?;
        Ok(cell.get_or_init(|| client))
    }

    async fn post(
        &self,
        model: &Model,
        options: &CallOptions,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Body, Error> {
        let post = self.prepare(model, options, path, &body).await?.body(body);
        let exchange = async {
            let unreachable = |error: reqwest::Error| {
                Error::broken(format!(
                    "cannot be reached: {}",
                    causes(&error.without_url())
                ))
            };
            stream_of(post.send().await.map_err(unreachable)?, model, options).await
        };
        let answered = tokio::time::timeout(options.stall, exchange).await;
        answered.map_err(|_| Error::silent(options.stall))?
    }

    async fn prepare(
        &self,
        model: &Model,
        options: &CallOptions,
        path: &str,
        body: &[u8],
    ) -> Result<RequestBuilder, Error> {
        let mut url = model
            .base_url
            .clone()
            .ok_or_else(|| misconfigured(FailureKind::ModelError, "it has no base_url"))?;
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let mut post = self
            .http(&url)?
            .post(url.clone())
            .header("content-type", "application/json");
        for (name, value) in &model.profile.headers {
            post = post.header(name, value);
        }
        if model.api == Api::AnthropicMessages {
            post = post.header("anthropic-version", "2023-06-01");
        }
        Ok(match (&options.api_key, &model.bedrock_region) {
            (Some(key), _) if model.api == Api::AnthropicMessages => post.header("x-api-key", key),
            (Some(key), _) => post.bearer_auth(key),
            (None, Some(region)) => {
                let signed =
                    sign::bedrock_headers(self.credentials.as_ref(), &url, region, body).await;
                post.headers(signed.map_err(|error| misconfigured(FailureKind::ModelAuth, error))?)
            }
            (None, None) => post,
        })
    }
}

/// The response's events, or the error that it is instead.
async fn stream_of(
    response: Response,
    model: &Model,
    options: &CallOptions,
) -> Result<Body, Error> {
    let status = response.status();
    let retry_after = retry_after(response.headers());
    let label = response.headers().get("content-type");
    let is_labelled_json =
        label.is_some_and(|label| label.as_bytes().starts_with(b"application/json"));
    let mut body = gathered(response.bytes_stream().map_err(io::Error::other).boxed()).boxed();
    if !status.is_success() {
        let said = read_error(body, options).await;
        return Err(Error::from_status(
            &model.profile,
            status.as_u16(),
            &said,
            retry_after,
        ));
    }
    // Some servers give their events that label too.
    if is_labelled_json && let Some(first) = body.next().await {
        let is_json = matches!(
            first.as_deref().map(<[u8]>::trim_ascii_start),
            Ok([b'{' | b'[', ..])
        );
        body = stream::iter([first]).chain(body).boxed();
        if is_json {
            let error = Error::in_body(&model.profile, &read_error(body, options).await);
            return Err(error.unwrap_or_else(|| {
                Error::broken("answered with one document, not the stream that was asked for")
            }));
        }
    }
    Ok(body)
}

/// The provider's words reach the tenant, so the operator's key is taken out of them.
async fn read_error(mut body: Body, options: &CallOptions) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < ERROR_BODY_BYTES
        && let Some(Ok(chunk)) = body.next().await
    {
        bytes.extend_from_slice(&chunk);
    }
    let said = String::from_utf8_lossy(&bytes);
    match &options.api_key {
        Some(key) => said.replace(key, "[the key]"),
        None => said.into_owned(),
    }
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
