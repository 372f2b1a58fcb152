//! Following a session's log as it is written.

use std::{sync::Arc, time::Duration};

use myelin_domain::{id::SessionKey, log::Entry, time::Time};
use myelin_store::LogPage;
use tokio::{sync::broadcast, time::Instant};

use crate::{Channel, Error, Result, Service, StreamPermit};

/// Bounds how late a reader sees an entry after a silence, a cancel's among them.
const SLOWEST_POLL: Duration = Duration::from_millis(160);
/// With hints, a poll only covers for one that was missed.
const POLL_WITH_HINTS: Duration = Duration::from_secs(2);
/// A reader says that it is there once it has stayed this long, and then at the interval below.
const FIRST_PRESENCE: Duration = Duration::from_secs(1);
const PRESENCE_INTERVAL: Duration = Duration::from_secs(25);
const PRESENCE_LASTS: Duration = Duration::from_secs(30);

/// Pages grow, since a reader of an old turn stops at that turn's end.
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 1024;

pub enum Next {
    /// In order, and with none left out but expired deltas.
    Entries(Vec<Arc<Entry>>),
    /// Nothing came by the time given.
    Quiet,
    /// All has been read, and no turn is queued or executing.
    Idle,
}

pub struct Follower {
    service: Arc<Service>,
    key: SessionKey,
    permit: Option<StreamPermit>,
    hints: Option<(Arc<Channel>, broadcast::Receiver<Arc<Entry>>)>,
    next_seq: u64,
    /// An earlier query saw this entry, so whatever is still missing before it has expired.
    seen_up_to: u64,
    page_size: usize,
    idle: bool,
    poll_at: Instant,
    presence_at: Option<Instant>,
    delta_interval: Duration,
    /// When something last happened that is likely to be followed soon: a step, or a message's first delta.
    stirred_at: Instant,
    last_delta_at: Option<Time>,
}

impl Service {
    /// Starts at entry `seq`. With a permit, the reader also asks the worker for fine deltas.
    pub async fn follow(
        self: &Arc<Self>,
        key: SessionKey,
        seq: u64,
        permit: Option<StreamPermit>,
    ) -> Result<Follower> {
        let now = Instant::now();
        Ok(Follower {
            delta_interval: self.config().await?.delta_interval(),
            service: self.clone(),
            key,
            permit,
            hints: self
                .channel(key)
                .map(|channel| (channel.clone(), channel.entries.subscribe())),
            next_seq: seq.max(1),
            seen_up_to: 0,
            page_size: FIRST_PAGE,
            idle: false,
            poll_at: now,
            presence_at: None,
            stirred_at: now,
            last_delta_at: None,
        })
    }
}

impl Follower {
    pub async fn next(&mut self, until: Instant) -> Result<Next> {
        loop {
            if self.idle {
                return Ok(Next::Idle);
            }
            self.show_presence().await;
            let wake_at = self
                .presence_at
                .map_or(until, |at| at.min(until))
                .min(self.poll_at);
            if let Some(entry) = self.wait(wake_at).await {
                return Ok(Next::Entries(vec![entry]));
            }
            if self.poll_at <= Instant::now() {
                let page = self
                    .service
                    .store
                    .read_from(self.key, self.next_seq, self.page_size)
                    .await?;
                self.page_size = (self.page_size * 4).min(LARGEST_PAGE);
                let entries = self.accept(page)?;
                if !entries.is_empty() {
                    return Ok(Next::Entries(entries));
                }
            }
            if !self.idle && (until <= Instant::now() || self.service.stopping.is_cancelled()) {
                return Ok(Next::Quiet);
            }
        }
    }

    pub async fn close(self) {
        if let Some(permit) = self.permit {
            permit.leave().await;
        }
    }

