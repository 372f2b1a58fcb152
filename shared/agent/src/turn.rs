//! The loop: run the calls that are open, or ask the model, until it answers without a call.

use futures::{FutureExt, future::BoxFuture};
use myelin_domain::{fold::NextStep, log::Body, turn::StopReason};

use crate::{Agent, Halt, agent::Level};

const ASK_AGAIN: &str = "Your last reply had no text and no tool call. Give your answer now.";

impl Agent<'_> {
    /// Gives the reason that the model stopped, and its last words.
    pub(crate) fn converse<'s>(
        &'s mut self,
        level: Level<'s>,
    ) -> BoxFuture<'s, Result<(StopReason, String), Halt>> {
        async move {
            loop {
                match self.conversation(level).next_step() {
                    NextStep::Finish { stop, text } => return Ok((stop, text)),
                    NextStep::AskAgain if self.allowance(level).is_err() => {
                        return Ok((StopReason::EndTurn, String::new()));
                    }
                    NextStep::NoAnswer => return Ok((StopReason::EndTurn, String::new())),
                    NextStep::AskModel => self.sample(level).await?,
                    NextStep::AskAgain => {
                        self.stage(
                            level,
                            Body::Notice {
                                text: ASK_AGAIN.to_owned(),
                            },
                        );
                        self.sample(level).await?;
                    }
                    NextStep::RunCalls(open) => {
                        let unasked = open.iter().filter(|open| !open.asked);
                        let calls = self.tools.pending(unasked.map(|open| &open.call));
                        if !calls.is_empty() {
                            return Err(Halt::Waiting {
                                reply: Vec::new(),
                                calls,
                            });
                        }
                        for open in &open {
                            self.run_call(level, open).await?;
                        }
                    }
                }
            }
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use myelin_domain::{content::CallOutcome, testing::prompt, turn::WarningCode};

    use super::*;
    use crate::testing::{MemoryHost, Scripted, calls_task, cut_off, refusal, rejected, run, says};

    #[tokio::test]
    async fn a_blank_reply_is_asked_for_once_more() {
        for (second, warnings) in [("Here.", vec![]), (" ", vec![WarningCode::NoAnswer])] {
            let mut host = MemoryHost::with([prompt("Go")]);
            let model = Scripted::new([says(""), says(second)]);
            assert_eq!(run(&mut host, &model).await.unwrap(), StopReason::EndTurn);
            assert_eq!(host.warnings(), warnings);
            assert!(model.requests()[1].contains(ASK_AGAIN));
        }
    }

    #[tokio::test]
    async fn a_parent_is_told_how_its_sub_agent_ended() {
        let cases = [
            (vec![says("Twelve.")], CallOutcome::Succeeded, "Twelve."),
            (vec![cut_off("Twel")], CallOutcome::Failed, "cut off"),
            (vec![refusal("No.")], CallOutcome::Failed, "refused"),
            (vec![says(""), says("")], CallOutcome::Failed, "no answer"),
            (vec![rejected()], CallOutcome::Failed, "Rejected."),
        ];
        for (child, outcome, words) in cases {
            let mut host = MemoryHost::with([prompt("Go")]);
            let model = Scripted::new(
                [calls_task()]
                    .into_iter()
                    .chain(child)
                    .chain([says("Done.")]),
            );
            assert_eq!(run(&mut host, &model).await.unwrap(), StopReason::EndTurn);
            let result = &host.results()[0];
            assert!(
                result.outcome == outcome && result.text().contains(words),
                "{result:?}"
            );
        }
    }
}
