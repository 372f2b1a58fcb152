//! The JSON Schema of a typed answer: which ones are accepted, and whether an answer meets one.

use jsonschema::Validator;
use serde_json::Value;

use crate::{limits::OUTPUT_SCHEMA_BYTES, rules::check, text::clip, to_json};

const FAULTS_NAMED: usize = 5;
const FAULT_BYTES: usize = 300;

/// The library is built without its resolvers, so a reference to a URL or a file is an error.
fn compile(schema: &Value) -> Result<Validator, String> {
    let built = jsonschema::options()
        .should_validate_formats(true)
        .build(schema);
    built.map_err(|error| clip(&error.to_string(), FAULT_BYTES))
}

pub fn is_usable(schema: &Value, _: &()) -> garde::Result {
    check(schema.is_object(), || {
        "must be a JSON Schema, as an object".to_owned()
    })?;
    check(to_json(schema).len() <= OUTPUT_SCHEMA_BYTES, || {
        format!("must be at most {OUTPUT_SCHEMA_BYTES} bytes")
    })?;
    compile(schema).map(drop).map_err(|fault| {
        garde::Error::new(format!(
            "must be a valid JSON Schema that refers to nothing outside itself: {fault}"
        ))
    })
}

/// The value in a model's answer, or what is wrong with the answer.
pub fn read_answer(schema: &Value, answer: &str) -> Result<Value, String> {
    let value: Value = serde_json::from_str(without_fence(answer))
        .map_err(|error| format!("it is not one JSON value ({error})"))?;
    let validator = compile(schema)?;
    let faults: Vec<_> = validator
        .iter_errors(&value)
        .take(FAULTS_NAMED)
        .map(|fault| match fault.instance_path().to_string().as_str() {
            "" => clip(&fault.to_string(), FAULT_BYTES),
            path => clip(&format!("at {path}, {fault}"), FAULT_BYTES),
        })
        .collect();
    if faults.is_empty() {
        Ok(value)
    } else {
        Err(faults.join("; "))
    }
}

/// Models often put JSON in a Markdown code block, whatever they are told.
fn without_fence(answer: &str) -> &str {
    let fenced = answer
        .trim()
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    let after_language = fenced.and_then(|inside| inside.split_once('\n'));
    after_language.map_or(answer, |(_, code)| code)
}

/// The schemas directly inside a schema.
pub fn subschemas(schema: &mut Value) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(named),
            ) => found.extend(named.values_mut()),
            ("oneOf" | "anyOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                found.extend(listed)
            }
            (
                "items"
                | "additionalProperties"
                | "propertyNames"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else",
                one,
            ) => found.push(one),
            _ => {}
        }
    }
    found.retain(|schema| schema.is_object());
    found
}

/// Whether a schema's `type` is this one, or lists it.
pub fn has_type(schema: &Value, name: &str) -> bool {
    let listed = schema["type"].as_array();
    schema["type"] == name || listed.is_some_and(|types| types.iter().any(|kind| kind == name))
}
