//! The JSON Schema of a typed answer: which ones are accepted, and whether an answer meets one.

use jsonschema::Validator;
use serde_json::Value;

use crate::{
    json,
    limits::{JSON_DEPTH, OUTPUT_SCHEMA_BYTES, RECEIVED_VALUES},
    rules::check,
    text::clip,
    to_json,
};

const FAULTS_NAMED: usize = 5;
const FAULT_BYTES: usize = 300;
/// How many pairs of a schema and a value may be compared in a search for faults.
const COMPARISONS: usize = 50_000;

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
    if json::exceeds(answer, RECEIVED_VALUES) {
        return Err(format!("it holds more than {RECEIVED_VALUES} values"));
    }
    let value: Value = serde_json::from_str(without_fence(answer))
        .map_err(|error| format!("it is not one JSON value ({error})"))?;
    if json::depth(&value) > JSON_DEPTH {
        return Err(format!("it nests more than {JSON_DEPTH} levels deep"));
    }
    let validator = compile(schema)?;
    if validator.is_valid(&value) {
        return Ok(value);
    }
    if !is_cheap_to_explain(schema, &value) {
        return Err("it does not match the schema".to_owned());
    }
    let faults: Vec<_> = validator
        .iter_errors(&value)
        .take(FAULTS_NAMED)
        .map(|fault| match fault.instance_path().to_string().as_str() {
            "" => clip(&fault.to_string(), FAULT_BYTES),
            path => clip(&format!("at {path}, {fault}"), FAULT_BYTES),
        })
        .collect();
    Err(faults.join("; "))
}

/// The library decides validity quickly, but lists faults by trying every branch at every level,
/// which a recursive schema makes exponential. This counts at least the comparisons that it would make.
fn is_cheap_to_explain(root: &Value, answer: &Value) -> bool {
    let mut pairs = vec![(root, answer)];
    let mut next = 0;
    while let Some(&(schema, value)) = pairs.get(next) {
        next += 1;
        for (keyword, argument) in schema.as_object().into_iter().flatten() {
            let Some((schemas, values)) = applied(keyword, argument, value, root) else {
                return false;
            };
            if pairs.len() + schemas.len() * values.len() > COMPARISONS {
                return false;
            }
            for schema in schemas {
                pairs.extend(values.iter().map(|&value| (schema, value)));
            }
        }
        for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
            pairs.extend(value.get(name).map(|field| (schema, field)));
        }
    }
    true
}

/// The schemas that a keyword other than `properties` applies, and the values that it may apply them
/// to. `None` for a reference that is no plain pointer.
fn applied<'a>(
    keyword: &str,
    argument: &'a Value,
    value: &'a Value,
    root: &'a Value,
) -> Option<(Vec<&'a Value>, Vec<&'a Value>)> {
    let members = |value: &'a Value| match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => Vec::new(),
    };
    Some(match keyword {
        "$ref" => (
            vec![root.pointer(argument.as_str()?.strip_prefix('#')?)?],
            vec![value],
        ),
        "$dynamicRef" | "$recursiveRef" => return None,
        "allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies" => {
            (members(argument), vec![value])
        }
        "not" | "if" | "then" | "else" | "propertyNames" => (vec![argument], vec![value]),
        "prefixItems" | "patternProperties" => (members(argument), members(value)),
        "items" if argument.is_array() => (members(argument), members(value)),
        "items"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains"
        | "additionalProperties"
        | "unevaluatedProperties" => (vec![argument], members(value)),
        _ => (Vec::new(), Vec::new()),
    })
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_recursive_schema_names_faults_only_while_that_is_cheap() {
        let branch = |op| json!({"type": "object", "properties": {"arg": {"$ref": "#"}, "op": {"const": op}}});
        let schema = json!({"anyOf": [branch(1), branch(2), branch(3), branch(4)]});
        let nested = |depth, leaf| {
            (0..depth)
                .fold(leaf, |arg, _| json!({"op": 4, "arg": arg}))
                .to_string()
        };
        assert!(read_answer(&schema, &nested(40, json!({}))).is_ok());
        assert!(
            read_answer(&schema, &nested(2, json!(0)))
                .unwrap_err()
                .contains("anyOf")
        );
        assert_eq!(
            read_answer(&schema, &nested(40, json!(0))).unwrap_err(),
            "it does not match the schema"
        );
    }

    #[test]
    fn references_that_double_at_each_level_are_not_all_followed() {
        let twice = |level: u32| {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            (level.to_string(), json!({"allOf": [next, next]}))
        };
        let mut schema =
            json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..40).map(twice))});
        schema["$defs"]["40"] = json!({"type": "string"});
        assert!(read_answer(&schema, "{}").is_err());
        assert_eq!(read_answer(&schema, r#""a""#), Ok(json!("a")));
    }

    #[test]
    fn an_answer_too_deep_to_store_is_refused() {
        let answer = "[".repeat(100) + &"]".repeat(100);
        assert!(
            read_answer(&json!({}), &answer)
                .unwrap_err()
                .contains("nests")
        );
    }
}
