//! A request's JSON, written a message at a time. A long conversation as one tree would take
//! several times the memory of its text.

use std::collections::VecDeque;

use serde_json::Value;

/// Anthropic's cache marks reach back this far.
const EDITABLE: usize = 4;

pub(crate) struct Document {
    /// All but the list of messages.
    pub fields: Value,
    written: Vec<u8>,
    recent: VecDeque<Value>,
}

fn write(bytes: &mut Vec<u8>, value: &Value) {
    serde_json::to_writer(bytes, value).expect("JSON can always be written to memory");
}

impl Document {
    /// `list` names the field that holds the messages.
    pub fn new(fields: Value, list: &str) -> Self {
        Self {
            fields,
            written: format!(r#"{{"{list}":["#).into(),
            recent: VecDeque::new(),
        }
    }

    pub fn push(&mut self, message: Value) -> &mut Value {
        if self.recent.len() == EDITABLE {
            self.write_oldest();
        }
        self.recent.push_back_mut(message)
    }

    /// The last few messages, the newest first.
    pub fn recent_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.recent.iter_mut().rev()
    }

    pub fn last_role(&self) -> &str {
        let role = self.recent.back().and_then(|last| last["role"].as_str());
        role.unwrap_or_default()
    }

    /// The content of the last message if it has this role, and otherwise of the one that `begin` makes.
    pub fn content_of(&mut self, role: &str, begin: impl FnOnce() -> Value) -> &mut Value {
        if self.last_role() != role {
            self.push(begin());
        }
        let last = self.recent.len() - 1;
        &mut self.recent[last]["content"]
    }

    /// Adds parts to a message whose content is a list.
    pub fn add_parts(
        &mut self,
        role: &str,
        parts: impl IntoIterator<Item = Value>,
        begin: impl FnOnce() -> Value,
    ) {
        if let Value::Array(content) = self.content_of(role, begin) {
            content.extend(parts);
        }
    }

    fn write_oldest(&mut self) {
        if let Some(message) = self.recent.pop_front() {
            if !self.written.ends_with(b"[") {
                self.written.push(b',');
            }
            write(&mut self.written, &message);
        }
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        while !self.recent.is_empty() {
            self.write_oldest();
        }
        self.written.push(b']');
        // The other fields continue the same object, so their opening brace becomes a comma.
        let brace = self.written.len();
        write(&mut self.written, &self.fields);
        self.written[brace] = b',';
        self.written
    }
}
