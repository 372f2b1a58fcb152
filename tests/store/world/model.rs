//! The scripted model behind a provider that refuses, fails, and finds prompts too long.

use std::sync::Mutex;

use async_trait::async_trait;
use myelin_domain::{
    content::Block,
    sha256_hex,
    turn::{Failure, FailureKind, StopReason},
};
use myelin_llm::{CallOptions, CallResult, Client, Error, Message, Provider, Reply, Request, Sink};

use super::chance::chance;

/// A request that holds this anywhere is refused.
pub const OBJECTIONABLE: &str = "OBJECTIONABLE";
/// The turn whose message holds this is refused whatever it sends, as over a wrong setting.
pub const MISCONFIGURED: &str = "MISCONFIGURED";

pub struct Troubled {
    /// How often a call is a 503, and how often it is an overflow.
    trouble: f64,
    /// For each message that was being answered at an overflow, what its summary is to say: how many
    /// calls it has had.
    summaries: Mutex<Vec<(String, String)>>,
}

fn failure(kind: FailureKind, status: u16) -> Failure {
    Failure {
        provider_status: Some(status),
        ..Failure::new(kind, "The provider said no.")
    }
}

impl Troubled {
    pub fn new(trouble: f64) -> Self {
        Self {
            trouble,
            summaries: Mutex::default(),
        }
    }
}

#[async_trait]
impl Provider for Troubled {
    async fn call(
        &self,
        request: Request<'_>,
        options: &CallOptions,
        reply: &mut Reply,
        sink: &mut Sink<'_>,
    ) -> Result<(), Error> {
        let mut latest = None;
        let mut summary = "";
        let mut results = 0;
        let mut is_refused = false;
        for message in request.messages {
            match message {
                Message::User(text) => {
                    is_refused |= text.contains(OBJECTIONABLE);
                    latest = Some(text);
                    results = 0;
                }
                Message::Quoted(text) => {
                    is_refused |= text.contains(OBJECTIONABLE);
                    summary = text;
                }
                Message::Results(more) => results += more.len(),
                Message::Note(_) | Message::Attached(_) | Message::Assistant { .. } => {}
            }
        }
        if is_refused || latest.is_some_and(|text| text.contains(MISCONFIGURED)) {
            return Err(Error::Fatal(failure(FailureKind::ModelRejected, 400)));
        }
        if chance(self.trouble) {
            return Err(Error::Retry(failure(FailureKind::ModelError, 503), None));
        }
        let Some(latest) = latest else {
            // Sub-agents' summaries can be due together. A very long message is not quoted whole.
            let summaries = self.summaries.lock().unwrap();
            let quoted = summaries
                .iter()
                .rfind(|(message, _)| summary.contains(&format!("]\n{message}\n\n")));
            let (_, text) = quoted.or(summaries.last()).cloned().unwrap_or_default();
            reply.blocks.push(Block::Text { text });
            reply.stop = Some(StopReason::EndTurn);
            return Ok(());
        };
        let name = sha256_hex(latest.as_bytes());
        let summarised = summary
            .strip_prefix(&name)
            .map_or(0, |count| count.trim().parse().unwrap());
        if request.messages.len() > 1 && chance(self.trouble) {
            let summary = format!("{name} {}", summarised + results);
            self.summaries
                .lock()
                .unwrap()
                .push((latest.to_string(), summary));
            return Err(Error::Overflow);
        }
        // The script counts results to know which call is next, so those in the summary are put back.
        let earlier = CallResult {
            call_id: "",
            text: "summarised".into(),
            is_error: false,
            media: Vec::new(),
        };
        let messages = &[
            request.messages,
            &[Message::Results(vec![earlier; summarised])],
        ]
        .concat();
        Client::default()
            .call(
                Request {
                    messages,
                    ..request
                },
                options,
                reply,
                sink,
            )
            .await
    }
}
