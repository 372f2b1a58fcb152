//! Getting one reply from the model: with retries, a summary when the prompt is too long, and
//! without what the provider will not take.

use std::borrow::Cow;

use myelin_domain::{
    fold::Conversation,
    id::EventId,
    log::{Body, Channel, Withheld},
    providers::TypedAnswers,
    turn::{Failure, FailureKind, RetryReason, StopReason, Usage, WarningCode},
};
use myelin_llm::{Error, Request};

use crate::{
    Agent, Halt, StepKind, agent::Level, compact::IfRefused, reply::Streamed, tokens, transcript,
};

/// Summaries in one step, before the turn fails as too long.
const COMPACTIONS: u32 = 2;
const WITHHELD: &str = "The model's provider refused an earlier message, tool result or image again, \
    and accepted the conversation without it. It is left out from now on.";
const FILES_WITHHELD: &str = "The latest attached images or PDFs are not shown to the model, since its provider \
    refused them or found them too long.";
const REPLY_TOO_LONG: &str =
    "One reply of the model outlasted the worker's whole invocation. Ask for less at once.";

/// What came of one try at the prompt as it stands.
enum Attempt {
    Replied(Streamed),
    /// The prompt was too long, and these records shorten it.
    Summarised(Vec<Body>),
    Interrupted(Streamed, Halt),
    Failed(Error),
}

#[derive(Default)]
struct Tries {
    failed: u32,
    compactions: u32,
    /// Whether readers have been shown text that was neither stored nor declared void.
    has_loose_deltas: bool,
    /// Whether the provider has said that the prompt is too long.
    has_overflowed: bool,
    refused_summary: IfRefused,
}

