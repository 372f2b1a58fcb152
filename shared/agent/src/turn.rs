//! The loop: run the calls that are open, or ask the model, until it answers without a call.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use myelin_domain::{
    fold::{NextStep, OpenCall},
    limits::CALLS_AT_ONCE,
    log::Body,
    tools::is_task,
    turn::StopReason,
};

use crate::{Agent, Halt, Shown, desk::Level};

const ASK_AGAIN: &str = "Your last reply had no text and no tool call. Give your answer now.";

impl Agent<'_> {
    /// Gives the reason that the model stopped, and its last words.
    pub(crate) fn converse<'s>(
        &'s self,
        level: Level<'s>,
    ) -> BoxFuture<'s, Result<(StopReason, String), Halt>> {
        async move {
            let mut shown = Shown::default();
            loop {
                let mut desk = self.desk.take().await;
                match desk.conversation(level).next_step() {
                    NextStep::Finish { stop, text } => return Ok((stop, text)),
                    NextStep::AskAgain if self.allowance(&desk, level).is_err() => {
                        return Ok((StopReason::EndTurn, String::new()));
                    }
                    NextStep::NoAnswer => return Ok((StopReason::EndTurn, String::new())),
                    NextStep::AskModel => {}
                    NextStep::AskAgain => desk.stage(
                        level,
                        Body::Notice {
                            text: ASK_AGAIN.to_owned(),
                        },
                    ),
                    NextStep::RunCalls(open) => {
                        let calls = self.still_needed(&desk, level, &open);
                        if !calls.is_empty() {
                            return Err(Halt::Waiting {
                                reply: Vec::new(),
                                calls,
                            });
                        }
                        drop(desk);
                        if open.iter().any(|open| is_task(&open.call.name)) {
                            // Sub-agents need the memory.
                            shown = Shown::default();
                        }
                        self.run_calls(level, &open).await?;
                        continue;
                    }
                }
                drop(desk);
                self.sample(level, &mut shown).await?;
            }
        }
        .boxed()
    }

    /// Neighbours that change nothing, and sub-agents, run together. When one halts, the others still
    /// go as far as they can, so that none of their work is lost.
    async fn run_calls(&self, level: Level<'_>, open: &[OpenCall]) -> Result<(), Halt> {
        let can_overlap = |open: &OpenCall| self.tools.can_overlap(&open.call);
        let groups: Vec<_> = open
            .chunk_by(|one, next| can_overlap(one) && can_overlap(next))
            .collect();
        for group in groups {
            let calls: Vec<_> = group
                .iter()
                .map(|open| self.run_among(level, open, group.len()).boxed())
                .collect();
            let mut running = stream::iter(calls).buffer_unordered(CALLS_AT_ONCE);
            let mut halted = None;
            while let Some(ran) = running.next().await {
                match (ran, halted.take()) {
                    (Err(Halt::Lost), _) => return Err(Halt::Lost),
                    (Err(halt), Some(earlier)) => halted = Some(Halt::and(earlier, halt)),
                    (ran, earlier) => halted = ran.err().or(earlier),
                }
            }
            halted.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn run_among(&self, level: Level<'_>, open: &OpenCall, count: usize) -> Result<(), Halt> {
        self.run_call(level, open).await?;
        if count > 1 {
            // The step's next write may be as far off as its slowest call.
            self.desk.take().await.host.flush().await?;
        }
        Ok(())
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
