//! Showing events. The agent's words go to standard output; in a chat all else goes to standard error.

use std::{
    collections::HashMap,
    io::{IsTerminal, Write, stderr, stdout},
};

use anyhow::Result;
use myelin_domain::{
    event::{Event, Kind},
    id::EventId,
    turn::StopReason,
};
use termimad::{MadSkin, crossterm::style::Stylize};

use crate::output::{Printer, brief, print, print_json, safe};

pub struct Renderer {
    json: bool,
    /// A transcript shows both sides and every step, all on standard output.
    is_transcript: bool,
    /// On a terminal, Markdown is rendered.
    skin: Option<MadSkin>,
    streamed: Vec<EventId>,
    /// The Markdown block that is not finished yet, and how many of its bytes are on screen as plain text.
    block: String,
    shown: usize,
    mid_text: bool,
    mid_thought: bool,
    /// The unfinished last line of each command's output.
    output: HashMap<String, String>,
}

/// How much of `text` is whole blocks: up to the last blank line outside a code fence.
fn whole_blocks(text: &str) -> usize {
    let mut position = 0;
    let mut end = 0;
    let mut in_fence = false;
    for line in text.split_inclusive('\n') {
        position += line.len();
        in_fence ^= line.trim_start().starts_with("```");
        if line == "\n" && !in_fence {
            end = position;
        }
    }
    end
}

