//! One model call, with its retries, and the records that its reply becomes.

use std::{collections::HashSet, time::Duration};

use myelin_domain::{
    id::EventId,
    log::{Block, Body, Record},
    text::{is_name_char, is_plain_name},
    turn::{Failure, FailureKind, RetryReason, StopReason},
};
use myelin_llm::{Error, Reply, Request};

use crate::{
    Agent, Halt, compact, prompt,
    transcript::{self, Scope, as_call},
};

/// Few replies take longer than this, so a call is not begun in an invocation that has less left.
const USUAL_LONGEST_CALL: Duration = Duration::from_secs(420);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

impl Agent<'_> {
    /// Leaves the reply staged, so that it is stored together with whatever follows from it.
    pub(crate) async fn sample(&mut self, scope: Scope<'_>) -> Result<(), Halt> {
        let has_network = self.config.sandbox.network;
        let instruction = self.setup.instruction.as_deref();
        let system = prompt::system(
            self.inventory.as_deref(),
            has_network,
            instruction,
            scope.parent.is_some(),
        );
        let tools = self.tool_specs(scope);
        let mut attempt = 1;
        let mut compactions = 0;
        loop {
            self.interrupt.check().await?;
            let allowance = self.allowance()?;
            if attempt == 1
                && compactions == 0
                && self.host.should_hand_off(USUAL_LONGEST_CALL, true)
            {
                return Err(Halt::HandOff);
            }
            self.host.flush().await?;
            let records = if scope.parent.is_some() {
                self.host.turn_records()
            } else {
                self.host.records()
            };
            let messages = transcript::messages(records, scope);
            if compactions == 0 && compact::is_due(self.model, &system, &tools, &messages) {
                compactions += 1;
                self.compact(scope, &messages, 0).await?;
                continue;
            }

            let max_output_tokens = allowance
                .filter(|&left| left < self.model.output_reserve().into())
                .map(|left| left as u32);
            let model = self.model;
            let thinking = self.setup.thinking_enabled;
            let cache_key = &self.cache_key;
            let request = Request {
                model,
                system: &system,
                messages: &messages,
                tools: &tools,
                thinking,
                max_output_tokens,
                cache_key,
            };
            let mut reply = Reply::default();
            let mut ids = Vec::new();
            let host = &*self.host;
            let mut sink = |position: usize, channel, text: &str| {
                if ids.len() <= position {
                    ids.resize_with(position + 1, EventId::random);
                }
                if scope.parent.is_none()
                    && (thinking || channel == myelin_domain::log::Channel::Message)
                {
                    host.delta(ids[position], channel, text);
                }
            };
            let called = self
                .interrupt
                .or(self.llm.call(request, &self.options, &mut reply, &mut sink))
                .await;

            let error = match called {
                Ok(Ok(())) => {
                    if reply.stop == Some(StopReason::MaxOutputTokens)
                        && max_output_tokens.is_some()
                    {
                        reply.stop = Some(StopReason::MaxTokens);
                    }
                    self.stage_reply(scope, reply, ids);
                    return Ok(());
                }
                Err(halt)
                    if matches!(halt, Halt::Cancelled) || self.host.has_had_whole_invocation() =>
                {
                    // Providers report usage last, so a reply that is cut short would otherwise be free.
                    if !reply.blocks.is_empty() {
                        reply.usage = compact::estimate_usage(&system, &messages, &reply);
                    }
                    reply.stop = None;
                    self.stage_reply(scope, reply, ids);
                    let too_long = "One reply of the model outlasted the worker's whole invocation. Ask for less at once.";
                    return Err(match halt {
                        Halt::HandOff => {
                            Halt::Failed(Failure::new(FailureKind::TurnTooLong, too_long))
                        }
                        halt => halt,
                    });
                }
                Err(halt) => {
                    self.void_deltas(scope, RetryReason::WorkerLost, attempt + 1);
                    return Err(halt);
                }
                Ok(Err(error)) => error,
            };
            self.host.take_unsent();
            if error == Error::Overflow && compactions < 2 && messages.len() > 1 {
                if !ids.is_empty() {
                    self.void_deltas(scope, RetryReason::ModelError, attempt + 1);
                }
                self.compact(scope, &messages, compactions).await?;
                compactions += 1;
                continue;
            }
            let pause = self.pause_before_retry(error, attempt)?;
            attempt += 1;
            self.void_deltas(scope, RetryReason::ModelError, attempt);
            self.host.flush().await?;
            self.interrupt.or(tokio::time::sleep(pause)).await?;
        }
    }

    /// How long to wait after a failed attempt, or the failure that ends the turn.
    pub(crate) fn pause_before_retry(&self, error: Error, attempt: u32) -> Result<Duration, Halt> {
        match error {
            Error::Retry(failure, asked) if attempt < self.config.limits.model_attempts => {
                tracing::warn!(
                    attempt,
                    provider_status = failure.provider_status,
                    "a model call failed and will be retried"
                );
                let backoff =
                    (FIRST_BACKOFF * (1 << (attempt - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
                Ok(asked.unwrap_or(backoff).min(LONGEST_BACKOFF))
            }
            Error::Retry(failure, _) | Error::Fatal(failure) => Err(Halt::Failed(failure)),
            Error::Overflow => Err(Halt::Failed(Failure::new(
                FailureKind::ContextOverflow,
                "The message and instruction do not fit the model's context window. Send a shorter message, or attach the text as a file.",
            ))),
        }
    }

    fn void_deltas(&mut self, scope: Scope, reason: RetryReason, attempt: u32) {
        self.host.take_unsent();
        self.host.stage(Record::under(
            scope.parent,
            Body::Retrying { reason, attempt },
        ));
    }

    fn stage_reply(&mut self, scope: Scope, reply: Reply, mut ids: Vec<EventId>) {
        let Reply {
            blocks,
            usage,
            stop,
            ..
        } = reply;
        let unsent = self.host.take_unsent();
        ids.resize_with(blocks.len(), EventId::random);
        let is_cut = matches!(
            stop,
            None | Some(StopReason::MaxOutputTokens | StopReason::MaxTokens)
        );
        let keeps_calls = !matches!(stop, None | Some(StopReason::Refusal));
        let mut call_ids = HashSet::new();
        if blocks.iter().any(|block| as_call(block).is_some()) {
            call_ids.extend(
                self.host
                    .records()
                    .iter()
                    .filter_map(|record| match &record.body {
                        Body::Block {
                            block: Block::Call(call),
                            ..
                        } => Some(call.id.clone()),
                        _ => None,
                    }),
            );
        }
        self.host.stage(Record::under(
            scope.parent,
            Body::Reply {
                model: self.model.id.clone(),
                usage,
                stop,
            },
        ));
        for (mut block, id) in blocks.into_iter().zip(ids) {
            let length = match &mut block {
                Block::Text { text } | Block::Thinking { text, .. } => text.len(),
                Block::RedactedThinking { .. } => 0,
                Block::Call(_) if !keeps_calls => continue,
                Block::Call(call) => {
                    // A missing or repeated id, or a name that no provider accepts, would spoil every later request.
                    if !is_plain_name(&call.id) || !call_ids.insert(call.id.clone()) {
                        call.id = format!("call_{}", &id.0.simple().to_string()[..24]);
                    }
                    if !is_plain_name(&call.name) {
                        let cleaned = call
                            .name
                            .chars()
                            .map(|c| if is_name_char(c) { c } else { '_' });
                        call.name = "invalid_".chars().chain(cleaned).take(64).collect();
                    }
                    0
                }
            };
            let hidden = matches!(block, Block::Thinking { .. }) && !self.setup.thinking_enabled;
            let streamed = length - unsent.get(&id).unwrap_or(&0);
            let record = Record::under(
                scope.parent,
                Body::Block {
                    block,
                    streamed,
                    partial: is_cut,
                    hidden,
                },
            );
            self.host.stage(Record { id, ..record });
        }
    }
}
