//! What one invocation's loop works with.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    config::Config,
    model::Model,
    resource::Skill,
    settings::Settings,
    turn::{Failure, FailureKind, StopReason},
};
use myelin_egress::Network;
use myelin_llm::{CallOptions, Error, Provider};

use crate::{
    Halt, Interrupt, Outlet, Rations, SharedDesk, Toolbox,
    desk::{Desk, Level},
};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

pub struct Agent<'a> {
    pub desk: SharedDesk<'a>,
    pub outlet: &'a dyn Outlet,
    pub interrupt: &'a Interrupt,
    pub config: &'a Config,
    pub settings: &'a Settings,
    pub model: &'a Model,
    pub provider: &'a dyn Provider,
    pub options: CallOptions,
    pub tools: Toolbox<'a>,
    /// What the sandbox has installed; `None` where there is no sandbox.
    pub inventory: Option<String>,
    /// `None` for a session that names no host.
    pub network: Option<Arc<Network>>,
    /// Those of its settings. A message's own are told with it.
    pub skills: Vec<Skill>,
    pub cache_key: String,
    pub rations: Rations,
}

impl Agent<'_> {
    /// A sub-agent leaves a step for each agent above it, so that they can still answer.
    pub(crate) fn steps_left(&self, desk: &Desk, level: Level) -> u32 {
        let turn = &desk.host.fold().turn;
        let max_steps = turn
            .budget
            .max_steps
            .unwrap_or(u32::MAX)
            .min(self.config.limits.max_steps);
        max_steps.saturating_sub(desk.spent(level).0 + level.depth)
    }

    /// How many tokens the turn may still spend, if it has a limit. Sub-agents' steps and tokens
    /// count too.
    pub(crate) fn allowance(&self, desk: &Desk, level: Level) -> Result<Option<u64>, Halt> {
        let turn = &desk.host.fold().turn;
        if self.steps_left(desk, level) == 0 {
            return Err(Halt::Limit(StopReason::MaxSteps));
        }
        match turn
            .budget
            .max_tokens
            .map(|limit| limit.saturating_sub(desk.spent(level).1))
        {
            Some(0) => Err(Halt::Limit(StopReason::MaxTokens)),
            left => Ok(left),
        }
    }

    /// How long to wait after a failed attempt, or the failure that ends the turn.
    pub(crate) fn pause_before_retry(&self, error: Error, attempt: u32) -> Result<Duration, Halt> {
        match error {
            Error::Retry(failure, asked) if attempt < self.config.limits.model_attempts => {
                let provider_status = failure.provider_status;
                tracing::warn!(
                    attempt,
                    provider_status,
                    "a model call failed and will be retried"
                );
                let backoff =
                    (FIRST_BACKOFF * (1 << (attempt - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
                Ok(asked.unwrap_or(backoff).min(LONGEST_BACKOFF))
            }
            Error::Retry(failure, _) | Error::Fatal(failure) => Err(Halt::Failed(failure)),
            Error::Overflow => {
                let message = "The message and instruction do not fit the model's context window. Send \
                    a shorter message, or attach the text as a file.";
                Err(Halt::Failed(Failure::new(
                    FailureKind::ContextOverflow,
                    message,
                )))
            }
        }
    }
}
