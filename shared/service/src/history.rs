//! Reading a session's permanent entries and whole events.

use std::{future::ready, ops::RangeInclusive};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{
    event::Event,
    id::{SessionKey, TurnId},
    log::Cursor,
    projection::{Update, whole_updates},
    session::State,
};
use myelin_store::{Session, StoredEntry};

use crate::{Error, Result, Service};

/// For a caller that reads to the end. DynamoDB cuts a page at 1 MB in any case.
pub(crate) const LARGE_PAGE: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    OldestFirst,
    NewestFirst,
}

pub struct EventQuery {
    pub turn: Option<TurnId>,
    pub after: Option<Cursor>,
    pub order: Order,
    /// How many events the caller expects to read.
    pub expected: usize,
}

impl Service {
    /// The permanent entries in a range, whole and agreeing with `state` or a later one.
    ///
    /// A query can see half a transaction. An entry that it misses shows as a break in the chain of
    /// `prev`, and is fetched by key; an end that it sees too early is held back.
    pub(crate) fn history(
        &self,
        key: SessionKey,
        state: &State,
        seqs: RangeInclusive<u64>,
        order: Order,
        page_size: usize,
    ) -> BoxStream<'_, Result<StoredEntry>> {
        let descending = order == Order::NewestFirst;
        let tail = state.tail;
        let floor = seqs.start().saturating_sub(1);
        let newest_known = if seqs.contains(&tail) { tail } else { 0 };
        let mut found = self.store.history(key, seqs, descending, Some(page_size));
        let entries = async_stream::try_stream! {
            // Going down, the entry that should come next; going up, the one that came last.
            let mut mark = if descending { newest_known } else { floor };
            while let Some(stored) = found.try_next().await? {
                let entry = &stored.entry;
                let (from, above) = if descending { (mark, entry.seq) } else { (entry.prev, mark) };
                for missed in self.chain(key, from, above, order).await? {
                    yield missed;
                }
                mark = if descending { entry.prev } else { entry.seq };
                let is_committed = !entry.settles() || entry.seq <= tail;
                if is_committed || entry.seq <= self.state(key).await?.tail {
                    yield stored;
                }
            }
            let (from, above) = if descending { (mark, floor) } else { (newest_known, mark) };
            for missed in self.chain(key, from, above, order).await? {
                yield missed;
            }
        };
        entries.boxed()
    }

    /// Follows `prev` from one entry down to, but not including, another.
    async fn chain(
        &self,
        key: SessionKey,
        mut seq: u64,
        above: u64,
        order: Order,
    ) -> Result<Vec<StoredEntry>> {
        let mut entries = Vec::new();
        while seq > above {
            let entry = self
                .store
                .entry(key, seq)
                .await?
                .ok_or(Error::SessionNotFound)?;
            seq = entry.prev;
            entries.push(StoredEntry { entry, bytes: 0 });
        }
        if order == Order::OldestFirst {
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

    /// The whole projection, oldest first. `expected` guesses how many updates the caller will read.
    pub fn updates(
        &self,
        session: &Session,
        expected: Option<usize>,
    ) -> BoxStream<'_, Result<Update>> {
        let page_size = expected.unwrap_or(LARGE_PAGE).min(LARGE_PAGE);
        let entries = self.history(
            session.key,
            &session.state,
            1..=u64::MAX,
            Order::OldestFirst,
            page_size,
        );
        let updates =
            entries.map_ok(|stored| futures::stream::iter(whole_updates(&stored.entry)).map(Ok));
        updates.try_flatten().boxed()
    }

    pub async fn events(
        &self,
        key: SessionKey,
        query: EventQuery,
    ) -> Result<BoxStream<'_, Result<(Cursor, Event)>>> {
        let EventQuery {
            turn,
            after,
            order,
            expected,
        } = query;
        let state = self.state(key).await?;
        let in_turn = move |stored: &StoredEntry| {
            ready(Ok(turn.is_none_or(|turn| stored.entry.turn == turn)))
        };
        let mut first = turn.map_or(1, TurnId::first_seq);
        let mut last = u64::MAX;
        match (after, order) {
            (Some(cursor), Order::NewestFirst) => last = cursor.seq,
            (Some(cursor), Order::OldestFirst) => first = first.max(cursor.seq),
            (None, Order::NewestFirst) if turn.is_some() => {
                let entries = self.history(key, &state, first..=last, Order::OldestFirst, 100);
                last = entries
                    .try_take_while(in_turn)
                    .try_fold(0, |_, stored| ready(Ok(stored.entry.seq)))
                    .await?;
            }
            (None, _) => {}
        }
        let is_new = move |cursor: Cursor| match (after, order) {
            (None, _) => true,
            (Some(after), Order::OldestFirst) => cursor > after,
            (Some(after), Order::NewestFirst) => cursor < after,
        };
        let entries = self.history(key, &state, first..=last, order, expected + 2);
        let events = entries.try_take_while(in_turn).map_ok(move |stored| {
            let mut events: Vec<_> = Event::whole_in(&stored.entry)
                .filter(|(cursor, _)| is_new(*cursor))
                .collect();
            if order == Order::NewestFirst {
                events.reverse();
            }
            futures::stream::iter(events).map(Ok)
        });
        Ok(events.try_flatten().boxed())
    }
}
