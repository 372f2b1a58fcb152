//! Sending an ended turn to the operator's collector. It is read from the log, so no turn waits for this.

use std::{
    future::ready,
    sync::{
        OnceLock,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{config::Traces, id::TurnKey, text::causes, time::Time};
use myelin_service::{Error, EventQuery, Order, Result, Service};
use percent_encoding::percent_decode_str;

use crate::{
    otlp::{self, Span},
    spans::Spans,
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// With text, this many stay under the 4 MiB that collectors take by default.
const SPANS_AT_ONCE: usize = 200;

/// Webhooks share the queue, so a collector that hangs is left alone for this long.
const REST: Duration = Duration::from_secs(45);
static HANGING_UNTIL: AtomicI64 = AtomicI64::new(0);

pub(crate) async fn export(service: &Service, turn: TurnKey, failures: usize) -> Result<()> {
    let config = service.config().await?;
    let Some(traces) = &config.traces else {
        return Ok(());
    };
    if service.now() < Time(HANGING_UNTIL.load(Ordering::Relaxed)) {
        service
            .trace_failed(turn, failures, "the collector has lately given no answer")
            .await;
        return Ok(());
    }
    match send_turn(service, traces, turn).await {
        Ok(Ok(())) | Err(Error::SessionNotFound) => {}
        Ok(Err(why)) => service.trace_failed(turn, failures, &why).await,
        Err(error) => {
            service
                .trace_failed(turn, failures, &error.to_string())
                .await
        }
    }
    Ok(())
}

async fn send_turn(service: &Service, traces: &Traces, key: TurnKey) -> Result<Result<(), String>> {
    let mut headers = String::new();
    if let Some(name) = &traces.headers_env {
        let Some(secret) = service.secrets.named(name).await? else {
            return Ok(Err(format!("the secret {name} is not set")));
        };
        headers = secret;
    }
    let mut spans = Spans::new(key, &service.state(key.session).await?, traces.include_text);
    let query = EventQuery {
        turn: Some(key.turn),
        after: None,
        order: Order::OldestFirst,
        expected: 100,
    };
    let events = service.events(key.session, query).await?;
    let ended = events.try_filter_map(move |(_, event)| ready(Ok(spans.add(event))));
    let mut batches = ended.try_chunks(SPANS_AT_ONCE);
    while let Some(batch) = batches.next().await {
        if let Err(error) = post(traces, &headers, batch.map_err(|failed| failed.1)?).await {
            if error.is_timeout() {
                HANGING_UNTIL.store((service.now() + REST).0, Ordering::Relaxed);
            }
            return Ok(Err(causes(&error.without_url())));
        }
    }
    Ok(Ok(()))
}

/// The operator chose the URL, so it may be a private one.
fn client() -> reqwest::Result<&'static reqwest::Client> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let client = myelin_outbound::Tls::Any
        .client()
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .build()?;
    Ok(CLIENT.get_or_init(|| client))
}

async fn post(traces: &Traces, headers: &str, spans: Vec<Span>) -> reqwest::Result<()> {
    let mut request = client()?.post(traces.otlp_url.clone()).timeout(TIMEOUT);
    for (name, value) in headers.split(',').filter_map(|pair| pair.split_once('=')) {
        request = request.header(
            name.trim(),
            percent_decode_str(value.trim()).collect::<Vec<_>>(),
        );
    }
    let request = request.header("content-type", "application/x-protobuf");
    request
        .body(otlp::request(spans))
        .send()
        .await?
        .error_for_status()
        .map(drop)
}
