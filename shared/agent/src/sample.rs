//! Getting one reply from the model: with retries, a summary when the prompt is too long, and
//! without what the provider will not take.

use std::{borrow::Cow, collections::HashSet};

use myelin_domain::{
    content::Block,
    fold::Conversation,
    log::{Body, Retry, Withheld},
    providers::TypedAnswers,
    turn::{Failure, FailureKind, RetryReason, StopReason, Usage, WarningCode},
};
use myelin_llm::{Error, Reply, Request};
use serde_json::Value;

use crate::{
    Agent, Halt, Shown, StepKind,
    compact::IfRefused,
    desk::{Desk, Level},
    rations::BULKY_BYTES,
    shown,
    streamed::Streamed,
    tokens, transcript,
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
    Replied(Reply, Streamed),
    /// The prompt was too long, and these records shorten it.
    Summarised(Vec<Body>),
    Interrupted(Reply, Streamed, Halt),
    Failed(Error),
}

#[derive(Default)]
struct Tries {
    /// Whether this step has had the whole invocation to itself.
    is_first_step: bool,
    failed: u32,
    compactions: u32,
    /// Whether readers have been shown text that was neither stored nor declared void.
    has_loose_deltas: bool,
    /// Whether the provider has said that the prompt is too long.
    has_overflowed: bool,
    refused_summary: IfRefused,
}

/// What a request is built from, copied so that the desk is free while it runs.
struct Sitting {
    conversation: Conversation,
    output_schema: Option<Value>,
    is_repair: bool,
    allowance: Option<u64>,
    call_ids: HashSet<String>,
}

