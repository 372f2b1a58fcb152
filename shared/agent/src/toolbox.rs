//! Which tools a turn has: the built-in ones, the client's, and its MCP servers'.

use myelin_domain::{
    content::Call,
    settings::Settings,
    tools::{BUILT_IN, BuiltIn, Effect, Invocation, ToolSpec},
    turn::{Needs, PendingCall},
};
use serde_json::{Map, Value};

use crate::mcp::{self, Mcp};

/// The session's own conversation and two levels of sub-agents below it.
pub(crate) const LEVELS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Toolbox<'a> {
    pub settings: &'a Settings,
    pub mcp: &'a Mcp,
    pub has_sandbox: bool,
    /// False for a model that takes no tools.
    pub is_offered: bool,
}

/// What a call means.
pub(crate) enum Resolved<'a> {
    BuiltIn(Invocation),
    Mcp(&'a mcp::Tool, Map<String, Value>),
    Client,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn specs(&self, depth: u32) -> Vec<ToolSpec> {
        if !self.is_offered {
            return Vec::new();
        }
        let is_usable = |tool: &&BuiltIn| match tool.effect {
            Effect::ReadsWorkspace | Effect::ChangesWorkspace => self.has_sandbox,
            Effect::Delegates => depth + 1 < LEVELS,
        };
        let built_in = BUILT_IN.iter().filter(is_usable).map(|tool| &tool.spec);
        built_in
            .chain(&self.settings.tools)
            .chain(self.mcp.specs())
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
