//! Settings that come with a request, in protocols whose clients send them every time.
//!
//! They lie over the session's own, or its agent's, until a later request brings others. So what a
//! request leaves out holds as it was set.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{id::OverlayId, settings::Settings};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overlay {
    pub agent_id: Option<String>,
    pub agent_version: Option<u32>,
    /// Some of the fields of `Settings`.
    pub fields: Map<String, Value>,
    /// It follows the instruction, whichever that is.
    pub preamble: String,
}

impl Overlay {
    pub fn id(&self) -> OverlayId {
        OverlayId::derived(crate::to_json(self))
    }

    pub fn model_id(&self) -> Option<&str> {
        self.fields.get("model_id")?.as_str()
    }

    /// The fields of the settings that result. Its tools and approval rules join those of `own`; all else replaces.
    pub fn over(self, own: &Settings) -> Map<String, Value> {
        let Value::Object(mut merged) = serde_json::json!(own) else {
            return self.fields;
        };
        for (name, mut value) in self.fields {
            match (name.as_str(), &mut value) {
                ("tools", Value::Array(tools)) => {
                    let is_kept = |name: &str| tools.iter().all(|tool| tool["name"] != name);
                    let kept = own.tools.iter().filter(|tool| is_kept(&tool.name));
                    let kept: Vec<_> = kept.map(|tool| serde_json::json!(tool)).collect();
                    tools.extend(kept);
                }
                ("require_approval", Value::Array(rules)) => {
                    rules.retain(|rule| own.require_approval.iter().all(|own| rule != own));
                    rules.extend(own.require_approval.iter().map(|rule| rule.as_str().into()));
                }
                _ => {}
            }
            merged.insert(name, value);
        }
        match &mut merged["instruction"] {
            _ if self.preamble.is_empty() => {}
            Value::String(instruction) => instruction.extend(["\n\n", &self.preamble]),
            absent @ Value::Null => *absent = self.preamble.into(),
            _ => {}
        }
        merged
    }
}
