//! Finding the calls that a turn waits on, which its state knows only by id.

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    content::{Block, Call},
    id::SessionKey,
    log::Body,
    session::{Phase, State},
    turn::{PendingCall, WaitingCall},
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
