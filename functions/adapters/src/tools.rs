//! The names of tools.

use myelin_domain::tools::{BuiltIn, MCP_TOOL_PREFIX};
use serde_json::{Value, json};

/// Goes before a client's tool that has the name of one of ours.
const OWN: &str = "own-";

pub fn is_ours(name: &str) -> bool {
    BuiltIn::named(name).is_some() || name.starts_with(MCP_TOOL_PREFIX)
}

/// A client's tool, as the model knows it.
pub fn inner_name(name: &str) -> String {
    match is_ours(name) {
        true => format!("{OWN}{name}"),
        false => name.to_owned(),
    }
}

/// The same, as its client knows it.
pub fn clients_name(name: &str) -> &str {
    name.strip_prefix(OWN)
        .filter(|name| is_ours(name))
        .unwrap_or(name)
}

/// The server and the tool.
pub fn mcp_parts(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(MCP_TOOL_PREFIX)?.split_once("__")
}

/// An item of the setting `tools`.
pub fn client_tool(name: &str, description: Option<String>, schema: Option<Value>) -> Value {
    let mut schema = schema.unwrap_or_else(|| json!({"properties": {}}));
    if let Value::Object(fields) = &mut schema {
        fields.entry("type").or_insert("object".into());
    }
    json!({"name": inner_name(name), "description": description.unwrap_or_default(), "input_schema": schema})
}
