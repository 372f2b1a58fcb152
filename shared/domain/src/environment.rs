//! Environments: named sandboxes, from which Anthropic's clients make sessions.

use serde::{Deserialize, Serialize};

use crate::{agent::About, hosts::HostRule, id::EnvironmentId, time::Time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    pub id: EnvironmentId,
    pub name: String,
    pub about: About,
    /// `None` leaves the network to the agent's own settings.
    pub networking: Option<Networking>,
    pub packages: Packages,
    pub created_at: Time,
    pub updated_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Networking {
    /// All that the operator allows.
    Unrestricted,
    Limited {
        allowed_hosts: Option<Vec<HostRule>>,
        allow_package_managers: Option<bool>,
        /// MCP servers are reached from outside the sandbox, so this changes nothing.
        allow_mcp_servers: Option<bool>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Packages {
    pub pip: Vec<String>,
    pub npm: Vec<String>,
    pub cargo: Vec<String>,
}

impl Packages {
    /// The command that installs them, if there are any.
    pub fn setup(&self) -> Option<String> {
        let managers = [
            ("python3 -m pip install --", &self.pip),
            ("npm install --global --", &self.npm),
            ("cargo install --", &self.cargo),
        ];
        let quoted = |name: &String| format!(" '{}'", name.replace('\'', r"'\''"));
        let commands: Vec<_> = managers
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(command, names)| {
                command.to_owned() + &names.iter().map(quoted).collect::<String>()
            })
            .collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    }
}