impl Agent<'_> {
    /// Leaves the reply staged, so that it is stored together with whatever follows from it.
    ///
    /// A refusal does not say what was wrong, and is often about a key or a setting. So content is
    /// left out only once a request without it has succeeded just after one with it failed.
    pub(crate) async fn sample(&mut self, level: Level<'_>) -> Result<(), Halt> {
        self.interrupt.check().await?;
        self.allowance(level)?;
        self.advise(level)?;
        self.host.begin_step(StepKind::ModelCall)?;
        let mut tries = Tries::default();
        let failure = match self.ask(level, None, &mut tries).await {
            Err(Halt::Failed(failure)) => failure,
            done => return done,
        };
        for withheld in omissions_after(&failure, self.conversation(level)) {
            match self.ask(level, Some(withheld), &mut tries).await {
                Err(Halt::Failed(again)) if again.kind == failure.kind => {}
                done => return done,
            }
        }
        // Only the summary can be what was refused, and the turn before failed too. With no way to
        // shorten the prompt, every later one would.
        if failure.kind == FailureKind::ModelRejected
            && tries.has_overflowed
            && self.conversation(level).was_refused_before()
        {
            tries.refused_summary = IfRefused::KeepExcerpt;
            return self.ask(level, None, &mut tries).await;
        }
        Err(Halt::Failed(failure))
    }

    /// Asks until there is a reply or no try is left. `withheld` is recorded once a request succeeds.
    async fn ask(
        &mut self,
        level: Level<'_>,
        mut withheld: Option<Withheld>,
        tries: &mut Tries,
    ) -> Result<(), Halt> {
        if tries.has_loose_deltas {
            self.void_deltas(level, RetryReason::ModelError, tries);
        }
        loop {
            self.interrupt.check().await?;
            self.host.flush().await?;
            match self.attempt(level, withheld.as_ref(), tries).await? {
                Attempt::Replied(streamed) => {
                    self.record_withheld(level, withheld);
                    return self.stage_reply(level, streamed).await;
                }
                Attempt::Summarised(records) => {
                    if tries.has_loose_deltas {
                        self.void_deltas(level, RetryReason::ModelError, tries);
                    }
                    self.record_withheld(level, withheld.take());
                    records.into_iter().for_each(|body| self.stage(level, body));
                    tries.compactions += 1;
                    tries.has_overflowed = false;
                }
                Attempt::Interrupted(_, Halt::HandOff) if !self.host.has_had_whole_invocation() => {
                    self.void_deltas(level, RetryReason::WorkerLost, tries);
                    return Err(Halt::HandOff);
                }
                Attempt::Interrupted(streamed, halt) => {
                    self.stage_reply(level, streamed).await?;
                    return Err(match halt {
                        Halt::HandOff => {
                            Halt::Failed(Failure::new(FailureKind::TurnTooLong, REPLY_TOO_LONG))
                        }
                        halt => halt,
                    });
                }
                Attempt::Failed(error) => {
                    let pause = self.pause_before_retry(error, tries.failed + 1)?;
                    self.void_deltas(level, RetryReason::ModelError, tries);
                    self.host.flush().await?;
                    self.interrupt.or(tokio::time::sleep(pause)).await?;
                }
            }
        }
    }

    async fn attempt(
        &mut self,
        level: Level<'_>,
        withheld: Option<&Withheld>,
        tries: &mut Tries,
    ) -> Result<Attempt, Halt> {
        let allowance = self.allowance(level)?;
        let mut shown = std::mem::take(&mut self.shown);
        let mut conversation = Cow::Borrowed(self.conversation(level));
        if let Some(withheld) = withheld {
            conversation.to_mut().withhold(withheld);
        }
        self.interrupt
            .or(shown.load(&*self.host, &conversation, self.model))
            .await??;
        let output_schema = self.output_schema(level);
        let is_repair = output_schema.is_some() && self.host.fold().turn.repairs > 0;
        let tools = match self.model.profile.typed_answers {
            TypedAnswers::WithoutTools if is_repair => Cow::default(),
            _ => self.tools.specs(level.depth),
        };
        let request = Request {
            model: self.model,
            system: &self.system_prompt(level),
            messages: &transcript::messages(&conversation, &shown, self.tools.has_sandbox),
            tools: &tools,
            effort: self.settings.reasoning_effort,
            output_schema,
            thinking: self.settings.thinking_enabled,
            max_output_tokens: allowance
                .filter(|&left| left < self.model.output_reserve().into())
                .map(|left| left as u32),
            cache_key: &self.cache_key,
        };
        let attempt = self.request_or_summarise(level, request, tries).await;
        self.shown = shown;
        attempt
    }

    async fn request_or_summarise(
        &self,
        level: Level<'_>,
        request: Request<'_>,
        tries: &mut Tries,
    ) -> Result<Attempt, Halt> {
        let messages = request.messages;
        let reported = self.conversation(level).prompt_tokens();
        if tries.compactions == 0 && tokens::is_nearly_full(request, reported) {
            match self.summarise(messages, 0, tries.refused_summary).await {
                // The prompt itself may still pass.
                Err(Halt::Failed(failure)) if failure.kind == FailureKind::ModelRejected => {}
                summary => return summary.map(Attempt::Summarised),
            }
        }
        match self.request(level, request, tries).await {
            Attempt::Failed(Error::Overflow)
                if tries.compactions < COMPACTIONS
                    && messages.len() > 1
                    && !tokens::is_full_of_new_pdf(request) =>
            {
                tries.has_overflowed = true;
                self.summarise(messages, tries.compactions, tries.refused_summary)
                    .await
                    .map(Attempt::Summarised)
            }
            attempt => Ok(attempt),
        }
    }

    /// One call, with its text passed to readers as it comes.
    async fn request(&self, level: Level<'_>, request: Request<'_>, tries: &mut Tries) -> Attempt {
        let mut streamed = Streamed::default();
        let Streamed {
            reply,
            ids,
            is_interleaved,
        } = &mut streamed;
        let mut sink = |position: usize, channel, text: &str| {
            *is_interleaved |= position + 1 < ids.len();
            if ids.len() <= position {
                ids.resize_with(position + 1, EventId::random);
            }
            if level.parent.is_none() && (request.thinking || channel == Channel::Message) {
                self.host.delta(ids[position], channel, text);
                tries.has_loose_deltas = true;
            }
        };
        match self
            .interrupt
            .or(self.provider.call(request, &self.options, reply, &mut sink))
            .await
        {
            Ok(Ok(())) => {
                if reply.stop == Some(StopReason::MaxOutputTokens)
                    && request.max_output_tokens.is_some()
                {
                    reply.stop = Some(StopReason::MaxTokens);
                }
                if reply.usage == Usage::default() {
                    reply.usage = tokens::estimate_usage(request, reply);
                }
                Attempt::Replied(streamed)
            }
            Ok(Err(error)) => {
                self.host.take_unsent();
                Attempt::Failed(error)
            }
            Err(halt) => {
                // Providers report usage last, so a reply that is cut short would otherwise be free.
                if !reply.blocks.is_empty() {
                    reply.usage = tokens::estimate_usage(request, reply);
                }
                reply.stop = None;
                Attempt::Interrupted(streamed, halt)
            }
        }
    }

    fn void_deltas(&mut self, level: Level, reason: RetryReason, tries: &mut Tries) {
        self.host.take_unsent();
        tries.has_loose_deltas = false;
        tries.failed += 1;
        self.stage(
            level,
            Body::Retrying {
                reason,
                attempt: tries.failed + 1,
            },
        );
    }

    fn record_withheld(&mut self, level: Level, withheld: Option<Withheld>) {
        if let Some(withheld) = withheld {
            let warning =
                if self.conversation(level).without_new_files().as_ref() == Some(&withheld) {
                    Body::warning(WarningCode::InputNotShown, FILES_WITHHELD)
                } else {
                    Body::warning(WarningCode::TextWithheld, WITHHELD)
                };
            self.stage(level, Body::Withheld(withheld));
            self.stage(level, warning);
        }
    }
}

