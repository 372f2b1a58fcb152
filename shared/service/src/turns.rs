//! Reading the projection a turn or a step at a time, for protocols that keep track of calls.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    id::{SessionKey, TurnId},
    log::{Body, Entry, Record},
    projection::{Update, UpdateKind, whole_updates},
    session::State,
};

use crate::{Result, Service, history::Order};

const PAGE: usize = 32;

fn begins_step(entry: &Entry) -> bool {
    let begins = |record: &Record| {
        record.parent.is_none() && matches!(record.body, Body::Reply(_) | Body::Prompt(_))
    };
    entry.ends_turn() || entry.records.iter().any(begins)
}

impl Service {
    /// The updates from the start of the step that is under way at entry `last`, and the last
    /// permanent entry up to that.
    pub async fn step_until(
        &self,
        key: SessionKey,
        state: &State,
        last: u64,
    ) -> Result<(Vec<Update>, u64)> {
        let mut entries = self.history(key, state, 1..=last, Order::NewestFirst, 3);
        let mut step = Vec::new();
        while step.last().is_none_or(|entry| !begins_step(entry))
            && let Some(stored) = entries.try_next().await?
        {
            step.push(stored.entry);
        }
        let newest = step.first().map_or(0, |entry| entry.seq);
        Ok((step.iter().rev().flat_map(whole_updates).collect(), newest))
    }

    /// The updates from entry `first` to the turn's next wait or end, or as far as there are any.
    pub async fn stretch_from(
        &self,
        key: SessionKey,
        state: &State,
        first: u64,
    ) -> Result<Vec<Update>> {
        let mut entries = self.history(key, state, first..=u64::MAX, Order::OldestFirst, 8);
        let mut updates = Vec::new();
        while let Some(stored) = entries.try_next().await? {
            updates.extend(whole_updates(&stored.entry));
            if stored.entry.settles() {
                break;
            }
        }
        Ok(updates)
    }

    /// The turn that has this entry.
    pub async fn turn_at(&self, key: SessionKey, seq: u64) -> Result<Option<TurnId>> {
        Ok(self.store.entry(key, seq).await?.map(|entry| entry.turn))
    }

    /// Whole turns, from the one that starts at entry `start`, or else from the first in that order.
    pub fn turns<'a>(
        &'a self,
        key: SessionKey,
        state: &'a State,
        start: Option<u64>,
        order: Order,
    ) -> BoxStream<'a, Result<Vec<Update>>> {
        match (order, start) {
            (Order::OldestFirst, _) => {
                self.turns_in(key, state, start.unwrap_or(1)..=u64::MAX, order)
            }
            (Order::NewestFirst, None) => self.turns_in(key, state, 1..=u64::MAX, order),
            (Order::NewestFirst, Some(start)) => {
                let own = self
                    .turns_in(key, state, start..=u64::MAX, Order::OldestFirst)
                    .take(1);
                own.chain(self.turns_in(key, state, 1..=start.saturating_sub(1), order))
                    .boxed()
            }
        }
    }

    /// The turns that end by entry `last` and that no later one of them replaces, newest first.
    pub fn standing_turns<'a>(
        &'a self,
        key: SessionKey,
        state: &'a State,
        last: u64,
    ) -> BoxStream<'a, Result<Vec<Update>>> {
        let mut turns = self.turns_in(key, state, 1..=last, Order::NewestFirst);
        let standing = async_stream::try_stream! {
            while let Some(turn) = turns.try_next().await? {
                turns = match Self::standing_before(&turn) {
                    last if last + 1 == turn[0].turn.first_seq() => turns,
                    last => self.turns_in(key, state, 1..=last, Order::NewestFirst),
                };
                yield turn;
            }
        };
        standing.boxed()
    }

    /// The entry at which the conversation stood when this turn began.
    pub fn standing_before(turn: &[Update]) -> u64 {
        let Some(first) = turn.first() else { return 0 };
        let replaced = match &first.kind {
            UpdateKind::Message(prompt) => prompt.replaces,
            _ => None,
        };
        replaced
            .map_or(first.turn, |replaced| replaced.back_to)
            .first_seq()
            - 1
    }

    fn turns_in(
        &self,
        key: SessionKey,
        state: &State,
        seqs: std::ops::RangeInclusive<u64>,
        order: Order,
    ) -> BoxStream<'_, Result<Vec<Update>>> {
        let mut entries = self.history(key, state, seqs, order, PAGE);
        let whole = move |mut turn: Vec<Entry>| {
            turn.sort_by_key(|entry| entry.seq);
            turn.iter().flat_map(whole_updates).collect()
        };
        let turns = async_stream::try_stream! {
            let mut turn = Vec::new();
            while let Some(stored) = entries.try_next().await? {
                let is_last = match order {
                    Order::OldestFirst => stored.entry.ends_turn(),
                    Order::NewestFirst => stored.entry.seq == stored.entry.turn.first_seq(),
                };
                turn.push(stored.entry);
                if is_last {
                    yield whole(std::mem::take(&mut turn));
                }
            }
            if !turn.is_empty() {
                yield whole(turn);
            }
        };
        turns.boxed()
    }
}
