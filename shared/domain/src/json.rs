//! Other people's JSON. As a tree it can take 70 times the size of its text, so it is measured
//! before it is parsed, and what is only passed on stays text.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, value::RawValue};

/// One valid JSON value, as text on one line.
#[derive(Clone, Debug, Serialize)]
pub struct RawJson(Box<RawValue>);

impl RawJson {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types always serialise"))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn parsed(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl PartialEq for RawJson {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

/// Unlike `RawValue`, it refuses whatever `Value` would, and can be read inside a tagged enum.
impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let transcoder = serde_transcode::Transcoder::new(deserializer);
        let raw = serde_json::value::to_raw_value(&transcoder);
        raw.map(Self).map_err(D::Error::custom)
    }
}

/// For an optional field in which JSON's `null` is a value like any other.
pub(crate) fn even_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<RawJson>, D::Error> {
    RawJson::deserialize(deserializer).map(Some)
}

/// About how many values the text holds, without parsing it.
pub fn count_values(json: impl AsRef<[u8]>) -> usize {
    let mut count = 0;
    let mut is_in_string = false;
    let mut bytes = json.as_ref().iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => drop(bytes.next()),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// The same count, of a tree.
pub fn values_in(value: &Value) -> usize {
    count_values(RawJson::of(value).text())
}

/// Whether it holds more values than this. A short text is not even read.
pub fn exceeds(json: impl AsRef<[u8]>, values: usize) -> bool {
    json.as_ref().len() > values && count_values(json) > values
}

/// How deep arrays and objects nest in it.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_json_is_one_line_that_any_parser_can_read() {
        let read = |text: &str| serde_json::from_str::<RawJson>(text).ok();
        let spread = read("{\r\n \"b\": [1, 2.5, null],\n \"a\": \"x\\ny\" }").unwrap();
        assert_eq!(spread.text(), r#"{"b":[1,2.5,null],"a":"x\ny"}"#);
        let deep = "[".repeat(200) + &"]".repeat(200);
        for broken in [r#""\ud800""#, "1e999", "{} {}", "[1,", &deep] {
            assert_eq!(read(broken), None, "{broken}");
        }
    }

    #[test]
    fn punctuation_in_strings_is_not_counted() {
        assert_eq!(count_values(r#"{"a": [1, 2], "b": "\",[{\\"}"#), 4);
    }
}
