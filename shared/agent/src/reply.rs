//! The records that a model's reply becomes.

use std::collections::HashMap;

use myelin_domain::{
    content::{Block, Call},
    json,
    limits::JSON_DEPTH,
    log::{Body, Record, Reply},
    turn::StopReason,
};

use crate::{
    Agent, Halt,
    desk::{Desk, Level},
    streamed::{Streamed, usable_name},
};

/// Gateways to Gemini put its whole signature in the id.
const PROVIDER_ID_BYTES: usize = 64 * 1024;

impl Agent<'_> {
    /// A reply with calls for the client is only held at the desk, and gives `Halt::Waiting`.
    pub(crate) async fn stage_reply(
        &self,
        desk: &mut Desk<'_>,
        level: Level<'_>,
        reply: myelin_llm::Reply,
        mut streamed: Streamed,
    ) -> Result<(), Halt> {
        desk.end_asking(level);
        let stop = reply.stop;
        let mut blocks: Vec<_> = reply.blocks.into_iter().enumerate().collect();
        if matches!(stop, None | Some(StopReason::Refusal)) {
            blocks.retain(|(_, block)| block.call().is_none());
        }
        blocks.retain(|(_, block)| !matches!(block, Block::Opaque { item } if is_too_deep(item)));
        if level.parent.is_some() {
            // Only now, since other sub-agents may have made calls meanwhile.
            streamed.taken_call_ids = desk.call_ids();
        }
        let mut calls = Vec::new();
        for (position, block) in &mut blocks {
            if let Block::Call(call) = block {
                repair(call, streamed.call_id(*position, call));
                streamed.block(*position).bytes -= self.outlet.take_unsent_of(&call.id);
                calls.extend(self.tools.pending(call, level.depth));
            }
        }
        let mut unsent = HashMap::new();
        if level.parent.is_none() {
            // The workspace is saved before a wait, and the reply's last words must not wait for that.
            // And readers' cursors count text in the order that it came, which whole blocks would not keep.
            if !calls.is_empty() || streamed.is_interleaved {
                self.outlet.flush().await?;
            }
            unsent = self.outlet.take_unsent();
        }

        let partial = matches!(
            stop,
            None | Some(StopReason::MaxOutputTokens | StopReason::MaxTokens)
        );
        let opening = Reply {
            model: self.model.id.clone(),
            usage: reply.usage.at(self.model.price),
            stop,
            omitted_refused: false,
            paused: reply.paused,
            dropped_thinking: reply.dropped_thinking,
            timing: streamed.timing,
        };
        let mut records = vec![Record::under(level.parent, Body::Reply(opening))];
        for (position, block) in blocks {
            let passed = streamed.block(position);
            let hidden = matches!(block, Block::Thinking { .. }) && !self.settings.thinking_enabled;
            let streamed = passed.bytes - unsent.get(&passed.id).unwrap_or(&0);
            let body = Body::Block {
                block,
                streamed,
                partial,
                hidden,
            };
            records.push(Record {
                id: passed.id,
                ..Record::under(level.parent, body)
            });
        }
        if !calls.is_empty() {
            desk.held.extend(records);
            return Err(Halt::Waiting {
                reply: Vec::new(),
                calls,
            });
        }
        records
            .into_iter()
            .for_each(|record| desk.host.stage(record));
        Ok(())
    }
}

/// Stored, it could never be read again. No provider's real extras come near the limit.
fn is_too_deep(extra: &serde_json::Value) -> bool {
    json::depth(extra) > JSON_DEPTH
}

fn repair(call: &mut Call, id: String) {
    call.extra_content.take_if(|extra| is_too_deep(extra));
    call.name = usable_name(&call.name);
    if id != call.id {
        let given = std::mem::replace(&mut call.id, id);
        let is_usable =
            given.len() <= PROVIDER_ID_BYTES && given.chars().all(|c| c.is_ascii_graphic());
        call.provider_id = Some(if is_usable { given } else { String::new() });
    }
}
