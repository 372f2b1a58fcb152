//! What the turn needs from the client, and what becomes of its calls once a wait is over.

use futures::future::try_join_all;
use myelin_domain::{
    content::{CallOutcome, ToolResult},
    fold::OpenCall,
    turn::{Answer, Needs, PendingCall},
};

use crate::{
    Agent, Halt,
    desk::{Desk, Level},
    output::{Enclosure, Output},
    sub_agents::unfinished,
    toolbox::Resolved,
};

const SENT_A_MESSAGE: &str =
    "This call was not run, because the user sent a message instead of answering.";

impl Agent<'_> {
    /// Those of a step's calls that cannot go on without the client. A client's tool that needs
    /// approval waits twice: for that, and then for its result.
    pub(crate) fn still_needed(
        &self,
        desk: &Desk,
        level: Level,
        open: &[OpenCall],
    ) -> Vec<PendingCall> {
        let pending = |OpenCall {
                           call,
                           asked,
                           started,
                           ..
                       }: &OpenCall| {
            let is_approved = matches!(
                desk.answers.get(&call.id),
                Some(Answer::Approval { approve: true, .. })
            );
            let is_clients =
                || matches!(self.tools.resolve(call, level.depth), Ok(Resolved::Client));
            match asked {
                None => self.tools.pending(call, level.depth),
                Some(_) if is_approved && is_clients() => Some(PendingCall {
                    call_id: call.id.clone(),
                    needs: Needs::Result,
                }),
                // The steer that ended its wait has been taken back.
                Some(needs) if !started && !desk.answers.contains_key(&call.id) => {
                    Some(PendingCall {
                        call_id: call.id.clone(),
                        needs: *needs,
                    })
                }
                Some(_) => None,
            }
        };
        open.iter().filter_map(pending).collect()
    }

    /// If an answer is missing, a steer has ended the wait.
    pub(crate) async fn read_answers(&self) -> Result<(), Halt> {
        let mut desk = self.desk.take().await;
        let host = &*desk.host;
        let fold = host.fold();
        let waited: Vec<_> = fold
            .open_calls()
            .map(|(_, open)| open)
            .filter(|open| open.asked.is_some() && !open.started)
            .collect();

        let answered = waited.iter().filter(|open| open.answered);
        let asked: Vec<_> = answered
            .filter_map(|open| Some((open.call.id.clone(), open.asked?)))
            .collect();
        let reads: Vec<_> = asked
            .iter()
            .map(|(call_id, kind)| host.answer(call_id, *kind))
            .collect();
        let answers = try_join_all(reads).await?;
        let is_abandoned =
            answers.iter().flatten().count() < waited.len() && host.is_steer_pending();
        let given = asked.into_iter().zip(answers);
        desk.answers = given
            .filter_map(|((call_id, _), answer)| Some((call_id, answer?)))
            .collect();
        drop(desk);
        if is_abandoned {
            self.close_open_calls().await?;
        }
        Ok(())
    }

    /// Nothing more runs, but what the client did answer, and what sub-agents wrote, is kept.
    async fn close_open_calls(&self) -> Result<(), Halt> {
        loop {
            let mut desk = self.desk.take().await;
            let Some((parent, open)) = desk.host.fold().open_calls().next() else {
                return Ok(());
            };
            let (parent, open) = (parent.map(str::to_owned), open.clone());
            let answered = desk
                .answers
                .remove(&open.call.id)
                .and_then(output_of_answer);
            let output = match (
                answered,
                desk.host.fold().conversation_under(Some(&open.call.id)),
            ) {
                (Some(output), _) => output,
                (None, Some(sub_agent)) => {
                    unfinished(sub_agent, "was stopped by a message from the user.")
                }
                (None, None) if open.started => Output::new(
                    CallOutcome::Interrupted,
                    ToolResult::interrupted(&open.call.id).text(),
                ),
                (None, None) => Output::new(CallOutcome::NotRun, SENT_A_MESSAGE),
            };
            drop(desk);
            let level = Level {
                parent: parent.as_deref(),
                ..Level::default()
            };
            drop(self.record(level, &open.call, output).await?);
        }
    }
}

/// `None` for an approval, after which the call runs.
pub(crate) fn output_of_answer(answer: Answer) -> Option<Output> {
    match answer {
        Answer::Approval { approve: true, .. } => None,
        Answer::Approval {
            approve: false,
            reason,
        } => {
            let reason = reason
                .map(|reason| format!(" Their reason: {reason}"))
                .unwrap_or_default();
            let text = format!("The user denied this call, so it did not run.{reason}");
            Some(Output::new(CallOutcome::Denied, text).whole())
        }
        Answer::Result {
            content,
            is_error,
            files,
        } => {
            let outcome = if is_error {
                CallOutcome::Failed
            } else {
                CallOutcome::Succeeded
            };
            Some(Output {
                enclosures: files.into_iter().map(Enclosure::Upload).collect(),
                ..Output::new(outcome, content).whole()
            })
        }
    }
}
