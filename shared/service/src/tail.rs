//! Deciding which entries of a page a reader may be shown.
//!
//! A query is no snapshot: it can pass an entry just before that is written, and it can see half a
//! transaction. Deltas also expire, and leave gaps that will never be filled.

use myelin_domain::log::Entry;
use myelin_store::LogPage;

/// A reader's place in the log.
pub(crate) struct Tail {
    pub next_seq: u64,
    /// An earlier query saw this entry, so whatever is still missing before it has expired.
    seen_up_to: u64,
}

/// When to read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// At once: there is more, or a gap that a second look will explain.
    ReadOn,
    /// Soon: part of a transaction is not visible yet.
    Behind,
    /// Whenever the worker writes.
    CaughtUp,
    /// Never: all has been read, and no turn is queued or executing.
    Idle,
}

impl Tail {
    pub fn starting_at(seq: u64) -> Self {
        Self {
            next_seq: seq.max(1),
            seen_up_to: 0,
        }
    }

    /// The entries that follow on from the last, with none left out but expired deltas.
    pub fn accept(&mut self, page: LogPage) -> (Vec<Entry>, Progress) {
        let count = page.entries.len();
        let newest = page.entries.last().map_or(0, |entry| entry.seq);
        let committed = page.state.as_ref().map_or(0, |state| state.tail);
        let mut accepted = Vec::new();
        for entry in page.entries {
            let only_deltas_expired = entry.prev < self.next_seq && entry.seq <= self.seen_up_to;
            let follows = entry.seq == self.next_seq || only_deltas_expired;
            // An end or a wait counts once the state agrees, or a later entry exists.
            let is_confirmed = !entry.settles()
                || entry.seq <= committed
                || entry.seq < newest
                || (page.more && count == 1);
            if !follows || !is_confirmed {
                break;
            }
            self.next_seq = entry.seq + 1;
            accepted.push(entry);
        }
        let held_back = accepted.len() < count;
        let is_new_gap = held_back && newest > self.seen_up_to;
        self.seen_up_to = self.seen_up_to.max(newest);

        let progress = match &page.state {
            _ if is_new_gap || (page.more && !accepted.is_empty()) => Progress::ReadOn,
            None => Progress::Behind,
            Some(_) if held_back || committed >= self.next_seq => Progress::Behind,
            Some(state) if state.is_active() => Progress::CaughtUp,
            // An entry past an idle state's tail opens a turn whose transaction is half visible.
            Some(_) if self.seen_up_to > committed => Progress::Behind,
            Some(_) => Progress::Idle,
        };
        (accepted, progress)
    }
}

#[cfg(test)]
mod tests {
    use myelin_domain::{
        id::{EventId, TurnId},
        log::{Body, Channel, Head, Record},
        session::{OpenTurn, Phase, State},
        testing,
        time::Time,
    };

    use super::{Progress::*, *};

    fn entry(seq: u64, prev: u64, body: Body) -> Entry {
        Head { seq, prev }.entry(1, TurnId::random(), Time(0), vec![Record::new(body)])
    }

    fn step(seq: u64, prev: u64) -> Entry {
        entry(seq, prev, Body::Started)
    }

    fn delta(seq: u64, prev: u64) -> Entry {
        entry(
            seq,
            prev,
            Body::Delta {
                of: EventId::random(),
                channel: Channel::Message,
                text: "a".into(),
            },
        )
    }

    fn end(seq: u64, prev: u64) -> Entry {
        entry(seq, prev, testing::completed())
    }

    fn idle(tail: u64, entries: Vec<Entry>) -> LogPage {
        LogPage {
            entries,
            more: false,
            state: Some(State {
                tail,
                ..State::new("model".into(), Time(0))
            }),
        }
    }

    fn running(tail: u64, entries: Vec<Entry>) -> LogPage {
        let mut page = idle(tail, entries);
        page.state.as_mut().unwrap().turn = Some(OpenTurn {
            id: TurnId::random(),
            phase: Phase::Executing,
            slot: None,
            started: true,
            queued_at: Time(0),
            lost_workers: 0,
            handoffs: 0,
            is_live: false,
            was_pending: None,
        });
        page
    }

    fn unfinished(entries: Vec<Entry>) -> LogPage {
        LogPage {
            entries,
            more: true,
            state: None,
        }
    }

    #[test]
    fn a_reader_is_shown_each_entry_once_and_in_order() {
        let cases = [
            (
                "a running turn",
                vec![(
                    running(1, vec![step(1, 0), delta(2, 1)]),
                    vec![1, 2],
                    CaughtUp,
                )],
            ),
            (
                "a finished turn",
                vec![(idle(2, vec![step(1, 0), end(2, 1)]), vec![1, 2], Idle)],
            ),
            ("an empty session", vec![(idle(0, vec![]), vec![], Idle)]),
            (
                "a delta that the query passed too early",
                vec![
                    (running(1, vec![step(1, 0), delta(3, 1)]), vec![1], ReadOn),
                    (
                        running(1, vec![delta(2, 1), delta(3, 1)]),
                        vec![2, 3],
                        CaughtUp,
                    ),
                ],
            ),
            (
                "deltas that have expired",
                vec![
                    (idle(5, vec![step(1, 0), end(5, 1)]), vec![1], ReadOn),
                    (idle(5, vec![end(5, 1)]), vec![5], Idle),
                ],
            ),
            (
                "a permanent entry that is not visible yet",
                vec![
                    (running(2, vec![step(1, 0), step(3, 2)]), vec![1], ReadOn),
                    (running(2, vec![step(3, 2)]), vec![], Behind),
                    (
                        running(2, vec![step(2, 1), step(3, 2)]),
                        vec![2, 3],
                        CaughtUp,
                    ),
                ],
            ),
            (
                "an end before its state",
                vec![
                    (running(1, vec![step(1, 0), end(2, 1)]), vec![1], ReadOn),
                    (running(1, vec![end(2, 1)]), vec![], Behind),
                    (idle(2, vec![end(2, 1)]), vec![2], Idle),
                ],
            ),
            (
                "a state before its end",
                vec![(idle(2, vec![step(1, 0)]), vec![1], Behind)],
            ),
            (
                "a message before its state",
                vec![(idle(0, vec![step(1, 0)]), vec![1], Behind)],
            ),
            (
                "an end at the edge of a page",
                vec![
                    (unfinished(vec![step(1, 0), end(2, 1)]), vec![1], ReadOn),
                    (unfinished(vec![end(2, 1), step(3, 2)]), vec![2, 3], ReadOn),
                ],
            ),
        ];
        for (name, reads) in cases {
            let mut tail = Tail::starting_at(1);
            for (page, expected, expected_progress) in reads {
                let (entries, progress) = tail.accept(page);
                let seqs: Vec<_> = entries.iter().map(|entry| entry.seq).collect();
                assert_eq!((seqs, progress), (expected, expected_progress), "{name}");
            }
        }
    }
}
