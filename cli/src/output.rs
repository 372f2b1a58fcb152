//! Tables for people, JSON for scripts, and text that cannot drive the terminal.

use std::io::{Write, stdout};

use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};
use serde_json::Value;

/// Control characters start every escape sequence, and direction overrides can disguise a command that awaits approval.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn safe(text: &str) -> String {
    text.chars()
        .filter(|&c| c != '\r')
        .map(|c| if is_unsafe(c) { '\u{fffd}' } else { c })
        .collect()
}

/// One line, cut at `chars`.
pub fn brief(text: &str, chars: usize) -> String {
    let line: String = safe(text.trim())
        .chars()
        .take(chars + 1)
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .collect();
    line.char_indices()
        .nth(chars)
        .map_or(line.clone(), |(end, _)| format!("{}…", &line[..end]))
}

pub fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

/// JSON on one line. It escapes the first 32 control characters itself, but not the rest.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut line = String::new();
    for c in myelin_domain::to_json(value).chars() {
        if is_unsafe(c) {
            line.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            line.push(c)
        }
    }
    print(line)
}

fn cell(name: &str, value: &Value, chars: usize) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(time) if name.ends_with("_at") => {
            brief(&time.get(..19).unwrap_or(time).replace('T', " "), chars)
        }
        Value::String(text) => brief(text, chars),
        Value::Array(items) => brief(
            &items
                .iter()
                .map(|item| cell("", item, chars))
                .collect::<Vec<_>>()
                .join(", "),
            chars,
        ),
        other => brief(&other.to_string(), chars),
    }
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn one(self, item: &Value) -> Result<()> {
        if self.json {
            return print_json(item);
        }
        let fields = item.as_object().into_iter().flatten();
        print(
            Table::new()
                .load_preset(NOTHING)
                .add_rows(fields.map(|(name, value)| [safe(name), cell(name, value, 200)]))
                .trim_fmt(),
        )
    }

    pub fn many(self, (items, has_more): (Vec<Value>, bool), columns: &[&str]) -> Result<()> {
        if has_more {
            eprintln!("These are the newest {}; --limit 0 shows all.", items.len());
        }
        if self.json {
            return print_json(&items);
        }
        let rows = items.iter().map(|item| {
            columns
                .iter()
                .map(|name| cell(name, &item[name], 60))
                .collect::<Vec<_>>()
        });
        print(
            Table::new()
                .load_preset(NOTHING)
                .set_header(columns.iter().map(|name| name.to_uppercase()))
                .add_rows(rows)
                .trim_fmt(),
        )
    }
}
