//! Reading a provider's stream of events to its end, within limits of size and patience.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt};
use myelin_domain::{
    content::Block,
    json,
    limits::{ARGUMENTS_BYTES, MIB, MODEL_REPLY_BYTES, RECEIVED_VALUES},
    providers::{Api, Profile},
    turn::{Failure, FailureKind, StopReason},
};
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout};

use crate::{Error, Reply, Sink, anthropic, chat, responses, surrogates::Surrogates};

const BLOCKS: usize = 256;
/// What may arrive without completing one event.
const EVENT_BYTES: usize = MODEL_REPLY_BYTES + MIB;
/// For this many stalls, signs of life make up for content.
const STALLS_WITHOUT_CONTENT: u32 = 5;

pub(crate) trait Parser: Send {
    /// Takes one event's data. True at the stream's end marker.
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error>;

    /// Whether the provider is known to be at work, though it sends nothing.
    fn may_be_silent(&self) -> bool {
        false
    }
}

fn too_large() -> Error {
    let message = format!(
        "The model's reply passed the limit of {} MiB or {BLOCKS} blocks.",
        MODEL_REPLY_BYTES / MIB
    );
    Error::Fatal(Failure::new(FailureKind::ModelError, message))
}

fn too_dense() -> Error {
    let message = format!(
        "The model's reply passed the limit of {} MiB or {RECEIVED_VALUES} JSON values for its calls' arguments.",
        ARGUMENTS_BYTES / MIB
    );
    Error::Fatal(Failure::new(FailureKind::ModelError, message))
}

fn has_long_arguments(reply: &Reply) -> bool {
    arguments(reply).map(str::len).sum::<usize>() > ARGUMENTS_BYTES
}

fn arguments(reply: &Reply) -> impl Iterator<Item = &str> {
    let calls = reply.blocks.iter().filter_map(Block::call);
    calls.map(|call| call.arguments.as_str())
}

/// Reads a response body to its end marker. `stall` is the longest silence.
pub async fn read_reply(
    api: Api,
    profile: &Profile,
    body: impl Stream<Item = io::Result<Bytes>>,
    stall: Duration,
    reply: &mut Reply,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    let mut parser: Box<dyn Parser> = match api {
        Api::AnthropicMessages => Box::new(anthropic::Parser::new(profile)),
        Api::OpenaiResponses => Box::new(responses::Parser::new(profile)),
        Api::ChatCompletions | Api::Scripted => Box::new(chat::Parser::new(profile)),
    };
    let unparsed = AtomicUsize::new(0);
    let body = body.map(|chunk| match chunk {
        Ok(chunk) if unparsed.fetch_add(chunk.len(), Relaxed) > EVENT_BYTES => {
            Err(io::ErrorKind::FileTooLarge.into())
        }
        chunk => chunk,
    });
    let mut events = pin!(SseByteStream::new(body));
    let mut surrogates = Surrogates::default();
    let patience = stall.saturating_mul(STALLS_WITHOUT_CONTENT);
    let mut last_content = (Instant::now(), 0);
    loop {
        if reply.bytes() > last_content.1 {
            if last_content.1 == 0 {
                // Readers get the first words before whatever else has already arrived is parsed.
                tokio::task::yield_now().await;
            }
            last_content = (Instant::now(), reply.bytes());
        } else if last_content.0.elapsed() >= patience {
            return Err(Error::broken(format!(
                "sent nothing but signs of life for {} s",
                patience.as_secs()
            )));
        }
        let event = match events.next().now_or_never() {
            Some(event) => event,
            None => {
                let before = unparsed.load(Relaxed);
                match timeout(stall, events.next()).await {
                    Ok(event) => event,
                    // Comments are bytes that make no event.
                    Err(_) if unparsed.load(Relaxed) > before || parser.may_be_silent() => continue,
                    Err(_) => return Err(Error::silent(stall)),
                }
            }
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(_)) if unparsed.load(Relaxed) > EVENT_BYTES => return Err(too_large()),
            // Chat Completions has said all that matters once it gives a finish reason.
            None if api == Api::ChatCompletions => break,
            None | Some(Err(_)) => return Err(Error::broken("broke off its reply")),
        };
        unparsed.store(0, Relaxed);
        if json::exceeds(&data, RECEIVED_VALUES) {
            return Err(too_dense());
        }
        if !data.trim().is_empty() && parser.feed(&surrogates.mend(&data), reply, sink)? {
            // Only a body that was read to its end leaves its connection fit for the next call.
            timeout(Duration::from_millis(20), events.next()).await.ok();
            break;
        }
        if reply.bytes() > MODEL_REPLY_BYTES || reply.blocks.len() > BLOCKS {
            return Err(too_large());
        }
        if has_long_arguments(reply) {
            return Err(too_dense());
        }
    }
    if has_long_arguments(reply)
        || arguments(reply).map(json::count_values).sum::<usize>() > RECEIVED_VALUES
    {
        return Err(too_dense());
    }
    match (reply.stop, reply.blocks.last_mut()) {
        (None, _) => return Err(Error::broken("broke off its reply")),
        // Cut off before its arguments, a call would otherwise run with none.
        (Some(StopReason::MaxOutputTokens), Some(Block::Call(call)))
            if call.arguments.is_empty() =>
        {
            call.arguments.push('{')
        }
        _ => {}
    }
    Ok(())
}
