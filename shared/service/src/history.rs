//! Reading a session's permanent entries and whole events.

use std::ops::RangeInclusive;

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    event::Event,
    id::{SessionKey, TurnId},
    log::{Cursor, Entry, with_entry},
    session::State,
};

use crate::{Error, Result, Service};

pub struct EventQuery {
    pub turn: Option<TurnId>,
    pub after: Option<Cursor>,
    pub descending: bool,
    /// How many events the caller expects to read.
    pub expected: usize,
}

impl Service {
    /// The permanent entries in a range, whole and agreeing with `state` or a later one.
    ///
    /// A query can see half a transaction. An entry that it misses shows as a break in the chain of `prev`, and is
    /// fetched by key; an end that it sees too early is held back.
    pub fn history(
        &self,
        key: SessionKey,
        state: &State,
        seqs: RangeInclusive<u64>,
        descending: bool,
        page_size: Option<usize>,
    ) -> BoxStream<'_, Result<Entry>> {
        let tail = state.tail;
        let floor = seqs.start().saturating_sub(1);
        let newest_known = if seqs.contains(&tail) { tail } else { 0 };
        let mut found = self.store.history(key, seqs, descending, page_size);
        let entries = async_stream::try_stream! {
            // Going down, the entry that should come next; going up, the one that came last.
            let mut mark = if descending { newest_known } else { floor };
            while let Some(entry) = found.try_next().await? {
                let (from, above) = if descending { (mark, entry.seq) } else { (entry.prev, mark) };
                for missed in self.chain(key, from, above, descending).await? {
                    yield missed;
                }
                mark = if descending { entry.prev } else { entry.seq };
                if !entry.settles() || entry.seq <= tail || entry.seq <= self.state(key).await?.tail {
                    yield entry;
                }
            }
            let (from, above) = if descending { (mark, floor) } else { (newest_known, mark) };
            for missed in self.chain(key, from, above, descending).await? {
                yield missed;
            }
        };
        entries.boxed()
    }

    /// A range of entries all at once, for a prompt or for ending a turn.
    pub async fn load(
        &self,
        key: SessionKey,
        state: &State,
        seqs: RangeInclusive<u64>,
    ) -> Result<Vec<Entry>> {
        let add = |entries, entry| std::future::ready(Ok(with_entry(entries, entry)));
        self.history(key, state, seqs, false, None)
            .try_fold(Vec::new(), add)
            .await
    }

    /// Follows `prev` from one entry down to, but not including, another.
    async fn chain(
        &self,
        key: SessionKey,
        mut seq: u64,
        above: u64,
        descending: bool,
    ) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        while seq > above {
            let entry = self
                .store
                .entry(key, seq)
                .await?
                .ok_or(Error::SessionNotFound)?;
            seq = entry.prev;
            entries.push(entry);
        }
        if !descending {
            entries.reverse();
        }
        Ok(entries)
    }

    /// Where a turn of this session starts.
    pub async fn turn_start(&self, key: SessionKey, state: &State, turn: TurnId) -> Result<u64> {
        let seq = turn.first_seq();
        let is_open = state.turn.as_ref().is_some_and(|open| open.id == turn);
        let exists = is_open
            || self
                .store
                .entry(key, seq)
                .await?
                .is_some_and(|entry| entry.turn == turn);
        exists
            .then_some(seq)
            .ok_or_else(|| Error::missing("turn", turn))
    }

    pub async fn events(
        &self,
        key: SessionKey,
        query: EventQuery,
    ) -> Result<BoxStream<'_, Result<(Cursor, Event)>>> {
        let EventQuery {
            turn,
            after,
            descending,
            expected,
        } = query;
        let state = self.state(key).await?;
        let in_turn =
            move |entry: &Entry| std::future::ready(Ok(turn.is_none_or(|turn| entry.turn == turn)));
        let mut first = turn.map_or(1, TurnId::first_seq);
        let mut last = u64::MAX;
        match (after, descending) {
            (Some(cursor), true) => last = cursor.seq,
            (Some(cursor), false) => first = first.max(cursor.seq),
            (None, true) if turn.is_some() => {
                let entries = self
                    .history(key, &state, first..=last, false, Some(100))
                    .try_take_while(in_turn);
                last = entries
                    .try_fold(0, |_, entry| std::future::ready(Ok(entry.seq)))
                    .await?;
            }
            (None, _) => {}
        }
        let is_new = move |cursor: &Cursor| {
            after.is_none_or(|after| {
                if descending {
                    *cursor < after
                } else {
                    *cursor > after
                }
            })
        };
        let entries = self
            .history(key, &state, first..=last, descending, Some(expected + 2))
            .try_take_while(in_turn);
        let events = entries.map_ok(move |entry| {
            let mut events: Vec<_> = entry
                .events(false)
                .filter(|(cursor, _)| is_new(cursor))
                .collect();
            if descending {
                events.reverse();
            }
            futures::stream::iter(events).map(Ok)
        });
        Ok(events.try_flatten().boxed())
    }
}
