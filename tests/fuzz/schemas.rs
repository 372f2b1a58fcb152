//! Other people's JSON: kept as text, rewritten as a tool's schema, and used to check an answer.
#![no_main]

use myelin_domain::{json::RawJson, output_schema};
use serde_json::Value;

// By path, since it is private to its crate.
#[path = "../../shared/agent/src/tool_schema.rs"]
mod tool_schema;

/// Bytes from 0x80 up stand for these, so that the fuzzer reaches the keywords.
const PIECES: [&str; 16] = [
    r#"{"type":"object","#,
    r#""properties":{"a":"#,
    r#""$defs":{"a":"#,
    r##"{"$ref":"#/$defs/a"}"##,
    r##"{"$ref":"#"}"##,
    r##""$ref":"#/properties/a""##,
    r#"{"anyOf":["#,
    r#"{"allOf":["#,
    r#"{"oneOf":["#,
    r#"{"items":"#,
    r#""required":["a"]"#,
    r#"{"type":["string","null"]}"#,
    r#"{"const":1}"#,
    r#"{"not":"#,
    "]}",
    "}}",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let expand = |byte: &u8| match PIECES.get(byte.wrapping_sub(0x80) as usize) {
        Some(piece) => piece.as_bytes().to_vec(),
        None => vec![*byte],
    };
    let text: Vec<u8> = data.iter().flat_map(expand).collect();
    let tree = serde_json::from_slice::<Value>(&text).ok();
    let raw = serde_json::from_slice::<RawJson>(&text).ok();
    assert_eq!(raw.is_some(), tree.is_some());
    let Some((raw, schema)) = raw.zip(tree) else { return };
    assert!(!raw.text().contains(['\n', '\r']));

    if let Ok(adapted) = tool_schema::adapt(&schema) {
        assert_eq!(adapted["type"], "object");
    }
    if output_schema::is_usable(&schema, &()).is_ok() {
        for answer in [raw.text(), r#"{"a": {"a": [null]}}"#] {
            output_schema::read_answer(&schema, answer).ok();
        }
    }
});
