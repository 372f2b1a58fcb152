//! A call's three stages. It is begun with the host, which stores that it may run; executed without
//! the host; and recorded with the host again.

use std::sync::Arc;

use myelin_domain::{
    content::{Block, Call, CallOutcome, ToolResult},
    fold::{OpenCall, Said},
    log::Body,
    tools::{Invocation, SandboxAction, changes_workspace},
    turn::{Answer, FailureKind, StopReason},
};

use myelin_sandbox::{Error, Sandbox};
use serde_json::{Map, Value};

use crate::{
    Agent, Halt, Interrupt, StepKind,
    agent::Level,
    mcp::{self, Mcp},
    output::{Enclosure, Output},
    toolbox::{LEVELS, Resolved},
    workspace::{self, ReadLimits},
};

enum Begun<'a> {
    /// There is nothing to run.
    Answered(Output),
    SubAgent,
    Job(Job<'a>),
}

/// All that running a call takes.
enum Job<'a> {
    Sandbox(Arc<dyn Sandbox>, SandboxAction, ReadLimits),
    Mcp(&'a Mcp, &'a mcp::Tool, Map<String, Value>),
}

impl Job<'_> {
    async fn execute(self, interrupt: &Interrupt) -> Result<Result<Output, Error>, Halt> {
        match self {
            Job::Sandbox(sandbox, action, limits) => {
                workspace::run(action, &*sandbox, limits, interrupt).await
            }
            Job::Mcp(mcp, tool, input) => interrupt.or(mcp.call(tool, input)).await.map(Ok),
        }
    }
}

impl<'a> Agent<'a> {
    pub(crate) async fn run_call(&mut self, level: Level<'_>, open: &OpenCall) -> Result<(), Halt> {
        let call = &open.call;
        let output = match self.begin(level, open).await? {
            Begun::Answered(output) => return self.record(level, call, output).await,
            Begun::SubAgent => self.run_sub_agent(level, call).await?,
            Begun::Job(job) => match job.execute(self.interrupt).await? {
                Ok(output) => output,
                Err(error) => self.explain_sandbox_error(error)?,
            },
        };
        let output = self.shorten(call, output).await?;
        self.record(level, call, output).await?;

        if changes_workspace(&call.name) {
            self.host.checkpoint().await?;
        }
        Ok(())
    }

