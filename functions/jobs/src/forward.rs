//! Forwarding a call to another server that the operator configured, with that server's own token.

use std::{convert::Infallible, sync::OnceLock, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use myelin_domain::text::{causes, clip, is_plain_name};
use myelin_http::{op, sse};
use myelin_service::{Error, Principal, Service};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use url::Url;

use crate::{
    catalog::{Job, authorize},
    envelope::{JobResponse, Mode, Refusal},
};

const SILENCE: Duration = Duration::from_secs(60);

/// `scheme://host:port`, with the port even where it is the scheme's own.
fn origin(url: &Url) -> String {
    format!(
        "{}://{}:{}",
        url.scheme(),
        url.host_str().unwrap_or_default(),
        url.port_or_known_default().unwrap_or_default()
    )
}

fn normalise(target: &str) -> Result<String, Refusal> {
    let text = target.trim().trim_end_matches('/');
    if text.is_empty() {
        return Err(Refusal::invalid(
            "target must be a non-empty host:port or HTTP(S) URL",
        ));
    }
    let has_port = text
        .rsplit_once(':')
        .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let is_bare = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    let url = Url::parse(&if text.contains("://") {
        text.to_owned()
    } else {
        format!("http://{text}")
    })
    .ok();
    let invalid = || {
        Refusal::invalid(format!(
            "Invalid target: '{}'; expected host:port or HTTP(S) URL",
            clip(target, 200)
        ))
    };
    url.filter(|url| has_port && is_bare(url))
        .map(|url| origin(&url))
        .ok_or_else(invalid)
}

async fn request(
    service: &Service,
    target: &str,
    method: Method,
    path: &str,
) -> Result<reqwest::RequestBuilder, Refusal> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    let wanted = normalise(target)?;
    let config = service.config().await?;
    let unlisted = || {
        Refusal::invalid(format!(
            "AxonX target is not configured: '{}'",
            clip(&wanted, 300)
        ))
    };
    let target = config
        .targets
        .iter()
        .find(|target| origin(&target.url) == wanted)
        .ok_or_else(unlisted)?;
    let client = match CLIENT.get() {
        Some(client) => client,
        None => {
            let client = myelin_outbound::Tls::Any
                .client()
                .redirect(reqwest::redirect::Policy::none())
                .read_timeout(SILENCE)
                .build();
            client
                .map(|client| CLIENT.get_or_init(|| client))
                .map_err(unreachable)?
        }
    };
    let request = client.request(method, format!("{wanted}{path}"));
    let Some(name) = &target.token_env else {
        return Ok(request);
    };
    let unset = || {
        Refusal::new(
            StatusCode::BAD_GATEWAY,
            format!("Remote request failed: the operator has not set {name}"),
        )
    };
    Ok(request.bearer_auth(
        service
            .secrets
            .named(name)
            .await
            .map_err(Error::from)?
            .ok_or_else(unset)?,
    ))
}

fn unreachable(error: reqwest::Error) -> Refusal {
    Refusal::new(
        StatusCode::BAD_GATEWAY,
        format!("Remote request failed: {}", causes(&error.without_url())),
    )
}

async fn send(request: reqwest::RequestBuilder) -> Result<reqwest::Response, Refusal> {
    let mut response = request.send().await.map_err(unreachable)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .ok()
        .flatten()
        .filter(|_| body.len() < 64 * 1024)
    {
        body.extend_from_slice(&chunk);
    }
    let detail = match serde_json::from_slice::<Value>(&body).unwrap_or_default()["detail"].clone()
    {
        Value::String(detail) => detail,
        Value::Null => response.status().to_string(),
        other => other.to_string(),
    };
    Err(Refusal::new(
        StatusCode::BAD_GATEWAY,
        format!("Remote request was rejected: {detail}"),
    ))
}

fn failure(why: &str) -> JobResponse {
    JobResponse::failure(format!("RemoteServiceError: {why}"))
}

/// Passes a reply on as it comes, keeps it alive where that cannot split a frame or the JSON, and ends it in time.
fn relay(response: reqwest::Response, deadline: Instant, mode: Mode) -> Response {
    let mut chunks = response.bytes_stream();
    let filler = mode.filler();
    let streamed = mode == Mode::Streamed;
    let body = async_stream::stream! {
        yield Bytes::from(filler);
        let mut is_between = true;
        let why = loop {
            match tokio::time::timeout_at(deadline.min(Instant::now() + sse::KEEP_ALIVE), chunks.next()).await {
                _ if Instant::now() >= deadline => break "the call ran out of time; the target may still finish it",
                Ok(Some(Ok(chunk))) => {
                    is_between = if streamed { chunk.ends_with(b"\n\n") } else { is_between && chunk.trim_ascii().is_empty() };
                    yield chunk;
                }
                Ok(Some(Err(_))) => break "the target's reply broke off",
                Ok(None) => return,
                Err(_) if is_between => yield Bytes::from(filler),
                Err(_) => {}
            }
        };
        // The blank line ends any frame that was cut.
        let separator = if streamed { "\n\n" } else { "" };
        yield Bytes::from(separator.to_owned() + &mode.last_chunk(&failure(why)));
    };
    (
        [(header::CONTENT_TYPE, mode.content_type())],
        Body::from_stream(body.map(Ok::<_, Infallible>)),
    )
        .into_response()
}

pub(crate) async fn catalog(
    service: &Service,
    principal: Principal,
    target: &str,
) -> Result<Response, Refusal> {
    authorize::<op::ListSessions>(service, principal).await?;
    send(request(service, target, Method::GET, "/jobs").await?)
        .await
        .map(|response| relay(response, Instant::now() + SILENCE, Mode::Plain))
}

/// A job that we know needs the scope that it needs here. Any other may write, for all we know.
pub(crate) async fn job(
    service: &Service,
    principal: Principal,
    target: &str,
    name: &str,
    arguments: Map<String, Value>,
    deadline: Instant,
    mode: Mode,
) -> Result<Response, Refusal> {
    match Job::named(name) {
        Some(job) => (job.authorize)(service, principal).await?,
        None => authorize::<op::Forward>(service, principal).await?,
    }
    if !is_plain_name(name) {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "Unknown job"));
    }
    let path = format!(
        "/jobs/{name}{}",
        if mode == Mode::Streamed {
            "/events"
        } else {
            ""
        }
    );
    let sent = send(
        request(service, target, Method::POST, &path)
            .await?
            .json(&json!({"arguments": arguments})),
    )
    .await;
    match sent {
        Err(refusal) if mode == Mode::Streamed => {
            Ok(mode.finished(failure(refusal.detail.as_str().unwrap_or_default())))
        }
        sent => Ok(relay(sent?, deadline, mode)),
    }
}
