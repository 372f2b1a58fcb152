//! Which tools a turn has: the built-in ones, the client's, and its MCP servers'.

use std::borrow::Cow;

use myelin_domain::{
    content::Call,
    model::Model,
    settings::Settings,
    text::clip,
    tools::{ClientTool, Invocation, ToolSpec, changes_anything, is_task},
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
        let built_in = settings
            .built_in()
            .filter(|tool| has_sandbox || !tool.needs_sandbox());
        let mut specs: Vec<_> = built_in.map(|tool| tool.spec.clone()).collect();
        let mut problems = Vec::new();
        for spec in settings
            .tools
            .iter()
            .map(ClientTool::spec)
            .chain(mcp.specs().cloned())
        {
            let is_sent_as_it_is =
                !model.profile.plain_schemas && spec.input_schema["type"] == "object";
            if is_sent_as_it_is {
                specs.push(spec);
                continue;
            }
            match tool_schema::adapt(&spec.input_schema) {
                Ok(input_schema) => specs.push(ToolSpec {
                    input_schema,
                    ..spec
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
        if depth == 0 {
            return Cow::Borrowed(&self.specs);
        }
        let is_offered = |spec: &&ToolSpec| {
            let is_too_deep = depth + 1 >= LEVELS && is_task(&spec.name);
            !is_too_deep && !self.is_kept_from(depth, &spec.name)
        };
        self.specs.iter().filter(is_offered).cloned().collect()
    }

    /// Whether it is a client's tool that a conversation at this depth may not call.
    fn is_kept_from(&self, depth: u32, name: &str) -> bool {
        depth > 0
            && self
                .settings
                .tools
                .iter()
                .any(|tool| tool.name == name && !tool.sub_agents)
    }

    /// Whether it may run beside its neighbours. A sub-agent may, and its own calls keep their order.
    pub(crate) fn can_overlap(&self, call: &Call) -> bool {
        match self.mcp.find(&call.name) {
            Some(tool) => tool.is_read_only,
            None => !changes_anything(&call.name),
        }
    }

    /// The error is what to tell the model instead.
    pub(crate) fn resolve(&self, call: &Call, depth: u32) -> Result<Resolved<'a>, String> {
        let did_not_run = |problem: &str| format!("The call did not run: {problem}.");
        let input = call.input().map_err(|error| {
            did_not_run(&format!("its arguments are not a JSON object ({error})"))
        })?;
        if let Some(tool) = self
            .settings
            .built_in()
            .find(|tool| tool.spec.name == call.name)
        {
            if tool.needs_sandbox() && !self.has_sandbox {
                return Err(did_not_run("this deployment has no sandbox"));
            }
            return tool
                .parse(input)
                .map(Resolved::BuiltIn)
                .map_err(|problem| did_not_run(&problem));
        }
        if self.settings.has_client_tool(&call.name) && !self.is_kept_from(depth, &call.name) {
            return Ok(Resolved::Client);
        }
        let tool = self
            .mcp
            .find(&call.name)
            .ok_or_else(|| format!("There is no tool named {}.", call.name))?;
        Ok(Resolved::Mcp(tool, input))
    }

    /// What a new call needs from the client first, if anything.
    pub(crate) fn pending(&self, call: &Call, depth: u32) -> Option<PendingCall> {
        let rules = &self.settings.require_approval;
        let needs = match self.resolve(call, depth).ok()? {
            Resolved::BuiltIn(_) | Resolved::Client if rules.contains(&call.name) => {
                Needs::Approval
            }
            Resolved::Mcp(tool, _) if rules.iter().any(|rule| self.mcp.is_covered(tool, rule)) => {
                Needs::Approval
            }
            Resolved::Client => Needs::Result,
            Resolved::BuiltIn(_) | Resolved::Mcp(..) => return None,
        };
        Some(PendingCall {
            call_id: call.id.clone(),
            needs,
        })
    }
}