    async fn begin(&mut self, level: Level<'_>, open: &OpenCall) -> Result<Begun<'a>, Halt> {
        self.interrupt.check().await?;
        let call = &open.call;
        if open.asked
            && let Some(output) = output_of_answer(self.host.answer(&call.id).await?)
        {
            return Ok(Begun::Answered(output));
        }
        let error = |text: String| Ok(Begun::Answered(Output::error(text)));
        let begun = match self.tools.resolve(call) {
            Ok(Resolved::BuiltIn(Invocation::Task(_))) if level.depth + 1 >= LEVELS => {
                return error(format!(
                    "Agents nest at most {LEVELS} levels deep. Do this task yourself."
                ));
            }
            // A sub-agent's steps are all stored, so it goes on from the last of them.
            Ok(Resolved::BuiltIn(Invocation::Task(_))) if open.started => {
                return Ok(Begun::SubAgent);
            }
            Ok(Resolved::BuiltIn(Invocation::Task(_))) => Begun::SubAgent,
            _ if open.started => {
                let text = ToolResult::interrupted(&call.id).text();
                return Ok(Begun::Answered(Output::new(CallOutcome::Interrupted, text)));
            }
            Ok(Resolved::BuiltIn(Invocation::Sandbox(action))) => {
                self.host.begin_step(StepKind::ToolCall {
                    timeout: workspace::timeout(&action),
                })?;
                let limits = ReadLimits {
                    shows_images: self.model.profile.vision,
                    shows_pdfs: self.model.profile.pdf,
                    text_bytes: self.result_bytes(),
                };
                Begun::Job(Job::Sandbox(self.host.sandbox().await?, action, limits))
            }
            Ok(Resolved::Mcp(tool, input)) => {
                self.host.begin_step(StepKind::ToolCall {
                    timeout: mcp::CALL_TIMEOUT,
                })?;
                Begun::Job(Job::Mcp(self.tools.mcp, tool, input))
            }
            Ok(Resolved::Client) => {
                return error("The client gave no result for this call.".to_owned());
            }
            Err(problem) => return error(problem),
        };
        // The call, and that it is about to run, are stored before it does.
        self.interrupt.check().await?;
        self.stage(
            level,
            Body::ToolStarted {
                call_id: call.id.clone(),
            },
        );
        self.host.flush().await?;
        Ok(begun)
    }

    /// Only a whole answer is a success. Trouble with the sub-agent's model is the parent's to judge.
    async fn run_sub_agent(&mut self, level: Level<'_>, call: &Call) -> Result<Output, Halt> {
        let child = Level {
            parent: Some(&call.id),
            depth: level.depth + 1,
        };
        let problem = match self.converse(child).await {
            Ok((StopReason::EndTurn, text)) if !text.is_empty() => return Ok(Output::text(text)),
            Ok((StopReason::EndTurn, _)) => "gave no answer.".to_owned(),
            Ok((StopReason::Refusal, _)) => "refused the task.".to_owned(),
            Ok((StopReason::MaxOutputTokens | StopReason::MaxTokens | StopReason::MaxSteps, _))
            | Err(Halt::Limit(StopReason::MaxSteps)) => {
                "was cut off by a limit before it finished.".to_owned()
            }
            Err(Halt::Failed(failure)) if is_about_one_conversation(failure.kind) => {
                format!("failed. {}", failure.message)
            }
            Err(halt) => return Err(halt),
        };
        let mut text = format!("The sub-agent {problem}");
        let mut written = Vec::new();
        for item in self.conversation(child).items() {
            if let Said::Reply { blocks, .. } = &item.said {
                written.extend(
                    blocks
                        .iter()
                        .filter_map(Block::text)
                        .filter(|text| !text.trim().is_empty()),
                );
            }
        }
        if !written.is_empty() {
            text = format!("{text} What it wrote:\n\n{}", written.join("\n\n"));
        }
        Ok(Output::error(text))
    }

    fn explain_sandbox_error(&mut self, error: Error) -> Result<Output, Halt> {
        match error {
            Error::Refused(why) => Ok(Output::error(why)),
            Error::Fenced => Err(Halt::Lost),
            Error::Lost(error) => {
                tracing::warn!(error, "the sandbox was lost during a call");
                self.host.sandbox_lost();
                let text = "The sandbox stopped during this call. The next call gets a new one, with \
                    /workspace as last saved.";
                Ok(Output::new(CallOutcome::Interrupted, text))
            }
        }
    }
}

/// `None` is an approval, after which the call runs.
fn output_of_answer(answer: Option<Answer>) -> Option<Output> {
    Some(match answer {
        Some(Answer::Approval { approve: true, .. }) => return None,
        Some(Answer::Approval {
            approve: false,
            reason,
        }) => {
            let reason = reason
                .map(|reason| format!(" Their reason: {reason}"))
                .unwrap_or_default();
            Output::new(
                CallOutcome::Denied,
                format!("The user denied this call, so it did not run.{reason}"),
            )
        }
        Some(Answer::Result {
            content,
            is_error,
            files,
        }) => Output {
            text: content,
            outcome: if is_error {
                CallOutcome::Failed
            } else {
                CallOutcome::Succeeded
            },
            enclosures: files.into_iter().map(Enclosure::Upload).collect(),
        },
        None => Output::new(
            CallOutcome::NotRun,
            "The client's answer to this call is missing, so it did not run.",
        ),
    })
}

fn is_about_one_conversation(failure: FailureKind) -> bool {
    match failure {
        FailureKind::ModelError
        | FailureKind::ModelAuth
        | FailureKind::ModelQuota
        | FailureKind::ModelRejected
        | FailureKind::ContextOverflow
        | FailureKind::RepeatedCall => true,
        FailureKind::SandboxError
        | FailureKind::WorkerLost
        | FailureKind::WaitExpired
        | FailureKind::TurnTooLong
        | FailureKind::InvalidOutput
        | FailureKind::UnknownModel => false,
    }
}
