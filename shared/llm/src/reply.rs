//! Reading a streamed reply, whichever wire format it is in.

use std::{io, pin::pin, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt};
use myelin_domain::{
    config::Api,
    content::Block,
    limits::{MIB, MODEL_REPLY_BYTES},
    log::Channel,
    turn::{Failure, FailureKind, StopReason, Usage},
};
use sse_stream::SseByteStream;

use crate::{Error, anthropic, chat};

const BLOCKS: usize = 256;
/// What may arrive without completing one event.
const EVENT_BYTES: usize = MODEL_REPLY_BYTES + MIB;

/// Told of each fragment of text or thinking, with the position of its block.
pub type Sink<'a> = dyn FnMut(usize, Channel, &str) + Send + 'a;

/// Filled in as the stream arrives, so that a caller who stops waiting keeps what came.
#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub blocks: Vec<Block>,
    pub usage: Usage,
    pub stop: Option<StopReason>,
    bytes: usize,
}

impl Reply {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn open(&mut self, block: Block) -> usize {
        self.blocks.push(block);
        self.blocks.len() - 1
    }

    pub(crate) fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub(crate) fn extend(&mut self, position: usize, fragment: &str, sink: &mut Sink) {
        self.count(fragment.len());
        let (channel, text) = match &mut self.blocks[position] {
            Block::Text { text } => (Channel::Message, text),
            Block::Thinking { text, .. } => (Channel::Thinking, text),
            Block::Call(call) => return call.arguments.push_str(fragment),
            Block::Opaque { .. } => return,
        };
        if !fragment.is_empty() {
            text.push_str(fragment);
            sink(position, channel, fragment);
        }
    }
}

pub(crate) trait Parser: Send {
    /// Takes one event's data. True at the stream's end marker.
    fn feed(&mut self, data: &str, reply: &mut Reply, sink: &mut Sink) -> Result<bool, Error>;
}

fn too_large() -> Error {
    let message = format!(
        "The model's reply passed the limit of {} MiB or {BLOCKS} blocks.",
        MODEL_REPLY_BYTES / MIB
    );
    Error::Fatal(Failure::new(FailureKind::ModelError, message))
}

/// Reads a response body to its end marker. `stall` is the longest wait for an event; comments do not count as one.
pub async fn read_reply(
    api: Api,
    body: impl Stream<Item = io::Result<Bytes>>,
    stall: Duration,
    reply: &mut Reply,
    sink: &mut Sink<'_>,
) -> Result<(), Error> {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    let mut parser: Box<dyn Parser> = match api {
        Api::AnthropicMessages => Box::<anthropic::Parser>::default(),
        Api::ChatCompletions | Api::Scripted => Box::<chat::Parser>::default(),
    };
    let unparsed = AtomicUsize::new(0);
    let body = body.map(|chunk| match chunk {
        Ok(chunk) if unparsed.fetch_add(chunk.len(), Relaxed) > EVENT_BYTES => {
            Err(io::ErrorKind::FileTooLarge.into())
        }
        chunk => chunk,
    });
    let mut events = pin!(SseByteStream::new(body));
    loop {
        let event = match events.next().now_or_never() {
            Some(event) => event,
            None => (tokio::time::timeout(stall, events.next()).await)
                .map_err(|_| Error::broken(format!("sent nothing for {} s", stall.as_secs())))?,
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(_)) if unparsed.load(Relaxed) > EVENT_BYTES => return Err(too_large()),
            // Chat Completions has said all that matters once it gives a finish reason.
            None if api == Api::ChatCompletions => break,
            None | Some(Err(_)) => return Err(Error::broken("broke off its reply")),
        };
        unparsed.store(0, Relaxed);
        if !data.trim().is_empty() && parser.feed(&data, reply, sink)? {
            // Only a body that was read to its end leaves its connection fit for the next call.
            tokio::time::timeout(Duration::from_millis(20), events.next())
                .await
                .ok();
            break;
        }
        if reply.bytes > MODEL_REPLY_BYTES || reply.blocks.len() > BLOCKS {
            return Err(too_large());
        }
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
