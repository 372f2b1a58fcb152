//! Which tools a conversation has, and how a call is stored, run once, and answered.

mod workspace;

use std::{sync::LazyLock, time::Duration};

use myelin_domain::{
    config::seconds,
    log::{Body, Call, INTERRUPTED, Image, Record, ToolResult},
    session::ToolSpec,
    text::clip,
    turn::{Answer, Needs},
};
use myelin_sandbox::{Error, chunks_of, protocol::WORKSPACE};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Agent, Halt, compact, mcp, transcript::Scope};

/// The session's own conversation and two levels of sub-agents below it.
const LEVELS: u32 = 3;
const RESULT_BYTES: usize = 30_000;

/// What a tool gave. A failure is a result too: the model reads it and decides what to do.
pub(crate) struct Output {
    pub text: String,
    pub is_error: bool,
    pub image: Option<Image>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            is_error: false,
            image: None,
        }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::text(text)
        }
    }
}

fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let input_schema = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        input_schema,
    }
}

static TASK: LazyLock<ToolSpec> = LazyLock::new(|| {
    let description = "Give a self-contained task to a sub-agent, which has your tools and workspace but none of this \
        conversation. Returns its final answer.";
    spec(
        "task",
        description,
        json!({"prompt": {"type": "string"}}),
        &["prompt"],
    )
});

pub fn changes_workspace(tool: &str) -> bool {
    matches!(tool, "bash" | "write_file" | "edit_file")
}

fn arguments<T: for<'a> Deserialize<'a>>(input: Map<String, Value>) -> Result<T, String> {
    serde_json::from_value(input.into()).map_err(|error| error.to_string())
}

enum Tool<'a> {
    Workspace(workspace::Action),
    Task(String),
    Mcp(&'a mcp::Tool, Map<String, Value>),
    Client,
}

impl<'a> Agent<'a> {
    pub(crate) fn tool_specs(&self, scope: Scope) -> Vec<ToolSpec> {
        let in_sandbox = workspace::SPECS.iter().filter(|_| self.inventory.is_some());
        let task = (scope.depth + 1 < LEVELS).then(|| &*TASK);
        let all = in_sandbox
            .chain(task)
            .chain(&self.setup.tools)
            .chain(self.mcp.specs());
        all.filter(|_| self.model.tools).cloned().collect()
    }

