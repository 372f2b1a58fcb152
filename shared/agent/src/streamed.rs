//! A reply while it arrives: what readers have been passed of it, and under which ids.

use std::{collections::HashSet, time::Duration};

use myelin_domain::{
    content::{Block, Call},
    id::EventId,
    log::{Channel, Timing, ToolDelta, ToolPart},
    projection::BlockRef,
    text::{is_name_char, is_plain_name},
};
use tokio::time::Instant;

use crate::Outlet;

pub(crate) struct Passed {
    pub id: EventId,
    pub bytes: usize,
    /// The id that a call has been given.
    call_id: Option<String>,
}

pub(crate) struct Streamed {
    began: Instant,
    first_token: Option<Duration>,
    /// Set once it has ended.
    pub timing: Option<Timing>,
    /// By the positions of the reply's blocks.
    blocks: Vec<Passed>,
    pub taken_call_ids: HashSet<String>,
    latest_text: usize,
    /// Whether a block's text went on after a later one's had begun.
    pub is_interleaved: bool,
}

/// No provider accepts another, so it would spoil every later request.
pub(crate) fn usable_name(name: &str) -> String {
    if is_plain_name(name) {
        return name.to_owned();
    }
    let cleaned = name.chars().map(|c| if is_name_char(c) { c } else { '_' });
    "invalid_".chars().chain(cleaned).take(64).collect()
}

impl Streamed {
    pub fn new(taken_call_ids: HashSet<String>) -> Self {
        Self {
            began: Instant::now(),
            first_token: None,
            timing: None,
            blocks: Vec::new(),
            taken_call_ids,
            latest_text: 0,
            is_interleaved: false,
        }
    }

    pub fn finish(&mut self) {
        let millis = |duration: Duration| duration.as_millis() as u64;
        self.timing = Some(Timing {
            duration_ms: millis(self.began.elapsed()),
            first_token_ms: self.first_token.map(millis),
        });
    }

    pub fn note_token(&mut self) {
        self.first_token.get_or_insert_with(|| self.began.elapsed());
    }

    pub fn has_passed_any(&self) -> bool {
        self.blocks.iter().any(|block| block.bytes > 0)
    }

    pub fn block(&mut self, position: usize) -> &mut Passed {
        while self.blocks.len() <= position {
            self.blocks.push(Passed {
                id: EventId::random(),
                bytes: 0,
                call_id: None,
            });
        }
        &mut self.blocks[position]
    }

    /// The call's own, unless that is missing, odd or taken. Once given, it stays.
    pub fn call_id(&mut self, position: usize, call: &Call) -> String {
        if let Some(given) = &self.block(position).call_id {
            return given.clone();
        }
        let id = if is_plain_name(&call.id) && self.taken_call_ids.insert(call.id.clone()) {
            call.id.clone()
        } else {
            format!(
                "call_{}",
                &self.block(position).id.0.simple().to_string()[..24]
            )
        };
        self.block(position).call_id.insert(id).clone()
    }

    /// Passes on what has been added to the block since it last did.
    pub fn pass_on(&mut self, position: usize, block: &Block, outlet: &dyn Outlet) {
        let written = block.written();
        let Some(text) = written
            .get(self.block(position).bytes..)
            .filter(|text| !text.is_empty())
        else {
            return;
        };
        let channel = match block {
            Block::Text { .. } => Channel::Message,
            Block::Thinking { .. } => Channel::Thinking,
            // Some servers open a call with `{}`, and then start its arguments afresh.
            Block::Call(call) if !call.name.is_empty() && written != "{}" => {
                let part = ToolPart::Arguments {
                    name: usable_name(&call.name),
                };
                let call_id = self.call_id(position, call);
                self.block(position).bytes = written.len();
                return outlet.tool(
                    None,
                    ToolDelta {
                        call_id,
                        part,
                        text: text.to_owned(),
                    },
                );
            }
            Block::Call(_) | Block::Opaque { .. } => return,
        };
        self.is_interleaved |= position < self.latest_text;
        self.latest_text = position;
        let passed = self.block(position);
        passed.bytes = written.len();
        outlet.text(
            BlockRef {
                id: passed.id,
                channel,
            },
            text,
        );
    }
}
