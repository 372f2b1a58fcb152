//! The parts of a request that a model's profile decides, whatever the wire format.

use myelin_domain::{
    content::Call,
    output_schema::{has_type, subschemas},
    providers::TypedAnswers,
};
use serde_json::{Map, Value, json};

use crate::Request;

/// What both OpenAI's and Anthropic's strict modes take.
const STRICT_KEYWORDS: [&str; 12] = [
    "$defs",
    "$ref",
    "$schema",
    "additionalProperties",
    "anyOf",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
    "type",
];

/// Unlike `json!`, this moves its values, which may be megabytes.
pub(crate) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(fields)
}

pub(crate) fn add_all(body: &mut Value, fields: &Map<String, Value>) {
    for (name, value) in fields {
        body[name] = value.clone();
    }
}

/// Servers parse these again, and refuse the whole request over broken ones.
pub(crate) fn sound_arguments(call: &Call) -> &str {
    if call.arguments.trim().is_empty() || call.raw_input().is_none() {
        "{}"
    } else {
        &call.arguments
    }
}

impl<'a> Request<'a> {
    pub(crate) fn thinks(&self) -> bool {
        self.thinking && (self.tools.is_empty() || self.model.profile.thinks_with_tools)
    }

    pub(crate) fn is_own(&self, model: &str) -> bool {
        model == self.model.id
    }

    /// What every wire format's request begins as.
    pub(crate) fn common_fields(&self) -> Value {
        let profile = &self.model.profile;
        let mut body = json!({"model": self.model.upstream_model, "stream": true});
        add_all(&mut body, &profile.fields);
        add_all(
            &mut body,
            if self.thinks() {
                &profile.thinking_on
            } else {
                &profile.thinking_off
            },
        );
        if let Some(effort) = self
            .effort
            .filter(|_| self.thinks() && !profile.effort_field.is_empty())
        {
            let path = profile.effort_field.split('.');
            *path.fold(&mut body, |parent, name| {
                if !parent.is_object() {
                    *parent = json!({});
                }
                &mut parent[name]
            }) = json!(effort);
        }
        if profile.cache_key {
            body["prompt_cache_key"] = self.cache_key.into();
        }
        body
    }

    /// The limit on the reply, for the formats in which it is optional.
    pub(crate) fn max_tokens(&self) -> Option<u32> {
        let by_default = self
            .model
            .profile
            .always_send_max_tokens
            .then(|| self.model.output_reserve());
        self.max_output_tokens
            .or(self.model.max_output_tokens)
            .or(by_default)
    }

    /// The answer's schema, if this provider takes it in this request.
    pub(crate) fn enforced_schema(&self) -> Option<&'a Value> {
        let schema = self
            .output_schema
            .filter(|schema| schema["type"] == "object")?;
        let is_taken = match self.model.profile.typed_answers {
            TypedAnswers::Always => true,
            TypedAnswers::ClosedSchemas => is_strict(schema),
            TypedAnswers::WithoutTools => self.tools.is_empty(),
            TypedAnswers::Never => false,
        };
        is_taken.then_some(schema)
    }
}

/// A schema as both of OpenAI's formats name it.
pub(crate) fn named_schema(schema: &Value) -> Value {
    json!({"name": "answer", "schema": schema, "strict": is_strict(schema)})
}

pub(crate) fn response_format(schema: &Value) -> Value {
    json!({"type": "json_schema", "json_schema": named_schema(schema)})
}

fn is_strict(schema: &Value) -> bool {
    fn holds_throughout(schema: &mut Value) -> bool {
        let keys = |value: &Value| {
            value
                .as_object()
                .map_or(Vec::new(), |fields| fields.keys().cloned().collect())
        };
        let is_required = |name: &String| {
            schema["required"]
                .as_array()
                .is_some_and(|names| names.contains(&json!(name)))
        };
        let is_closed = schema["additionalProperties"] == false
            && keys(&schema["properties"]).iter().all(is_required);
        keys(schema)
            .iter()
            .all(|keyword| STRICT_KEYWORDS.contains(&keyword.as_str()))
            && ["type", "anyOf", "$ref", "enum"]
                .iter()
                .any(|keyword| schema.get(keyword).is_some())
            && (is_closed || !has_type(schema, "object"))
            && (schema["items"].is_object() || !has_type(schema, "array"))
            && subschemas(schema).into_iter().all(holds_throughout)
    }
    holds_throughout(&mut schema.clone())
}
