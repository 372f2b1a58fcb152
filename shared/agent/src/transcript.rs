//! From stored records to messages that any provider accepts, however the records were cut short.

use myelin_domain::log::{Block, Body, Call, INTERRUPTED, Record, ToolResult};
use myelin_domain::turn::{FailureKind, Outcome};
use myelin_llm::Message;

use crate::prompt;

/// One conversation: the session's own, or a sub-agent's.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// The `task` call that began it.
    pub parent: Option<&'a str>,
    /// That call's prompt.
    pub task: Option<&'a str>,
    pub depth: u32,
}

impl Scope<'_> {
    pub(crate) fn owns(&self, record: &Record) -> bool {
        record.parent.as_deref() == self.parent
    }
}

#[derive(Default)]
struct Builder<'a> {
    messages: Vec<Message>,
    reply: Option<(&'a str, Vec<Block>)>,
    results: Vec<&'a ToolResult>,
    /// Held back, since nothing may come between calls and their results.
    notices: Vec<&'a str>,
}

impl Builder<'_> {
    /// Leaves out every image, and if asked all the text that the provider has not accepted before.
    fn withhold(&mut self, new_text_too: bool) {
        const WITHHELD: &str =
            "The model's provider refused the request that held this, so it is left out.";
        let mut is_new = new_text_too;
        for message in self.messages.iter_mut().rev() {
            match message {
                Message::Assistant { .. } => is_new = false,
                Message::User(text) if is_new && !text.starts_with(myelin_llm::NOTE_TAG) => {
                    *text = prompt::note(WITHHELD)
                }
                Message::User(_) => {}
                Message::Results(results) => results.iter_mut().for_each(|result| {
                    result.image = None;
                    if is_new {
                        result.content = WITHHELD.to_owned();
                    }
                }),
            }
        }
    }
    fn close_reply(&mut self) {
        let results = std::mem::take(&mut self.results);
        let says_something = |block: &Block| matches!(block, Block::Text { .. } | Block::Call(_));
        if let Some((model, blocks)) = self
            .reply
            .take()
            .filter(|(_, blocks)| blocks.iter().any(says_something))
        {
            let answer = |call: &Call| match results.iter().find(|result| result.call_id == call.id)
            {
                Some(&result) if !result.content.trim().is_empty() => result.clone(),
                Some(&result) => ToolResult {
                    content: "(no output)".to_owned(),
                    ..result.clone()
                },
                None => ToolResult {
                    call_id: call.id.clone(),
                    content: INTERRUPTED.to_owned(),
                    is_error: true,
                    image: None,
                },
            };
            let results: Vec<_> = blocks.iter().filter_map(as_call).map(answer).collect();
            self.messages.push(Message::Assistant {
                model: model.to_owned(),
                blocks,
            });
            self.messages
                .extend((!results.is_empty()).then_some(Message::Results(results)));
        }
        self.messages.extend(
            self.notices
                .drain(..)
                .map(|text| Message::User(prompt::note(text))),
        );
    }
}

pub(crate) fn as_call(block: &Block) -> Option<&Call> {
    if let Block::Call(call) = block {
        Some(call)
    } else {
        None
    }
}

/// Every call gets exactly one result, and nothing blank is replayed.
pub fn messages(records: &[Record], scope: Scope) -> Vec<Message> {
    let mut request = scope.task.map(str::to_owned);
    let mut builder = Builder {
        messages: request.iter().cloned().map(Message::User).collect(),
        ..Builder::default()
    };
    for record in records {
        match &record.body {
            // The workspace is shared, so a sub-agent that is under way hears of it too.
            Body::Notice { text } if scope.owns(record) || builder.reply.is_some() => {
                builder.notices.push(text)
            }
            _ if !scope.owns(record) => {}
            Body::Prompt(message) => {
                builder.close_reply();
                builder.messages.push(Message::User(
                    request.insert(prompt::user_message(message)).clone(),
                ));
            }
            Body::Reply { model, .. } => {
                builder.close_reply();
                builder.reply = Some((model, Vec::new()));
            }
            Body::Block {
                block: Block::Text { text },
                ..
            } if text.trim().is_empty() => {}
            Body::Block { block, .. } => builder
                .reply
                .iter_mut()
                .for_each(|(_, blocks)| blocks.push(block.clone())),
            Body::ToolResult(result) => builder.results.push(result),
            // What the provider has refused, it would refuse with every later request too.
            Body::End {
                outcome: Outcome::Failed(failure),
                ..
            } if failure.provider_status.is_some()
                || failure.kind == FailureKind::ContextOverflow =>
            {
                builder.close_reply();
                builder.withhold(
                    failure.kind == FailureKind::ModelRejected
                        && matches!(failure.provider_status, Some(400 | 422 | 451)),
                );
            }
            Body::Compacted { summary, .. } => {
                let summary = prompt::note(&format!(
                    "The conversation grew too long, and this summary replaces it. It includes any work already done on \
                     the request that follows.\n\n{summary}"
                ));
                let messages = std::iter::once(summary)
                    .chain(request.clone())
                    .map(Message::User)
                    .collect();
                builder = Builder {
                    messages,
                    ..Builder::default()
                };
            }
            _ => {}
        }
    }
    builder.close_reply();
    builder.messages
}