/// What is worth leaving out after this failure, in the order to try.
fn omissions_after(failure: &Failure, conversation: &Conversation) -> Vec<Withheld> {
    let mut omissions = conversation.omissions();
    omissions.retain(|withheld| match failure.kind {
        FailureKind::ModelRejected => true,
        // Some servers answer 500 to an image that they cannot decode.
        FailureKind::ModelError => {
            failure.provider_status.is_some() && conversation.is_only_suspect_media(withheld)
        }
        FailureKind::ModelAuth
        | FailureKind::ModelQuota
        | FailureKind::ContextOverflow
        | FailureKind::SandboxError
        | FailureKind::WorkerLost
        | FailureKind::WaitExpired
        | FailureKind::TurnTooLong
        | FailureKind::UnknownModel
        | FailureKind::InvalidOutput
        | FailureKind::RepeatedCall => false,
    });
    let may_be_a_file = matches!(
        failure.kind,
        FailureKind::ModelRejected | FailureKind::ContextOverflow
    );
    if let Some(files) = conversation.without_new_files().filter(|_| may_be_a_file) {
        omissions.retain(|withheld| *withheld != files);
        omissions.insert(0, files);
    }
    omissions
}

#[cfg(test)]
mod tests {
    use myelin_domain::testing::{prompt, refused};

    use super::*;
    use crate::testing::{MemoryHost, Scripted, rejected, run, says};

    #[tokio::test]
    async fn text_is_left_out_only_when_that_is_what_helped() {
        // For each answer of the provider: which of the two earlier messages are kept afterwards.
        let cases = [
            (vec![says("Done.")], [true, true]),
            (vec![rejected(), says("Done.")], [true, false]),
            (vec![rejected(), rejected(), says("Done.")], [false, true]),
            (
                vec![rejected(), rejected(), rejected(), says("Done.")],
                [false, false],
            ),
            ((0..5).map(|_| rejected()).collect(), [true, true]),
        ];
        for (answers, expected) in cases {
            let mut host = MemoryHost::with([
                prompt("First"),
                refused(),
                prompt("Second"),
                refused(),
                prompt("Third"),
            ]);
            run(&mut host, &Scripted::new(answers)).await.ok();
            let remembered = format!("{:?}", host.fold.conversation);
            assert_eq!(
                ["First", "Second"].map(|text| remembered.contains(text)),
                expected
            );
            assert_eq!(
                host.warnings().contains(&WarningCode::TextWithheld),
                expected != [true, true]
            );
        }
    }
}
