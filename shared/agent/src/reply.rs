//! The records that a model's reply becomes.

use std::collections::HashSet;

use myelin_domain::{
    content::{Block, Call},
    fold::Fold,
    id::EventId,
    json_depth,
    limits::JSON_DEPTH,
    log::{Body, Record, Reply},
    text::{is_name_char, is_plain_name},
    turn::StopReason,
};

use crate::{Agent, Halt, agent::Level};

/// Gateways to Gemini put its whole signature in the id.
const PROVIDER_ID_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Streamed {
    pub reply: myelin_llm::Reply,
    /// The ids that its blocks' deltas went out under, by position.
    pub ids: Vec<EventId>,
    /// Whether a block went on after a later one had begun.
    pub is_interleaved: bool,
}

impl Agent<'_> {
    /// A reply with calls for the client is not staged, and comes back in `Halt::Waiting`.
    pub(crate) async fn stage_reply(
        &mut self,
        level: Level<'_>,
        streamed: Streamed,
    ) -> Result<(), Halt> {
        let Streamed {
            reply,
            mut ids,
            is_interleaved,
        } = streamed;
        let stop = reply.stop;
        ids.resize_with(reply.blocks.len(), EventId::random);
        let mut blocks: Vec<_> = ids.into_iter().zip(reply.blocks).collect();
        if matches!(stop, None | Some(StopReason::Refusal)) {
            blocks.retain(|(_, block)| block.call().is_none());
        }
        blocks.retain(|(_, block)| !matches!(block, Block::Opaque { item } if is_too_deep(item)));
        let mut call_ids = HashSet::new();
        for (id, block) in &mut blocks {
            if let Block::Call(call) = block {
                call.extra_content.take_if(|extra| is_too_deep(extra));
                repair(call, *id, self.host.fold(), &mut call_ids);
            }
        }
        let calls = self
            .tools
            .pending(blocks.iter().filter_map(|(_, block)| block.call()));
        // The workspace is saved before a wait, and the reply's last words must not wait for that.
        // And readers' cursors count text in the order that it came, which whole blocks would not keep.
        if !calls.is_empty() || is_interleaved {
            self.host.flush_deltas().await?;
        }

        let unsent = self.host.take_unsent();
        let partial = matches!(
            stop,
            None | Some(StopReason::MaxOutputTokens | StopReason::MaxTokens)
        );
        let opening = Reply {
            model: self.model.id.clone(),
            usage: reply.usage,
            stop,
            omitted_refused: false,
            paused: reply.paused,
            dropped_thinking: reply.dropped_thinking,
        };
        let mut records = vec![Record::under(level.parent, Body::Reply(opening))];
        for (id, block) in blocks {
            let length = match &block {
                Block::Text { text } | Block::Thinking { text, .. } => text.len(),
                Block::Call(_) | Block::Opaque { .. } => 0,
            };
            let streamed = length - unsent.get(&id).unwrap_or(&0);
            let hidden = matches!(block, Block::Thinking { .. }) && !self.settings.thinking_enabled;
            let body = Body::Block {
                block,
                streamed,
                partial,
                hidden,
            };
            records.push(Record {
                id,
                ..Record::under(level.parent, body)
            });
        }
        if !calls.is_empty() {
            return Err(Halt::Waiting {
                reply: records,
                calls,
            });
        }
        records
            .into_iter()
            .for_each(|record| self.host.stage(record));
        Ok(())
    }
}

/// Stored, it could never be read again. No provider's real extras come near the limit.
fn is_too_deep(extra: &serde_json::Value) -> bool {
    json_depth(extra) > JSON_DEPTH
}

/// A missing or repeated id, or a name that no provider accepts, would spoil every later request.
fn repair(call: &mut Call, event: EventId, fold: &Fold, ids_in_reply: &mut HashSet<String>) {
    if !is_plain_name(&call.id)
        || fold.is_call_id_taken(&call.id)
        || !ids_in_reply.insert(call.id.clone())
    {
        let given = std::mem::replace(
            &mut call.id,
            format!("call_{}", &event.0.simple().to_string()[..24]),
        );
        let is_usable =
            given.len() <= PROVIDER_ID_BYTES && given.chars().all(|c| c.is_ascii_graphic());
        call.provider_id = Some(if is_usable { given } else { String::new() });
    }
    if !is_plain_name(&call.name) {
        let cleaned = call
            .name
            .chars()
            .map(|c| if is_name_char(c) { c } else { '_' });
        call.name = "invalid_".chars().chain(cleaned).take(64).collect();
    }
}
