//! The calls that a turn waits on, which its state knows only by id.

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    content::{Block, Call, CallOutcome, ToolResult},
    fold::{Fold, OpenCall},
    id::SessionKey,
    log::{Body, Record},
    session::{Phase, State},
    turn::{Answer, Needs, PendingCall, WaitingCall},
};

use crate::{Result, Service, history::Order};

/// Where to look for calls: back from an entry, through at most so many.
pub(crate) struct Search {
    pub from_seq: u64,
    pub entries: usize,
}

impl Service {
    /// Those of the calls that it finds, in no order.
    pub(crate) async fn find_calls(
        &self,
        key: SessionKey,
        state: &State,
        ids: &[&str],
        search: Search,
    ) -> Result<Vec<Call>> {
        let mut entries = self
            .history(key, state, 1..=search.from_seq, Order::NewestFirst, 4)
            .take(search.entries);
        let mut found = Vec::new();
        while found.len() < ids.len()
            && let Some(stored) = entries.try_next().await?
        {
            for record in stored.entry.records {
                if let Body::Block {
                    block: Block::Call(call),
                    ..
                } = record.body
                    && ids.contains(&call.id.as_str())
                {
                    found.push(call);
                }
            }
        }
        Ok(found)
    }

    /// The calls that a turn waited on at entry `seq`, in the order given.
    pub(crate) async fn describe_calls(
        &self,
        key: SessionKey,
        state: &State,
        calls: &[PendingCall],
        seq: u64,
    ) -> Result<Vec<WaitingCall>> {
        let ids: Vec<_> = calls.iter().map(|call| call.call_id.as_str()).collect();
        let found = self
            .find_calls(
                key,
                state,
                &ids,
                Search {
                    from_seq: seq,
                    entries: usize::MAX,
                },
            )
            .await?;
        let describe = |pending: &PendingCall| {
            let call = found.iter().find(|call| call.id == pending.call_id)?;
            Some(WaitingCall {
                call_id: call.id.clone(),
                name: call.name.clone(),
                input: call.shown_input(),
                needs: pending.needs,
            })
        };
        Ok(calls.iter().filter_map(describe).collect())
    }

    /// A call that the client has run is not closed as one that never did.
    pub(crate) async fn keep_given_results(
        &self,
        key: SessionKey,
        fold: &Fold,
        loose_ends: &mut [Record],
    ) -> Result<()> {
        for record in loose_ends {
            let Body::ToolResult(result) = &mut record.body else {
                continue;
            };
            let has_result = |(_, open): (_, &OpenCall)| {
                open.call.id == result.call_id && open.answered && open.asked == Some(Needs::Result)
            };
            if !fold.open_calls().any(has_result) {
                continue;
            }
            let stored = self
                .store
                .answer(key, &result.call_id, Needs::Result)
                .await?;
            if let Some(Answer::Result {
                mut content,
                is_error,
                files,
            }) = stored.map(|stored| stored.answer)
            {
                if !files.is_empty() {
                    content += "\n[Its files are left out, since the turn ended first.]";
                }
                let outcome = if is_error {
                    CallOutcome::Failed
                } else {
                    CallOutcome::Succeeded
                };
                *result = ToolResult::new(&result.call_id, outcome, content);
            }
        }
        Ok(())
    }

    /// The calls that still need an answer.
    pub async fn waiting_calls(&self, key: SessionKey, state: &State) -> Result<Vec<WaitingCall>> {
        match state.turn.as_ref().map(|turn| &turn.phase) {
            Some(Phase::Waiting { calls, .. }) => {
                self.describe_calls(key, state, calls, state.tail).await
            }
            _ => Ok(Vec::new()),
        }
    }
}
