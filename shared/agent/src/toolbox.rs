//! Which tools a turn has: the built-in ones, the client's, and its MCP servers'.

use std::borrow::Cow;

use myelin_domain::{
    content::Call,
    model::Model,
    settings::Settings,
    text::clip,
    tools::{BUILT_IN, BuiltIn, Effect, Invocation, ToolSpec},
    turn::{Needs, PendingCall},
};
use serde_json::{Map, Value};

use crate::{
    mcp::{self, Mcp},
    tool_schema,
};

/// The session's own conversation and two levels of sub-agents below it.
pub(crate) const LEVELS: u32 = 3;

pub struct Toolbox<'a> {
    settings: &'a Settings,
    pub(crate) mcp: &'a Mcp,
    pub(crate) has_sandbox: bool,
    /// What the session's own conversation is offered.
    specs: Vec<ToolSpec>,
}

/// What a call means.
pub(crate) enum Resolved<'a> {
    BuiltIn(Invocation),
    Mcp(&'a mcp::Tool, Map<String, Value>),
    Client,
}

impl<'a> Toolbox<'a> {
    /// Also gives a message for each tool that the model cannot be offered.
    pub fn new(
        settings: &'a Settings,
        mcp: &'a Mcp,
        model: &Model,
        has_sandbox: bool,
    ) -> (Self, Vec<String>) {
        let built_in = BUILT_IN
            .iter()
            .filter(|tool| has_sandbox || !tool.needs_sandbox());
        let mut specs: Vec<_> = built_in.map(|tool| tool.spec.clone()).collect();
        let mut problems = Vec::new();
        for spec in settings.tools.iter().chain(mcp.specs()) {
            let is_sent_as_it_is =
                !model.profile.plain_schemas && spec.input_schema["type"] == "object";
            if is_sent_as_it_is {
                specs.push(spec.clone());
                continue;
            }
            match tool_schema::adapt(&spec.input_schema) {
                Ok(input_schema) => specs.push(ToolSpec {
                    input_schema,
                    ..spec.clone()
                }),
                Err(why) => {
                    problems.push(format!("The tool {} is left out, since {why}.", spec.name))
                }
            }
        }
        let limit = model.profile.max_tools;
        if !model.takes_tools() {
            specs.clear();
        } else if specs.len() > limit {
            let names: Vec<_> = specs.drain(limit..).map(|spec| spec.name).collect();
            problems.push(format!(
                "The model takes {limit} tools, so these are left out: {}.",
                clip(&names.join(", "), 2000)
            ));
        }
        (
            Self {
                settings,
                mcp,
                has_sandbox,
                specs,
            },
            problems,
        )
    }

    pub(crate) fn specs(&self, depth: u32) -> Cow<'_, [ToolSpec]> {
        if depth + 1 < LEVELS {
            return Cow::Borrowed(&self.specs);
        }
        let delegates = |spec: &ToolSpec| {
            BuiltIn::named(&spec.name).is_some_and(|tool| tool.effect == Effect::Delegates)
        };
        self.specs
            .iter()
            .filter(|spec| !delegates(spec))
            .cloned()
            .collect()
    }

    /// The error is what to tell the model instead.
    pub(crate) fn resolve(&self, call: &Call) -> Result<Resolved<'a>, String> {
        let did_not_run = |problem: &str| format!("The call did not run: {problem}.");
        let input = call.input().map_err(|error| {
            did_not_run(&format!("its arguments are not a JSON object ({error})"))
        })?;
        if let Some(tool) = BuiltIn::named(&call.name) {
            if tool.needs_sandbox() && !self.has_sandbox {
                return Err(did_not_run("this deployment has no sandbox"));
            }
            return tool
                .parse(input)
                .map(Resolved::BuiltIn)
                .map_err(|problem| did_not_run(&problem));
        }
        if self.settings.has_client_tool(&call.name) {
            return Ok(Resolved::Client);
        }
        let tool = self
            .mcp
            .find(&call.name)
            .ok_or_else(|| format!("There is no tool named {}.", call.name))?;
        Ok(Resolved::Mcp(tool, input))
    }

    /// Those of the calls that need something from the client. That is the same at every depth.
    pub(crate) fn pending<'c>(&self, calls: impl Iterator<Item = &'c Call>) -> Vec<PendingCall> {
        calls
            .filter_map(|call| {
                Some(PendingCall {
                    call_id: call.id.clone(),
                    needs: self.needs(call)?,
                })
            })
            .collect()
    }

    fn needs(&self, call: &Call) -> Option<Needs> {
        let rules = &self.settings.require_approval;
        let needs_approval = match self.resolve(call).ok()? {
            Resolved::Client => return Some(Needs::Result),
            Resolved::BuiltIn(_) => rules.contains(&call.name),
            Resolved::Mcp(tool, _) => rules.iter().any(|rule| self.mcp.is_covered(tool, rule)),
        };
        needs_approval.then_some(Needs::Approval)
    }
}
