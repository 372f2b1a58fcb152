//! Rewriting a tool's schema into the part of JSON Schema that every provider takes. It accepts at
//! least what the original does, and the tool still checks its own arguments.

use myelin_domain::{
    limits::MIB,
    output_schema::{has_type, subschemas},
    text::{clip, quote},
    to_json,
};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

const DEFS: &str = "#/$defs/";
/// What the targets of references may come to, once each has been copied into `$defs`.
const COPIED_BYTES: usize = MIB;
/// How many references and alternatives are followed to find a schema's own properties.
const MERGED_SCHEMAS: usize = 256;

/// The error completes "It is left out, since".
pub(crate) fn adapt(original: &Value) -> Result<Value, String> {
    let mut schema = original.clone();
    let mut budget = MERGED_SCHEMAS;
    flatten(&mut schema, original, &mut budget)?;
    schema["type"] = "object".into();
    if !schema["properties"].is_object() {
        schema["properties"] = json!({});
    }
    let mut references = References {
        original,
        targets: Vec::new(),
    };
    let mut defs = Map::new();
    let mut copied = 0;
    references.adapt_within(&mut schema)?;
    while let Some((name, pointer)) = references.targets.get(defs.len()).cloned() {
        let mut target = target_of(&pointer, original)?.clone();
        copied += to_json(&target).len();
        if copied > COPIED_BYTES {
            return Err("its schema's references are too large".to_owned());
        }
        references.adapt_within(&mut target)?;
        defs.insert(name, target);
    }
    if !defs.is_empty() {
        schema["$defs"] = defs.into();
    }
    Ok(schema)
}

fn target_of<'a>(reference: &str, root: &'a Value) -> Result<&'a Value, String> {
    let pointer = reference
        .strip_prefix('#')
        .map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
    pointer
        .and_then(|pointer| root.pointer(&pointer))
        .ok_or_else(|| {
            format!(
                "its schema refers to {}, which is not in it",
                quote(&clip(reference, 200))
            )
        })
}

/// Replaces a reference or alternatives at the top with the properties of all of them.
fn flatten(schema: &mut Value, root: &Value, budget: &mut usize) -> Result<(), String> {
    let Value::Object(fields) = schema else {
        *schema = json!({});
        return Ok(());
    };
    let mut groups = Vec::new();
    if let Some(Value::String(reference)) = fields.shift_remove("$ref") {
        groups.push(("allOf", vec![target_of(&reference, root)?.clone()]));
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
            *budget = budget
                .checked_sub(1)
                .ok_or("its schema has too many alternatives")?;
            flatten(branch, root, budget)?;
        }
        merge(schema, &branches, keyword == "allOf");
    }
    Ok(())
}

fn merge(schema: &mut Value, branches: &[Value], all_apply: bool) {
    let required_by = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    let mut required = required_by(schema);
    let mut properties = schema["properties"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    for branch in branches {
        for (name, property) in branch["properties"].as_object().into_iter().flatten() {
            let known = properties.entry(name).or_insert_with(|| property.clone());
            if known != property && !all_apply {
                add_alternative(known, property);
            }
        }
        for name in required_by(branch) {
            let always = all_apply
                || branches
                    .iter()
                    .all(|other| required_by(other).contains(&name));
            if always && !required.contains(&name) {
                required.push(name);
            }
        }
    }
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
}

fn add_alternative(known: &mut Value, other: &Value) {
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(alternatives) if alternatives.contains(other) => {}
        Some(alternatives) => alternatives.push(other.clone()),
        None => *known = json!({"anyOf": [known.take(), other]}),
    }
}

struct References<'a> {
    original: &'a Value,
    /// Each one's name in the new `$defs`, and the reference as it was written.
    targets: Vec<(String, String)>,
}

impl References<'_> {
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
        if let Some((name, _)) = self.targets.iter().find(|(_, known)| *known == reference) {
            return Ok(name.clone());
        }
        target_of(&reference, self.original)?;
        let last = reference.rsplit('/').next().unwrap_or_default();
        let mut name: String = last.chars().filter(char::is_ascii_alphanumeric).collect();
        while name.is_empty() || self.targets.iter().any(|(known, _)| *known == name) {
            name += &format!("_{}", self.targets.len());
        }
        self.targets.push((name.clone(), reference));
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
    }
}
