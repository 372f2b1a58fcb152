//! Rewriting a tool's schema into the part of JSON Schema that every provider takes. It accepts at
//! least what the original does, and the tool still checks its own arguments.

use std::collections::{HashMap, HashSet};

use myelin_domain::{
    limits::MIB,
    output_schema::{has_type, subschemas},
    text::{clip, quote},
    to_json,
};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

const DEFS: &str = "#/$defs/";
/// What all copies of the targets of references may come to.
const COPIED_BYTES: usize = MIB / 2;
/// How many references and alternatives are followed to find a schema's own properties.
const MERGED_SCHEMAS: usize = 256;

/// The error completes "It is left out, since".
pub(crate) fn adapt(original: &Value) -> Result<Value, String> {
    let mut adapter = Adapter {
        original,
        copied_bytes: 0,
        merged_schemas: 0,
        targets: Vec::new(),
        names: HashMap::new(),
        taken_names: HashSet::new(),
    };
    let mut schema = original.clone();
    adapter.flatten(&mut schema)?;
    schema["type"] = "object".into();
    if !schema["properties"].is_object() {
        schema["properties"] = json!({});
    }
    adapter.adapt_within(&mut schema)?;
    let mut defs = Map::new();
    while let Some((name, mut target)) = adapter.targets.pop() {
        adapter.adapt_within(&mut target)?;
        defs.insert(name, target);
    }
    if !defs.is_empty() {
        schema["$defs"] = defs.into();
    }
    Ok(schema)
}

struct Adapter<'a> {
    original: &'a Value,
    copied_bytes: usize,
    merged_schemas: usize,
    /// What is still to go into the new `$defs`, by its name there.
    targets: Vec<(String, Value)>,
    /// Those names, by the reference as it was written.
    names: HashMap<String, String>,
    taken_names: HashSet<String>,
}

