//! Saved agents: named settings, in versions that never change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{id::AgentId, time::Time};

/// What Anthropic's clients keep on an agent or an environment. It changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub description: Option<String>,
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Agent {
    pub id: AgentId,
    /// The newest, and its model.
    pub version: u32,
    pub model_id: String,
    /// Nothing new may name it, but its sessions go on.
    pub is_deleted: bool,
    pub created_at: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AgentVersion {
    pub version: u32,
    pub name: String,
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub about: About,
    /// The JSON of `Settings`, which takes far less memory than its tree.
    pub settings: Box<serde_json::value::RawValue>,
    pub created_at: Time,
}

impl AgentVersion {
    /// Its settings with each of `fields` in place of its own. Null stands for a setting's default.
    pub fn settings_with(
        &self,
        fields: Map<String, Value>,
    ) -> serde_json::Result<Map<String, Value>> {
        let mut settings: Map<_, _> = serde_json::from_str(self.settings.get())?;
        for (name, value) in fields {
            match value.is_null() && settings.contains_key(&name) {
                true => settings.shift_remove(&name),
                false => settings.insert(name, value),
            };
        }
        Ok(settings)
    }
}

/// Where a session's settings come from. It stores only those that it overrides.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct AgentLink {
    pub id: AgentId,
    /// That of the latest turn.
    pub version: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pinned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_model: bool,
}
