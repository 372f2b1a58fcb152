//! The end of a turn: an answer that meets its schema, or a warning that there is none.

use myelin_domain::{
    json::RawJson,
    log::Body,
    output_schema::read_answer,
    turn::{Failure, FailureKind, StopReason, WarningCode},
};
use serde_json::Value;

use crate::{
    Agent, Halt,
    desk::{Desk, Level},
};

const REPAIRS: u32 = 2;
const NO_ANSWER: &str = "The model finished without giving an answer.";

#[derive(Debug)]
pub struct Completion {
    pub stop: StopReason,
    /// The validated answer, in a turn that has a schema.
    pub output: Option<RawJson>,
}

impl Agent<'_> {
    /// Takes the turn on from its last stored step. It may leave records staged.
    pub async fn run(&self) -> Result<Completion, Halt> {
        let ending = self.work().await;
        let mut desk = self.desk.take().await;
        let held = std::mem::take(&mut desk.held);
        if let Err(Halt::Waiting { calls, .. }) = ending {
            return Err(Halt::Waiting { reply: held, calls });
        }
        held.into_iter().for_each(|record| desk.host.stage(record));
        ending
    }

    async fn work(&self) -> Result<Completion, Halt> {
        let level = Level::default();
        self.read_answers().await?;
        loop {
            let (stop, text) = self.converse(level).await?;
            let desk = &mut *self.desk.take().await;
            let is_whole = stop == StopReason::EndTurn;
            let Some(schema) = self.output_schema(desk, level).filter(|_| is_whole) else {
                if is_whole
                    && text.is_empty()
                    && !desk
                        .host
                        .fold()
                        .has_warned(WarningCode::NoAnswer, NO_ANSWER)
                {
                    desk.stage(level, Body::warning(WarningCode::NoAnswer, NO_ANSWER));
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
                        output: Some(RawJson::of(&output)),
                    });
                }
                Err(fault) => self.ask_for_repair(desk, &fault)?,
            }
        }
    }

    /// A sub-agent answers its parent, in words.
    pub(crate) fn output_schema(&self, desk: &Desk, level: Level) -> Option<Value> {
        let own = desk.host.fold().turn.output_schema.as_ref();
        own.or(self.settings.output_schema.as_ref())
            .filter(|_| level.parent.is_none())
            .cloned()
    }

    fn ask_for_repair(&self, desk: &mut Desk, fault: &str) -> Result<(), Halt> {
        let level = Level::default();
        if desk.host.fold().turn.repairs >= REPAIRS {
            let message = format!(
                "After {REPAIRS} repairs the answer still does not match the output_schema: {fault}."
            );
            return Err(Halt::Failed(Failure::new(
                FailureKind::InvalidOutput,
                message,
            )));
        }
        self.allowance(desk, level)?;
        let text = format!(
            "Your answer was not accepted: {}. Answer again, with only one JSON value that matches the schema.",
            myelin_domain::text::quote(fault)
        );
        desk.stage(level, Body::Repair { text });
        Ok(())
    }
}
