//! Running a sub-agent, and what its parent is told of how that went.

use myelin_domain::{
    content::{Block, Call},
    fold::{Conversation, Said},
    turn::{FailureKind, StopReason},
};

use crate::{Agent, Halt, desk::Level, output::Output};

impl Agent<'_> {
    /// Only a whole answer is a success. Trouble with the sub-agent's model is the parent's to judge.
    pub(crate) async fn run_sub_agent(
        &self,
        level: Level<'_>,
        call: &Call,
    ) -> Result<Output, Halt> {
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
        Ok(unfinished(
            self.desk.take().await.conversation(child),
            &problem,
        ))
    }
}

/// `problem` completes "The sub-agent …".
pub(crate) fn unfinished(conversation: &Conversation, problem: &str) -> Output {
    let mut written = Vec::new();
    for item in conversation.items() {
        if let Said::Reply { blocks, .. } = &item.said {
            written.extend(
                blocks
                    .iter()
                    .filter_map(Block::text)
                    .filter(|text| !text.trim().is_empty()),
            );
        }
    }
    let mut text = format!("The sub-agent {problem}");
    if !written.is_empty() {
        text = format!("{text} What it wrote:\n\n{}", written.join("\n\n"));
    }
    Output::error(text)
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