fn required_by(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn merge(schema: &mut Value, branches: &[Value], all_apply: bool) {
    let sets: Vec<HashSet<_>> = branches
        .iter()
        .map(|branch| required_by(branch).collect())
        .collect();
    let is_always_required = |name: &&str| all_apply || sets.iter().all(|set| set.contains(name));
    let added = branches
        .iter()
        .flat_map(required_by)
        .filter(is_always_required);
    let mut seen = HashSet::new();
    let required: Vec<Value> = required_by(schema)
        .chain(added)
        .filter(|name| seen.insert(*name))
        .map(Value::from)
        .collect();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    let mut properties = schema["properties"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    for (name, property) in branches
        .iter()
        .filter_map(|branch| branch["properties"].as_object())
        .flatten()
    {
        let known = properties.entry(name).or_insert_with(|| property.clone());
        if known != property && !all_apply {
            add_alternative(known, property);
        }
    }
    schema["properties"] = properties.into();
}

fn add_alternative(known: &mut Value, other: &Value) {
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(alternatives) if alternatives.contains(other) => {}
        Some(alternatives) => alternatives.push(other.clone()),
        None => *known = json!({"anyOf": [known.take(), other]}),
    }
}

impl Adapter<'_> {
    fn copy_target(&mut self, reference: &str) -> Result<Value, String> {
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.original.pointer(&pointer));
        let target = target.ok_or_else(|| {
            format!(
                "its schema refers to {}, which is not in it",
                quote(&clip(reference, 200))
            )
        })?;
        self.copied_bytes += to_json(target).len();
        if self.copied_bytes > COPIED_BYTES {
            return Err("its schema's references are too large".to_owned());
        }
        Ok(target.clone())
    }

    /// Replaces a reference or alternatives at the top with the properties of all of them.
    fn flatten(&mut self, schema: &mut Value) -> Result<(), String> {
        let Value::Object(fields) = schema else {
            *schema = json!({});
            return Ok(());
        };
        let mut groups = Vec::new();
        if let Some(Value::String(reference)) = fields.shift_remove("$ref") {
            groups.push(("allOf", vec![self.copy_target(&reference)?]));
        }
        for keyword in ["allOf", "oneOf", "anyOf"] {
            if let Some(Value::Array(branches)) = fields.shift_remove(keyword) {
                groups.push((keyword, branches));
            }
        }
        for keyword in ["not", "enum", "const"] {
            fields.shift_remove(keyword);
        }
        for (keyword, mut branches) in groups {
            for branch in &mut branches {
                self.merged_schemas += 1;
                if self.merged_schemas > MERGED_SCHEMAS {
                    return Err("its schema has too many alternatives".to_owned());
                }
                self.flatten(branch)?;
            }
            merge(schema, &branches, keyword == "allOf");
        }
        Ok(())
    }

    fn adapt_within(&mut self, schema: &mut Value) -> Result<(), String> {
        let Value::Object(fields) = schema else {
            return Ok(());
        };
        for keyword in ["$defs", "definitions"] {
            fields.shift_remove(keyword);
        }
        let reference = fields.shift_remove("$ref");
        if has_type(schema, "array") && schema.get("items").is_none() {
            schema["items"] = json!({});
        }
        for inner in subschemas(schema) {
            self.adapt_within(inner)?;
        }
        if let Some(Value::String(reference)) = reference {
            let moved = json!({"$ref": format!("{DEFS}{}", self.name_for(reference)?)});
            // Gemini refuses a reference with anything beside it.
            if *schema == json!({}) {
                *schema = moved;
            } else {
                schema["anyOf"] = json!([moved]);
            }
        }
        Ok(())
    }

    fn name_for(&mut self, reference: String) -> Result<String, String> {
        if let Some(name) = self.names.get(&reference) {
            return Ok(name.clone());
        }
        let target = self.copy_target(&reference)?;
        let last = reference.rsplit('/').next().unwrap_or_default();
        let mut name: String = last.chars().filter(char::is_ascii_alphanumeric).collect();
        if name.is_empty() || !self.taken_names.insert(name.clone()) {
            name += &format!("_{}", self.names.len());
        }
        self.targets.push((name.clone(), target));
        self.names.insert(reference, name.clone());
        Ok(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_move_into_defs_and_stand_alone() {
        let text = json!({"type": "string"});
        let schema = json!({
            "properties": {
                "a": {"$ref": "#/definitions/id", "description": "A."},
                "b": {"$ref": "#/properties/id"},
                "id": text,
                "$ref": text,
            },
            "definitions": {"id": {"type": "array", "items": {"$ref": "#/definitions/id"}}},
        });
        let expected = json!({
            "type": "object",
            "properties": {
                "a": {"description": "A.", "anyOf": [{"$ref": "#/$defs/id"}]},
                "b": {"$ref": "#/$defs/id_1"},
                "id": text,
                "$ref": text,
            },
            "$defs": {"id": {"type": "array", "items": {"$ref": "#/$defs/id"}}, "id_1": text},
        });
        assert_eq!(adapt(&schema), Ok(expected));
    }

    #[test]
    fn alternatives_keep_every_value_of_what_tells_them_apart() {
        let branch =
            |kind| json!({"properties": {"kind": {"const": kind}}, "required": ["kind", kind]});
        let adapted = adapt(&json!({"oneOf": [branch("a"), branch("b"), branch("c")]})).unwrap();
        assert_eq!(adapted["required"], json!(["kind"]));
        assert_eq!(
            adapted["properties"]["kind"]["anyOf"],
            json!([{"const": "a"}, {"const": "b"}, {"const": "c"}])
        );
    }

    #[test]
    fn a_schema_that_is_only_a_reference_to_itself_is_refused() {
        assert!(adapt(&json!({"$ref": "#"})).is_err());
        let heavy = adapt(&json!({"$ref": "#", "examples": vec![0; 50_000]}));
        assert_eq!(heavy.unwrap_err(), "its schema's references are too large");
    }
}
