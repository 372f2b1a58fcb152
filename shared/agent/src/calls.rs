//! A call's three stages. It is begun at the desk, which stores that it may run; executed away from
//! it; and recorded at the desk again.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    content::{Call, CallOutcome, ToolResult},
    fold::OpenCall,
    log::{Body, ToolDelta, ToolPart},
    tools::{Invocation, Memory, SandboxAction, changes_workspace, is_task},
};
use myelin_sandbox::{Error, Sandbox};
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::{
    Agent, Halt, StepKind,
    desk::{Desk, Level},
    mcp,
    output::Output,
    results::overflow_path,
    toolbox::{LEVELS, Resolved},
    waits::output_of_answer,
    workspace::{self, Workbench},
};

const SANDBOX_STOPPED: &str = "The sandbox stopped during this call. The next call gets a new one, with \
    /workspace as last saved.";

/// A restore or a setup that takes longer is a step of its own, after which the call may no longer fit.
const SLOW_START: Duration = Duration::from_secs(30);

/// All that running a call takes.
enum Job<'a> {
    /// There is nothing to run.
    Answered(Output),
    SubAgent,
    Sandbox(Arc<dyn Sandbox>, SandboxAction),
    Mcp(&'a mcp::Tool, Map<String, Value>),
    Fetch(String),
    Memory(Memory),
}

impl<'a> Agent<'a> {
    pub(crate) async fn run_call(&self, level: Level<'_>, open: &OpenCall) -> Result<(), Halt> {
        let call = &open.call;
        let _mcp_slot = match self.tools.mcp.find(&call.name) {
            Some(_) => self.interrupt.or(self.rations.mcp_slot()).await?,
            None => None,
        };
        let _slot = match is_task(&call.name) {
            true => None,
            false => self.interrupt.or(self.rations.slot()).await?,
        };
        let job = self
            .begin(&mut *self.desk.take().await, level, open)
            .await?;
        let began = Instant::now();
        let mut changed = None;
        let mut output = match job {
            Job::Answered(output) => return self.record(level, call, output).await.map(drop),
            Job::SubAgent => self.run_sub_agent(level, call).await?,
            Job::Mcp(tool, input) => self.interrupt.or(self.tools.mcp.call(tool, input)).await?,
            Job::Fetch(url) => self.interrupt.or(Box::pin(self.web_fetch(&url))).await?,
            Job::Memory(request) => {
                let said = self.desk.take().await.host.remember(request).await?;
                said.map_or_else(Output::error, Output::text)
            }
            Job::Sandbox(sandbox, action) => {
                changed = changes_workspace(&call.name).then(|| sandbox.clone());
                self.act(level, call, &sandbox, action).await?
            }
        };
        output.duration = (!open.started).then(|| began.elapsed());
        let mut desk = self.record(level, call, output).await?;
        match changed {
            Some(sandbox) => desk.host.checkpoint(&sandbox).await,
            None => Ok(()),
        }
    }

    async fn begin(
        &self,
        desk: &mut Desk<'_>,
        level: Level<'_>,
        open: &OpenCall,
    ) -> Result<Job<'a>, Halt> {
        self.interrupt.check().await?;
        let call = &open.call;
        if let Some(output) = desk.answers.remove(&call.id).and_then(output_of_answer) {
            return Ok(Job::Answered(output));
        }
        let error = |text: String| Ok(Job::Answered(Output::error(text)));
        let job = match self.tools.resolve(call, level.depth) {
            Ok(Resolved::BuiltIn(Invocation::Task(_))) if level.depth + 1 >= LEVELS => {
                return error(format!(
                    "Agents nest at most {LEVELS} levels deep. Do this task yourself."
                ));
            }
            // A sub-agent's steps are all stored, so it goes on from the last of them.
            Ok(Resolved::BuiltIn(Invocation::Task(_))) if open.started => return Ok(Job::SubAgent),
            Ok(Resolved::BuiltIn(Invocation::Task(_))) => Job::SubAgent,
            _ if open.started => {
                let text = ToolResult::interrupted(&call.id).text();
                return Ok(Job::Answered(Output::new(CallOutcome::Interrupted, text)));
            }
            Ok(Resolved::BuiltIn(Invocation::Sandbox(action))) => {
                let step = StepKind::ToolCall {
                    timeout: workspace::timeout(&action),
                };
                desk.host.begin_step(step)?;
                let asked = Instant::now();
                let sandbox = desk.host.sandbox().await?;
                if asked.elapsed() > SLOW_START {
                    desk.host.begin_step(step)?;
                }
                Job::Sandbox(sandbox, action)
            }
            Ok(Resolved::BuiltIn(Invocation::WebFetch(fetch))) => {
                desk.host.begin_step(StepKind::ToolCall {
                    timeout: myelin_egress::FETCH_TIME,
                })?;
                Job::Fetch(fetch.url)
            }
            Ok(Resolved::BuiltIn(Invocation::Memory(request))) => Job::Memory(request),
            Ok(Resolved::Mcp(tool, input)) => {
                desk.host.begin_step(StepKind::ToolCall {
                    timeout: mcp::CALL_TIMEOUT,
                })?;
                Job::Mcp(tool, input)
            }
            Ok(Resolved::Client) => {
                return error("The client gave no result for this call.".to_owned());
            }
            Err(problem) => return error(problem),
        };
        // The call, and that it is about to run, are stored before it does.
        self.interrupt.check().await?;
        desk.stage(
            level,
            Body::ToolStarted {
                call_id: call.id.clone(),
            },
        );
        desk.host.flush().await?;
        Ok(job)
    }

    async fn act(
        &self,
        level: Level<'_>,
        call: &Call,
        sandbox: &Arc<dyn Sandbox>,
        action: SandboxAction,
    ) -> Result<Output, Halt> {
        let printed = |text: &str| {
            let delta = ToolDelta {
                call_id: call.id.clone(),
                part: ToolPart::Output,
                text: text.to_owned(),
            };
            self.outlet.tool(level.parent, delta);
        };
        let workbench = Workbench {
            sandbox: &**sandbox,
            interrupt: self.interrupt,
            rations: &self.rations,
            model: self.model,
            result_bytes: self.result_bytes(),
            overflow_path: overflow_path(&format!("{}.txt", call.id)),
            printed: &printed,
            network: self.network.as_deref(),
        };
        let acted = workspace::run(&workbench, action).await;
        self.outlet.take_unsent_of(&call.id);
        match acted? {
            Ok(output) => Ok(output),
            Err(Error::Refused(why)) => Ok(Output::error(why)),
            Err(Error::Fenced) => Err(Halt::Lost),
            Err(Error::Lost(error)) => {
                tracing::warn!(error, "the sandbox was lost during a call");
                self.desk.take().await.host.sandbox_lost(sandbox);
                Ok(Output::new(CallOutcome::Interrupted, SANDBOX_STOPPED))
            }
        }
    }
}