impl Agent<'_> {
    /// Leaves the reply staged, so that it is stored together with whatever follows from it.
    pub(crate) async fn sample(&self, level: Level<'_>, shown: &mut Shown) -> Result<(), Halt> {
        let _slot = self.interrupt.or(self.rations.slot()).await?;
        let mut tries = Tries::default();
        {
            let desk = &mut *self.desk.take().await;
            self.interrupt.check().await?;
            self.allowance(desk, level)?;
            self.advise(desk, level)?;
            tries.is_first_step = desk.host.begin_step(StepKind::ModelCall)?;
            desk.begin_asking(level);
        }
        let sampled = self.ask_around_refusals(level, shown, &mut tries).await;
        self.desk.take().await.end_asking(level);
        sampled
    }

    /// A refusal does not say what was wrong, and is often about a key or a setting. So content is
    /// left out only once a request without it has succeeded just after one with it failed.
    async fn ask_around_refusals(
        &self,
        level: Level<'_>,
        shown: &mut Shown,
        tries: &mut Tries,
    ) -> Result<(), Halt> {
        let failure = match self.ask(level, None, shown, tries).await {
            Err(Halt::Failed(failure)) => failure,
            done => return done,
        };
        let omissions = omissions_after(&failure, self.desk.take().await.conversation(level));
        for withheld in omissions {
            match self.ask(level, Some(withheld), shown, tries).await {
                Err(Halt::Failed(again)) if again.kind == failure.kind => {}
                done => return done,
            }
        }
        // Only the summary can be what was refused, and the turn before failed too. With no way to
        // shorten the prompt, every later one would.
        if failure.kind == FailureKind::ModelRejected
            && tries.has_overflowed
            && self
                .desk
                .take()
                .await
                .conversation(level)
                .was_refused_before()
        {
            tries.refused_summary = IfRefused::KeepExcerpt;
            return self.ask(level, None, shown, tries).await;
        }
        Err(Halt::Failed(failure))
    }

    /// Asks until there is a reply or no try is left. `withheld` is recorded once a request succeeds.
    async fn ask(
        &self,
        level: Level<'_>,
        mut withheld: Option<Withheld>,
        shown: &mut Shown,
        tries: &mut Tries,
    ) -> Result<(), Halt> {
        loop {
            let sitting = self.sit(level, withheld.as_ref(), tries).await?;
            let attempt = self.attempt(level, sitting, shown, tries).await?;
            let mut desk = self.desk.take().await;
            match attempt {
                Attempt::Replied(reply, streamed) => {
                    record_withheld(&mut desk, level, withheld);
                    return self.stage_reply(&mut desk, level, reply, streamed).await;
                }
                Attempt::Summarised(records) => {
                    self.void_loose_deltas(&mut desk, level, tries);
                    record_withheld(&mut desk, level, withheld.take());
                    records.into_iter().for_each(|body| desk.stage(level, body));
                    tries.compactions += 1;
                    tries.has_overflowed = false;
                }
                Attempt::Interrupted(_, _, Halt::HandOff)
                    if !tries.is_first_step || self.interrupt.shutdown.is_cancelled() =>
                {
                    desk.stage(
                        level,
                        Body::Retrying(self.retry(level, RetryReason::WorkerLost, tries)),
                    );
                    return Err(Halt::HandOff);
                }
                Attempt::Interrupted(reply, streamed, halt) => {
                    self.stage_reply(&mut desk, level, reply, streamed).await?;
                    return Err(match halt {
                        Halt::HandOff => {
                            Halt::Failed(Failure::new(FailureKind::TurnTooLong, REPLY_TOO_LONG))
                        }
                        halt => halt,
                    });
                }
                Attempt::Failed(error) => {
                    let provider_status = match &error {
                        Error::Retry(failure, _) | Error::Fatal(failure) => failure.provider_status,
                        Error::Overflow => None,
                    };
                    let pause = self.pause_before_retry(error, tries.failed + 1)?;
                    let retry = Retry {
                        provider_status,
                        retry_in_ms: Some(pause.as_millis() as u64),
                        ..self.retry(level, RetryReason::ModelError, tries)
                    };
                    desk.stage(level, Body::Retrying(retry));
                    desk.host.flush().await?;
                    drop(desk);
                    self.interrupt.or(tokio::time::sleep(pause)).await?;
                }
            }
        }
    }

    /// Stores all that comes before a request. A steer joins here, unless this request is to show
    /// whether leaving something out helps.
    async fn sit(
        &self,
        level: Level<'_>,
        withheld: Option<&Withheld>,
        tries: &mut Tries,
    ) -> Result<Sitting, Halt> {
        let desk = &mut *self.desk.take().await;
        self.void_loose_deltas(desk, level, tries);
        self.interrupt.check().await?;
        self.allowance(desk, level)?;
        if level.parent.is_none() && withheld.is_none() {
            desk.host.flush_and_take_steers(self.model).await?;
        } else {
            desk.host.flush().await?;
        }
        let mut conversation = desk.conversation(level).clone();
        if let Some(withheld) = withheld {
            conversation.withhold(withheld);
        }
        let output_schema = self.output_schema(desk, level);
        Ok(Sitting {
            conversation,
            is_repair: output_schema.is_some() && desk.host.fold().turn.repairs > 0,
            output_schema,
            allowance: self.allowance(desk, level)?,
            call_ids: desk.call_ids(),
        })
    }

    async fn attempt(
        &self,
        level: Level<'_>,
        sitting: Sitting,
        shown: &mut Shown,
        tries: &mut Tries,
    ) -> Result<Attempt, Halt> {
        let conversation = &sitting.conversation;
        let mut bulk = None;
        if level.parent.is_some() && shown::bytes(conversation, self.model) > BULKY_BYTES {
            bulk = Some(self.interrupt.or(self.rations.bulk()).await?);
        }
        let desk = self.desk.take().await;
        self.interrupt
            .or(shown.load(&*desk.host, conversation, self.model))
            .await??;
        drop(desk);
        let tools = match self.model.profile.typed_answers {
            TypedAnswers::WithoutTools if sitting.is_repair => Cow::default(),
            _ => self.tools.specs(level.depth),
        };
        let request = Request {
            model: self.model,
            system: &self.system_prompt(level),
            messages: &transcript::messages(conversation, shown, self.tools.has_sandbox),
            tools: &tools,
            effort: self.settings.reasoning_effort,
            output_schema: sitting.output_schema.as_ref(),
            thinking: self.settings.thinking_enabled,
            max_output_tokens: (sitting.allowance)
                .filter(|&left| left < self.model.output_reserve().into())
                .map(|left| left as u32),
            cache_key: &self.cache_key,
        };
        let attempt = self
            .request_or_summarise(level, request, &sitting, tries)
            .await;
        if bulk.is_some() {
            *shown = Shown::default();
        }
        attempt
    }

    async fn request_or_summarise(
        &self,
        level: Level<'_>,
        request: Request<'_>,
        sitting: &Sitting,
        tries: &mut Tries,
    ) -> Result<Attempt, Halt> {
        let messages = request.messages;
        if tries.compactions == 0
            && tokens::is_nearly_full(request, sitting.conversation.prompt_tokens())
        {
            match self.summarise(messages, 0, tries.refused_summary).await {
                // The prompt itself may still pass.
                Err(Halt::Failed(failure)) if failure.kind == FailureKind::ModelRejected => {}
                summary => return summary.map(Attempt::Summarised),
            }
        }
        match self
            .request(
                level,
                request,
                Streamed::new(sitting.call_ids.clone()),
                tries,
            )
            .await
        {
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

    /// One call, with what it writes passed to readers as it comes.
    async fn request(
        &self,
        level: Level<'_>,
        request: Request<'_>,
        mut streamed: Streamed,
        tries: &mut Tries,
    ) -> Attempt {
        let mut reply = Reply::default();
        let mut sink = |position: usize, block: &Block| {
            streamed.note_token();
            let is_hidden = matches!(block, Block::Thinking { .. }) && !request.thinking;
            if level.parent.is_none() && !is_hidden {
                streamed.pass_on(position, block, self.outlet);
            }
        };
        let called = self
            .interrupt
            .or(self
                .provider
                .call(request, &self.options, &mut reply, &mut sink))
            .await;
        streamed.finish();
        tries.has_loose_deltas |= streamed.has_passed_any();
        match called {
            Ok(Ok(())) => {
                if reply.stop == Some(StopReason::MaxOutputTokens)
                    && request.max_output_tokens.is_some()
                {
                    reply.stop = Some(StopReason::MaxTokens);
                }
                if reply.usage == Usage::default() {
                    reply.usage = tokens::estimate_usage(request, &reply);
                }
                Attempt::Replied(reply, streamed)
            }
            Ok(Err(error)) => {
                self.drop_unsent(level);
                Attempt::Failed(error)
            }
            Err(halt) => {
                // Providers report usage last, so a reply that is cut short would otherwise be free.
                if !reply.blocks.is_empty() {
                    reply.usage = tokens::estimate_usage(request, &reply);
                }
                reply.stop = None;
                Attempt::Interrupted(reply, streamed, halt)
            }
        }
    }

    /// A sub-agent streams nothing, and what is unsent meanwhile is its siblings' output.
    fn drop_unsent(&self, level: Level) {
        if level.parent.is_none() {
            self.outlet.take_unsent();
        }
    }

    /// Counts a failed try. The record must be staged, since it is what voids that try's deltas.
    fn retry(&self, level: Level, reason: RetryReason, tries: &mut Tries) -> Retry {
        self.drop_unsent(level);
        tries.has_loose_deltas = false;
        tries.failed += 1;
        Retry::at_once(reason, tries.failed + 1)
    }

    fn void_loose_deltas(&self, desk: &mut Desk, level: Level, tries: &mut Tries) {
        if tries.has_loose_deltas {
            desk.stage(
                level,
                Body::Retrying(self.retry(level, RetryReason::ModelError, tries)),
            );
        }
    }
}

fn record_withheld(desk: &mut Desk, level: Level, withheld: Option<Withheld>) {
    let Some(withheld) = withheld else { return };
    let warning = if desk.conversation(level).without_new_files().as_ref() == Some(&withheld) {
        Body::warning(WarningCode::InputNotShown, FILES_WITHHELD)
    } else {
        Body::warning(WarningCode::TextWithheld, WITHHELD)
    };
    desk.stage(level, Body::Withheld(withheld));
    desk.stage(level, warning);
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
