//! The end of a turn: an answer that meets its schema, or a warning that there is none.

use myelin_domain::{
    log::Body,
    output_schema::read_answer,
    turn::{Failure, FailureKind, StopReason, WarningCode},
};
use serde_json::Value;

use crate::{Agent, Halt, agent::Level};

const REPAIRS: u32 = 2;
const NO_ANSWER: &str = "The model finished without giving an answer.";

#[derive(Debug)]
pub struct Completion {
    pub stop: StopReason,
    /// The validated answer, in a turn that has a schema.
    pub output: Option<Value>,
}

impl Agent<'_> {
    /// Takes the turn on from its last stored step. It may leave records staged.
    pub async fn run(&mut self) -> Result<Completion, Halt> {
        let level = Level::default();
        loop {
            let (stop, text) = self.converse(level).await?;
            let is_whole = stop == StopReason::EndTurn;
            let Some(schema) = self.output_schema(level).filter(|_| is_whole).cloned() else {
                if is_whole
                    && text.is_empty()
                    && !self
                        .host
                        .fold()
                        .has_warned(WarningCode::NoAnswer, NO_ANSWER)
                {
                    self.stage(level, Body::warning(WarningCode::NoAnswer, NO_ANSWER));
                }
                return Ok(Completion { stop, output: None });
            };
            // A tenant's schema can be slow to check, and the lease must be kept meanwhile.
            let checking = tokio::task::spawn_blocking(move || read_answer(&schema, &text));
            let checked = self.interrupt.or(checking).await?;
            match checked.unwrap_or_else(|_| Err("it could not be checked".to_owned())) {
                Ok(output) => {
                    return Ok(Completion {
                        stop,
                        output: Some(output),
                    });
                }
                Err(fault) => self.ask_for_repair(&fault)?,
            }
        }
    }

    /// A sub-agent answers its parent, in words.
    pub(crate) fn output_schema(&self, level: Level) -> Option<&Value> {
        let own = self.host.fold().turn.output_schema.as_ref();
        own.or(self.settings.output_schema.as_ref())
            .filter(|_| level.parent.is_none())
    }

    fn ask_for_repair(&mut self, fault: &str) -> Result<(), Halt> {
        let level = Level::default();
        if self.host.fold().turn.repairs >= REPAIRS {
            let message = format!(
                "After {REPAIRS} repairs the answer still does not match the output_schema: {fault}."
            );
            return Err(Halt::Failed(Failure::new(
                FailureKind::InvalidOutput,
                message,
            )));
        }
        self.allowance(level)?;
        let text = format!(
            "Your answer was not accepted: {}. Answer again, with only one JSON value that matches the schema.",
            myelin_domain::text::quote(fault)
        );
        self.stage(level, Body::Repair { text });
        Ok(())
    }
}
