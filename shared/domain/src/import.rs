//! Turning a history that a client kept into turns of the log, as if they had happened here.

use std::mem::take;

use crate::{
    content::{Block, Call, CallOutcome, ToolResult},
    log::{Body, Prompt, Record, Reply, Sequel},
    text::{is_plain_name, tool_name_stem},
    turn::{Needs, Outcome, PendingCall, StopReason, Usage},
};

const NO_WORKSPACE: &str = "The conversation so far was brought here from elsewhere. Files that \
    earlier calls wrote in /workspace were not.";

pub enum Past {
    Message(Box<Prompt>),
    Text(String),
    /// With what it would wait for. Ids are the client's, and need not be unique or well formed.
    Call(Call, Needs),
    Result(ToolResult),
}

/// A call that the history leaves open.
#[derive(Debug, PartialEq)]
pub struct LeftOpen {
    pub given_id: String,
    pub pending: PendingCall,
}

/// What becomes of calls that have no result at the history's end.
#[derive(Clone, Copy, PartialEq)]
pub enum OpenCalls {
    Closed,
    Awaited,
}

#[derive(Default)]
pub struct Imported {
    /// Each turn's records. The last ends in a wait if any call is `awaited`.
    pub turns: Vec<Vec<Record>>,
    pub awaited: Vec<LeftOpen>,
}

#[derive(Default)]
struct Builder {
    imported: Imported,
    records: Vec<Record>,
    /// A reply takes blocks until all of its calls have results.
    blocks: Vec<Block>,
    results: Vec<ToolResult>,
    open: Vec<LeftOpen>,
    has_changed_files: bool,
}

/// `blank` stands for the message of a turn that has none. The error is the id of a result that
/// answers no call.
pub fn import(history: Vec<Past>, blank: &Prompt, open: OpenCalls) -> Result<Imported, String> {
    let mut builder = Builder::default();
    for mut past in history {
        // A provider may refuse a conversation in which the user has said nothing, and the time stands in.
        if let Past::Message(prompt) = &mut past
            && prompt.content.is_empty()
        {
            prompt.sent_at = blank.sent_at;
        }
        if builder.records.is_empty() && !matches!(past, Past::Message(_)) {
            builder.push(Body::Prompt(blank.clone()));
        }
        builder.add(past)?;
    }
    if builder.has_changed_files {
        builder.records.insert(
            1,
            Record::new(Body::Notice {
                text: NO_WORKSPACE.to_owned(),
            }),
        );
    }
    if open == OpenCalls::Awaited && !builder.open.is_empty() {
        builder.wait();
    } else {
        builder.end_turn();
    }
    Ok(builder.imported)
}

impl Builder {
    fn push(&mut self, body: Body) {
        self.records.push(Record::new(body));
    }

    fn add(&mut self, past: Past) -> Result<(), String> {
        match past {
            Past::Message(prompt) => {
                self.end_turn();
                self.push(Body::Prompt(*prompt));
            }
            Past::Text(text) => self.blocks.push(Block::Text { text }),
            Past::Call(mut call, needs) => {
                if !is_plain_name(&call.name) {
                    call.name = tool_name_stem(&format!("{} ", call.name));
                }
                self.has_changed_files |= crate::tools::changes_workspace(&call.name);
                let call_id = format!("call_{:.24}", uuid::Uuid::new_v4().simple().to_string());
                let given_id = std::mem::replace(&mut call.id, call_id.clone());
                self.open.push(LeftOpen {
                    given_id,
                    pending: PendingCall { call_id, needs },
                });
                self.blocks.push(Block::Call(call));
            }
            Past::Result(result) => {
                let position = self
                    .open
                    .iter()
                    .position(|open| open.given_id == result.call_id);
                let closed = self
                    .open
                    .remove(position.ok_or_else(|| result.call_id.clone())?);
                self.results.push(ToolResult {
                    call_id: closed.pending.call_id,
                    ..result
                });
                if self.open.is_empty() {
                    self.close_reply();
                }
            }
        }
        Ok(())
    }

    /// It has no `stop`, since no provider has shown that it accepts what came before.
    fn close_reply(&mut self) {
        if !self.blocks.is_empty() {
            self.push(Body::Reply(Reply::default()));
        }
        for block in take(&mut self.blocks) {
            self.push(Body::Block {
                block,
                streamed: 0,
                partial: false,
                hidden: false,
            });
        }
        for result in take(&mut self.results) {
            self.push(Body::ToolResult(result));
        }
    }

    fn end_turn(&mut self) {
        if self.records.is_empty() {
            return;
        }
        for open in take(&mut self.open) {
            let text = "The history has no result for this call.";
            self.results.push(ToolResult::new(
                &open.pending.call_id,
                CallOutcome::Interrupted,
                text,
            ));
        }
        self.close_reply();
        self.push(Body::End {
            outcome: Outcome::Completed(StopReason::EndTurn),
            usage: Some(Usage::default()),
            output: None,
            sequel: Sequel::default(),
        });
        self.imported.turns.push(take(&mut self.records));
    }

    fn wait(&mut self) {
        self.close_reply();
        let calls = self.open.iter().map(|open| open.pending.clone()).collect();
        self.push(Body::Waiting { calls });
        self.imported.turns.push(take(&mut self.records));
        self.imported.awaited = take(&mut self.open);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::{Fold, Said};

    fn call(id: &str) -> Past {
        Past::Call(
            Call {
                id: id.into(),
                name: "look".into(),
                ..Call::default()
            },
            Needs::Result,
        )
    }

    fn result(id: &str) -> Past {
        Past::Result(ToolResult::new(id, CallOutcome::Succeeded, id))
    }

    fn fold_of(imported: &Imported) -> Fold {
        let mut fold = Fold::default();
        imported
            .turns
            .iter()
            .flatten()
            .for_each(|record| fold.apply(record));
        fold
    }

    #[test]
    fn results_find_their_calls_however_they_are_interleaved_and_named() {
        let history = vec![
            call("a"),
            call("b"),
            result("b"),
            call("b"),
            result("b"),
            result("a"),
        ];
        let imported = import(history, &Prompt::default(), OpenCalls::Awaited).unwrap();
        let fold = fold_of(&imported);
        let results = fold
            .conversation
            .items()
            .iter()
            .filter(|item| matches!(item.said, Said::Result(_)));
        assert_eq!(results.count(), 3);
        assert_eq!(imported.awaited, []);
    }

    #[test]
    fn only_the_last_turn_can_wait() {
        let history = vec![call("a"), Past::Message(Box::default()), call("b")];
        let imported = import(history, &Prompt::default(), OpenCalls::Awaited).unwrap();
        let fold = fold_of(&imported);
        let open: Vec<_> = fold.open_calls().map(|(_, open)| &open.call.id).collect();
        assert_eq!(open, [&imported.awaited[0].pending.call_id]);
        assert_eq!(imported.awaited[0].given_id, "b");
    }

    #[test]
    fn a_result_without_a_call_is_refused() {
        let refused = import(vec![result("a")], &Prompt::default(), OpenCalls::Closed);
        assert_eq!(refused.err().as_deref(), Some("a"));
    }
}
