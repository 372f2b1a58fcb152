//! The loop: run the calls that are open, or ask the model, until it answers without a call.

use futures::{FutureExt, future::BoxFuture};
use myelin_domain::{
    config::{Config, Model},
    log::{Block, Body, Call, Record, usage_of},
    session::Setup,
    turn::{Budget, PendingCall, StopReason},
};
use myelin_llm::{CallOptions, Client};

use crate::{Halt, Host, Interrupt, mcp::Mcp, transcript::Scope};

pub struct Agent<'a> {
    pub host: &'a mut dyn Host,
    pub interrupt: &'a Interrupt,
    pub config: &'a Config,
    pub model: &'a Model,
    pub llm: &'a Client,
    pub options: CallOptions,
    pub setup: &'a Setup,
    pub budget: Budget,
    pub mcp: &'a Mcp,
    /// What the sandbox has installed; `None` where there is no sandbox.
    pub inventory: Option<String>,
    pub cache_key: String,
}

/// What the records say should happen next in one conversation.
enum Step {
    Sample,
    Run(Vec<Call>),
    Finish(StopReason, String),
}

impl Agent<'_> {
    /// Takes the turn on from its last stored step. What it leaves staged belongs with the turn's last entry.
    pub async fn run(&mut self) -> Result<StopReason, Halt> {
        Ok(self.converse(Scope::default()).await?.0)
    }

    /// Gives the reason that the model stopped, and its last words.
    pub(crate) fn converse<'s>(
        &'s mut self,
        scope: Scope<'s>,
    ) -> BoxFuture<'s, Result<(StopReason, String), Halt>> {
        async move {
            loop {
                match self.next_step(scope) {
                    Step::Finish(stop, text) => return Ok((stop, text)),
                    Step::Sample => self.sample(scope).await?,
                    Step::Run(calls) => {
                        let pending = self.unasked(&calls);
                        if !pending.is_empty() {
                            return Err(Halt::Waiting(pending));
                        }
                        for call in &calls {
                            self.run_call(scope, call).await?;
                        }
                    }
                }
            }
        }
        .boxed()
    }

    fn next_step(&self, scope: Scope) -> Step {
        let records = self.host.turn_records();
        let is_reply =
            |record: &Record| scope.owns(record) && matches!(record.body, Body::Reply { .. });
        let Some(start) = records.iter().rposition(is_reply) else {
            return Step::Sample;
        };
        let mut stop = None;
        let mut text = String::new();
        let mut open = Vec::new();
        let mut called = false;
        for record in records[start..].iter().filter(|record| scope.owns(record)) {
            match &record.body {
                Body::Reply { stop: reason, .. } => stop = *reason,
                Body::Block {
                    block: Block::Text { text: more },
                    ..
                } => text.push_str(more),
                Body::Block {
                    block: Block::Call(call),
                    ..
                } => {
                    called = true;
                    open.push(call.clone());
                }
                Body::ToolResult(result) => open.retain(|call| call.id != result.call_id),
                _ => {}
            }
        }
        match stop {
            _ if !open.is_empty() => Step::Run(open),
            Some(stop) if !called => Step::Finish(stop, text),
            _ => Step::Sample,
        }
    }

    /// The calls that need the client, and that the turn has not waited for yet.
    fn unasked(&self, calls: &[Call]) -> Vec<PendingCall> {
        let needed = calls.iter().filter(|call| !self.was_asked(call));
        needed
            .filter_map(|call| {
                Some(PendingCall {
                    call_id: call.id.clone(),
                    needs: self.needs(call)?,
                })
            })
            .collect()
    }

    pub(crate) fn was_asked(&self, call: &Call) -> bool {
        self.host
            .turn_records()
            .iter()
            .any(|record| match &record.body {
                Body::Waiting { calls } => calls.iter().any(|asked| asked.call_id == call.id),
                _ => false,
            })
    }

    /// How many tokens the turn may still spend, if it has a limit. Sub-agents' steps and tokens count too.
    pub(crate) fn allowance(&self) -> Result<Option<u64>, Halt> {
        let records = self.host.turn_records();
        let steps = records
            .iter()
            .filter(|record| matches!(record.body, Body::Reply { .. }))
            .count();
        if steps
            >= self
                .budget
                .max_steps
                .unwrap_or(u32::MAX)
                .min(self.config.limits.max_steps) as usize
        {
            return Err(Halt::Limit(StopReason::MaxSteps));
        }
        match self
            .budget
            .max_tokens
            .map(|limit| limit.saturating_sub(usage_of(records).total()))
        {
            Some(0) => Err(Halt::Limit(StopReason::MaxTokens)),
            left => Ok(left),
        }
    }
}