impl Renderer {
    pub fn new(out: Printer, is_transcript: bool) -> Self {
        let skin = (stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .then(MadSkin::default);
        Self {
            json: out.json,
            is_transcript,
            skin,
            streamed: Vec::new(),
            block: String::new(),
            shown: 0,
            mid_text: false,
            mid_thought: false,
            output: HashMap::new(),
        }
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        if self.json {
            return print_json(event);
        }
        let was_streamed = self.streamed.contains(&event.id);
        if let Kind::MessageDelta { event_id, .. } | Kind::ThinkingDelta { event_id, .. } =
            event.kind
            && !self.streamed.contains(&event_id)
        {
            self.streamed.push(event_id);
        }
        let indent = if event.parent_call_id.is_some() {
            "    "
        } else {
            ""
        };
        let line = match &event.kind {
            Kind::MessageDelta { delta, .. } => return self.say(delta),
            Kind::ThinkingDelta { delta, .. } => return self.think(delta),
            Kind::ToolOutputDelta { call_id, delta } => {
                return self
                    .end_text()
                    .and_then(|()| self.print_output(call_id, delta));
            }
            // These can come in the middle of a message.
            Kind::Step { .. } | Kind::ToolCallDelta { .. } => return Ok(()),
            Kind::Thinking { content } => {
                return if was_streamed {
                    Ok(())
                } else {
                    self.think(content)
                };
            }
            Kind::Message { content, .. } => {
                return self
                    .say(if was_streamed { "" } else { content })
                    .and_then(|()| self.end_text());
            }
            Kind::UserMessage { content, .. } | Kind::UserSteer { content, .. }
                if self.is_transcript =>
            {
                format!("> {}", safe(content))
            }
            Kind::ToolCall { name, input, .. } => format!(
                "{indent}● {name} {}",
                brief(
                    input.parsed()["command"].as_str().unwrap_or(input.text()),
                    160
                )
            ),
            Kind::ToolResult {
                content, is_error, ..
            } => {
                format!(
                    "{indent}  {} {}",
                    if *is_error { "✗" } else { "└" },
                    brief(content, 160)
                )
            }
            Kind::File { file } => {
                format!(
                    "delivered {} ({} bytes, {})",
                    safe(&file.path),
                    file.size_bytes,
                    file.id
                )
            }
            Kind::Compacted {} => "the conversation was summarised to fit the model".to_owned(),
            Kind::Warning { message, .. } => format!("warning: {}", safe(message)),
            Kind::Retrying { attempt, .. } => {
                format!("trying again (attempt {attempt}); any unfinished text above is void")
            }
            Kind::Waiting { .. } | Kind::Completed { .. } | Kind::Cancelled { .. }
                if self.is_transcript =>
            {
                event.kind.name().to_owned()
            }
            Kind::Failed { error, .. } if self.is_transcript => {
                format!("turn.failed: {}", safe(&error.message))
            }
            Kind::Completed { stop_reason, .. } if *stop_reason != StopReason::EndTurn => {
                format!("stopped: {}", myelin_domain::to_json(stop_reason))
            }
            _ => return self.end_text(),
        };
        self.end_text()?;
        self.aside(&format!("{line}\n"))
    }

    /// Whole lines only, so that those of commands that run together are not mixed up.
    fn print_output(&mut self, call_id: &str, delta: &str) -> Result<()> {
        let unfinished = self.output.entry(call_id.to_owned()).or_default();
        unfinished.push_str(delta);
        let whole: String = unfinished
            .drain(..unfinished.rfind('\n').map_or(0, |end| end + 1))
            .collect();
        whole
            .lines()
            .try_for_each(|line| self.aside(&format!("  │ {}\n", safe(line))))
    }

    /// The terminal has echoed a line, so the text above it can no longer be drawn again.
    pub fn note_echo(&mut self) {
        self.block.clear();
        self.shown = 0;
        self.mid_text = false;
        self.mid_thought = false;
    }

    fn aside(&self, text: &str) -> Result<()> {
        let is_styled = self.skin.is_some() && (self.is_transcript || stderr().is_terminal());
        let text = if is_styled {
            text.dim().to_string()
        } else {
            text.to_owned()
        };
        if self.is_transcript {
            write!(stdout(), "{text}")
        } else {
            write!(stderr(), "{text}")
        }?;
        Ok(stdout().flush()?)
    }

    fn think(&mut self, text: &str) -> Result<()> {
        self.mid_thought = true;
        self.aside(&safe(text))
    }

    fn end_thought(&mut self) -> Result<()> {
        if std::mem::take(&mut self.mid_thought) {
            self.aside("\n")
        } else {
            Ok(())
        }
    }

    /// Text appears at once. On a terminal each finished block is then drawn again, rendered.
    fn say(&mut self, text: &str) -> Result<()> {
        self.end_thought()?;
        let text = safe(text);
        self.mid_text = if text.is_empty() {
            self.mid_text
        } else {
            !text.ends_with('\n')
        };
        self.block.push_str(&text);
        if self.skin.is_some() && text.contains('\n') {
            self.render(whole_blocks(&self.block))?;
        }
        write!(stdout(), "{}", &self.block[self.shown..])?;
        self.shown = self.block.len();
        Ok(stdout().flush()?)
    }

    fn render(&mut self, end: usize) -> Result<()> {
        let Some(skin) = self.skin.as_ref().filter(|_| end > 0) else {
            return Ok(());
        };
        let (width, height) = termimad::terminal_size();
        let rows_of = |line: &str| {
            unicode_width::UnicodeWidthStr::width(line.replace('\t', "        ").as_str())
                .div_ceil(width.max(1).into())
                .max(1)
        };
        let rows: usize = self.block[..self.shown].split('\n').map(rows_of).sum();
        // What has scrolled off the screen cannot be drawn again, so a block that long stays plain.
        if rows >= height.into() {
            write!(stdout(), "{}", &self.block[self.shown.min(end)..end])?;
            self.shown = self.shown.saturating_sub(end);
        } else {
            write!(
                stdout(),
                "\r{}\x1b[J{}",
                "\x1b[A".repeat(rows - 1),
                skin.term_text(&self.block[..end])
            )?;
            self.shown = 0;
            self.mid_text = self.mid_text && end < self.block.len();
        }
        self.block.drain(..end);
        Ok(())
    }

    fn end_text(&mut self) -> Result<()> {
        self.end_thought()?;
        self.render(self.block.len())?;
        self.block = String::new();
        self.shown = 0;
        if std::mem::take(&mut self.mid_text) {
            print("")
        } else {
            Ok(())
        }
    }
}