    /// The tool that a call means, or what to tell the model instead.
    fn resolve(&self, call: &Call) -> Result<Tool<'a>, String> {
        let input = call.input().map_err(|error| {
            format!("The call did not run: its arguments are not a JSON object ({error}).")
        })?;
        let invalid = |problem| format!("The call did not run: {problem}.");
        #[derive(Deserialize)]
        struct Task {
            prompt: String,
        }
        match call.name.as_str() {
            "task" => match arguments::<Task>(input).map_err(invalid)?.prompt {
                prompt if prompt.trim().is_empty() => Err(invalid("`prompt` is empty".into())),
                prompt => Ok(Tool::Task(prompt)),
            },
            name if workspace::SPECS.iter().any(|spec| spec.name == name) => match self.inventory {
                Some(_) => workspace::Action::parse(name, input)
                    .map(Tool::Workspace)
                    .map_err(invalid),
                None => Err(invalid("this deployment has no sandbox".into())),
            },
            name if self.setup.tools.iter().any(|tool| tool.name == name) => Ok(Tool::Client),
            name => self
                .mcp
                .find(name)
                .map(|tool| Tool::Mcp(tool, input))
                .ok_or_else(|| format!("There is no tool named {name}.")),
        }
    }

    /// What a call needs from the client before it can have a result. It is the same at every depth.
    pub(crate) fn needs(&self, call: &Call) -> Option<Needs> {
        let tool = self.resolve(call).ok()?;
        let is_named = |rule: &String| {
            *rule == call.name
                || matches!(tool, Tool::Mcp(tool, _) if self.mcp.is_covered(tool, rule))
        };
        match tool {
            Tool::Client => Some(Needs::Result),
            _ => self
                .setup
                .require_approval
                .iter()
                .any(is_named)
                .then_some(Needs::Approval),
        }
    }

    pub(crate) async fn run_call(&mut self, scope: Scope<'_>, call: &Call) -> Result<(), Halt> {
        self.interrupt.check().await?;
        let answer = if self.was_asked(call) {
            self.host.answer(&call.id).await?
        } else {
            None
        };
        let is_start = |record: &Record| matches!(&record.body, Body::ToolStarted { call_id } if *call_id == call.id);
        let has_started = self.host.turn_records().iter().any(is_start);
        let output = match (self.resolve(call), answer) {
            (_, Some(Answer::Result { content, is_error })) => Output {
                is_error,
                ..Output::text(content)
            },
            (
                _,
                Some(Answer::Approval {
                    approve: false,
                    reason,
                }),
            ) => {
                let reason = reason
                    .map(|reason| format!(" Their reason: {reason}"))
                    .unwrap_or_default();
                Output::error(format!(
                    "The user denied this call, so it did not run.{reason}"
                ))
            }
            (_, None) if self.was_asked(call) => {
                Output::error("The client's answer to this call is missing, so it did not run.")
            }
            (Ok(Tool::Task(_)), _) if scope.depth + 1 >= LEVELS => Output::error(format!(
                "Agents nest at most {LEVELS} levels deep. Do this task yourself."
            )),
            // A sub-agent's steps are all stored, so it goes on from the last of them.
            (Ok(Tool::Task(prompt)), _) => {
                if !has_started {
                    self.start(scope, call).await?;
                }
                let child = Scope {
                    parent: Some(&call.id),
                    task: Some(&prompt),
                    depth: scope.depth + 1,
                };
                let (_, answer) = self.converse(child).await?;
                self.shorten(call, Output::text(answer)).await?
            }
            _ if has_started => Output::error(INTERRUPTED),
            (Ok(Tool::Workspace(action)), _) => self.run_in_sandbox(scope, call, action).await?,
            (Ok(Tool::Mcp(tool, input)), _) => {
                self.hand_off_unless_time_for(mcp::CALL_TIMEOUT)?;
                self.start(scope, call).await?;
                let output = self.interrupt.or(self.mcp.call(tool, input)).await?;
                self.shorten(call, output).await?
            }
            (Ok(Tool::Client), _) => unreachable!("a client's tool is always waited for first"),
            (Err(problem), _) => Output::error(problem),
        };
        let Output {
            text: content,
            is_error,
            image,
        } = output;
        let result = ToolResult {
            call_id: call.id.clone(),
            content,
            is_error,
            image: image.filter(|_| self.model.vision),
        };
        self.host
            .stage(Record::under(scope.parent, Body::ToolResult(result)));
        if changes_workspace(&call.name) {
            self.host.checkpoint().await?;
        }
        Ok(())
    }

    fn hand_off_unless_time_for(&mut self, step: Duration) -> Result<(), Halt> {
        if self.host.should_hand_off(step, false) {
            Err(Halt::HandOff)
        } else {
            Ok(())
        }
    }

    /// The call, and that it is about to run, are stored before it does.
    async fn start(&mut self, scope: Scope<'_>, call: &Call) -> Result<(), Halt> {
        self.interrupt.check().await?;
        self.host.stage(Record::under(
            scope.parent,
            Body::ToolStarted {
                call_id: call.id.clone(),
            },
        ));
        self.host.flush().await
    }

    async fn run_in_sandbox(
        &mut self,
        scope: Scope<'_>,
        call: &Call,
        action: workspace::Action,
    ) -> Result<Output, Halt> {
        self.hand_off_unless_time_for(seconds(action.timeout_seconds()))?;
        let sandbox = self.host.sandbox().await?;
        self.start(scope, call).await?;
        match self
            .interrupt
            .or(action.run(&*sandbox, self.model.vision, self.result_bytes()))
            .await?
        {
            Ok(output) => self.shorten(call, output).await,
            Err(Error::Refused(why)) => Ok(Output::error(why)),
            Err(Error::Fenced) => Err(Halt::Lost),
            Err(Error::Lost(error)) => {
                tracing::warn!(error, "the sandbox was lost during a call");
                self.host.sandbox_lost();
                Ok(Output::error(
                    "The sandbox stopped during this call. The next call gets a new one, with /workspace as last saved.",
                ))
            }
        }
    }

    fn result_bytes(&self) -> usize {
        RESULT_BYTES.min(compact::room(self.model) / 4 * compact::BYTES_PER_TOKEN)
    }

    /// Keeps the head and tail of a long output, and saves the whole where the agent can read it.
    async fn shorten(&mut self, call: &Call, output: Output) -> Result<Output, Halt> {
        if output.text.len() <= self.result_bytes() {
            return Ok(output);
        }
        let mut text = clip(&output.text, self.result_bytes());
        let path = format!("{WORKSPACE}/.tool-output/{}.txt", call.id);
        if self.inventory.is_some() {
            match self.host.sandbox().await {
                Ok(sandbox) => {
                    if let Ok(Ok(())) = self
                        .interrupt
                        .or(sandbox.write(&path, chunks_of(output.text)))
                        .await
                    {
                        text.push_str(&format!("\n[The whole output is in {path}]"));
                    }
                }
                Err(Halt::Lost) => return Err(Halt::Lost),
                // The call has run, so its result must be kept even if the whole of it cannot be.
                Err(_) => {}
            }
        }
        Ok(Output {
            text,
            is_error: output.is_error,
            image: output.image,
        })
    }
}