    /// Sleeps, unless a hint brings the very entry that is due.
    async fn wait(&mut self, until: Instant) -> Option<Arc<Entry>> {
        if until <= Instant::now() {
            return None;
        }
        let next_seq = self.next_seq;
        let hints = &mut self.hints;
        let hint = async {
            let Some((_, hints)) = hints else {
                return std::future::pending().await;
            };
            loop {
                match hints.recv().await {
                    Ok(entry) if entry.seq < next_seq => {}
                    hint => return hint.ok().filter(|entry| entry.seq == next_seq),
                }
            }
        };
        let entry = tokio::select! {
            biased;
            entry = hint => entry,
            () = tokio::time::sleep_until(until) => return None,
            () = self.service.stopping.cancelled() => return None,
        };
        let flows_on = entry.as_ref().is_some_and(|entry| !entry.settles());
        self.poll_at = Instant::now()
            + if flows_on {
                POLL_WITH_HINTS
            } else {
                Duration::ZERO
            };
        self.next_seq += u64::from(entry.is_some());
        entry
    }

    fn accept(&mut self, page: LogPage) -> Result<Vec<Arc<Entry>>> {
        if page.state.is_none() && !page.more {
            return Err(Error::SessionNotFound);
        }
        let newest = page.entries.last().map_or(0, |entry| entry.seq);
        let count = page.entries.len();
        let tail = page.state.as_ref().map_or(0, |state| state.tail);
        let mut accepted = Vec::new();
        for entry in page.entries {
            // A query is no snapshot. A gap is an entry that it passed too early, unless only deltas are missing and
            // they are still missing the second time.
            let follows = entry.seq == self.next_seq
                || (entry.prev < self.next_seq && entry.seq <= self.seen_up_to);
            // It can also see half a transaction. An end counts once the state, or a later entry, bears it out.
            let borne_out = !entry.settles()
                || entry.seq <= tail
                || entry.seq < newest
                || (page.more && count == 1);
            if !follows || !borne_out {
                break;
            }
            self.next_seq = entry.seq + 1;
            if entry.is_permanent() || self.last_delta_at.is_none() {
                self.stirred_at = Instant::now();
            }
            self.last_delta_at = (!entry.is_permanent()).then_some(entry.at);
            accepted.push(Arc::new(entry));
        }
        let first_sight_of_gap = accepted.len() < count && newest > self.seen_up_to;
        self.seen_up_to = self.seen_up_to.max(newest);

        let behind = accepted.len() < count || tail >= self.next_seq;
        let is_active = page.state.as_ref().is_some_and(|state| state.is_active());
        if let Some(state) = &page.state {
            // An entry past an idle state's tail opens a turn whose transaction is only half visible.
            self.idle = !behind && !is_active && self.seen_up_to <= tail;
            // The worker keeps deltas fine for a turn's first seconds. A reader who comes later must speak up now.
            let began = state.turn.as_ref().map_or(Time(0), |turn| turn.queued_at);
            let wait = FIRST_PRESENCE.saturating_sub(
                self.service
                    .now()
                    .since(began)
                    .saturating_sub(FIRST_PRESENCE),
            );
            self.presence_at.get_or_insert(Instant::now() + wait);
        }
        self.poll_at = Instant::now()
            + match () {
                () if first_sight_of_gap || (page.more && !accepted.is_empty()) => Duration::ZERO,
                () if self.hints.is_some() && !behind && is_active => POLL_WITH_HINTS,
                () => self.pause(),
            };
        Ok(accepted)
    }

    /// Fast just after something happened, then in step with the writer's deltas, then slower the longer it is silent.
    fn pause(&self) -> Duration {
        const WRITE_TAKES: Duration = Duration::from_millis(12);
        let eager = (self.stirred_at.elapsed() / 4).clamp(Duration::from_millis(2), SLOWEST_POLL);
        let Some(last) = self.last_delta_at else {
            return eager;
        };
        let now = self.service.now();
        let due = last + self.delta_interval + WRITE_TAKES;
        eager.min(if now < due {
            due.since(now)
        } else {
            (now.since(due) / 2).max(WRITE_TAKES)
        })
    }

    async fn show_presence(&mut self) {
        let Some(at) = self
            .presence_at
            .as_mut()
            .filter(|at| **at <= Instant::now())
        else {
            return;
        };
        *at = Instant::now() + PRESENCE_INTERVAL;
        let Some(permit) = &mut self.permit else {
            return;
        };
        let until = self.service.now() + PRESENCE_LASTS;
        // Neither is worth ending a stream for: at worst the deltas get coarser.
        let _ = tokio::join!(
            permit.hold(until),
            self.service.store.mark_watched(self.key, until)
        );
        self.service.nudge_worker(self.key);
    }
}
