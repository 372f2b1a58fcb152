//! The one loop that follows a session as it is written, for every API that streams.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    id::SessionKey,
    limits::DAY,
    log::{Cursor, Entry},
    logged::Logged,
    projection::{Deltas, Projection, Update},
    session::State,
    time::Time,
};
use tokio::{sync::broadcast, time::Instant};

use crate::{
    Error, Result, Service, Signals, StreamPermit,
    tail::{Progress, Tail},
};

/// Bounds how late a reader sees an entry after a silence, a cancel's among them.
const SLOWEST_POLL: Duration = Duration::from_millis(160);
/// With signals, a poll only covers for one that was missed.
const POLL_WITH_SIGNALS: Duration = Duration::from_secs(2);
/// A reader says that it is there once it has stayed this long, and then at the interval below.
const FIRST_PRESENCE: Duration = Duration::from_secs(1);
const PRESENCE_INTERVAL: Duration = Duration::from_secs(25);
const PRESENCE_LASTS: Duration = Duration::from_secs(30);

/// Pages grow, since a reader of an old turn stops at that turn's end.
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 1024;

pub struct Follow {
    pub key: SessionKey,
    /// The first entry to read.
    pub seq: u64,
    /// What the reader has already seen.
    pub after: Option<Cursor>,
    /// With a permit, the reader also asks the worker for fine deltas.
    pub permit: Option<StreamPermit>,
    pub deadline: Instant,
}

#[derive(Default)]
pub struct Batch {
    /// Empty if nothing came in time.
    pub updates: Vec<Update>,
    /// Set on the last batch.
    pub closed: Option<Closed>,
}

pub enum Closed {
    /// The last update is a turn's end.
    TurnEnded,
    /// No turn is queued or executing: nothing comes until a client sends or answers.
    Idle,
    SessionDeleted,
    /// The deadline has come, or the process is stopping. A reader may resume.
    OutOfTime,
    Failed(Error),
}

pub struct Follower {
    service: Arc<Service>,
    follow: Follow,
    signals: Option<(Arc<Signals>, broadcast::Receiver<Arc<Entry>>)>,
    tail: Tail,
    projection: Projection,
    page_size: usize,
    is_idle: bool,
    poll_at: Instant,
    presence_at: Option<Instant>,
    delta_interval: Duration,
    /// When something last happened that is likely to be followed soon: a step, or a first delta.
    last_activity: Instant,
    last_delta_at: Option<Time>,
}

impl Service {
    pub async fn follow(self: &Arc<Self>, follow: Follow) -> Result<Follower> {
        let signals = self.signals.listen(follow.key);
        Ok(Follower {
            delta_interval: self.config().await?.delta_interval(),
            service: self.clone(),
            signals: signals.map(|signals| (signals.clone(), signals.entries.subscribe())),
            tail: Tail::starting_at(follow.seq),
            follow,
            projection: Projection::default(),
            page_size: FIRST_PAGE,
            is_idle: false,
            poll_at: Instant::now(),
            presence_at: None,
            last_activity: Instant::now(),
            last_delta_at: None,
        })
    }
}

impl Follower {
    /// Waits for news, but no later than `until`. The last batch has released the permit.
    pub async fn next(&mut self, until: Instant) -> Batch {
        let mut batch = match self.read(until.min(self.follow.deadline)).await {
            Ok(entries) => self.project(&entries),
            Err(Error::SessionNotFound) => Batch {
                closed: Some(Closed::SessionDeleted),
                ..Batch::default()
            },
            Err(error) => Batch {
                closed: Some(Closed::Failed(error)),
                ..Batch::default()
            },
        };
        if batch.closed.is_none() && self.is_idle {
            batch.closed = Some(Closed::Idle);
        }
        if batch.closed.is_none()
            && (Instant::now() >= self.follow.deadline || self.service.stopping.is_cancelled())
        {
            batch.closed = Some(Closed::OutOfTime);
        }
        if batch.closed.is_some() {
            self.close().await;
        }
        batch
    }

    /// For a reader that leaves before the last batch.
    pub async fn close(&mut self) {
        if let Some(permit) = self.follow.permit.take() {
            permit.release().await;
        }
    }

    fn project(&mut self, entries: &[Arc<Entry>]) -> Batch {
        let is_new = |update: &Update| Some(update.cursor) > self.follow.after;
        let mut batch = Batch::default();
        for entry in entries {
            // Deltas expire in no order, so readers go by their age and not by what is left of them.
            let is_recent = self.service.now().since(entry.at) < DAY;
            let updates = self.projection.project(
                entry,
                if is_recent {
                    Deltas::Shown
                } else {
                    Deltas::Hidden
                },
            );
            let shows_end = entry.ends_turn() && updates.last().is_some_and(is_new);
            batch.updates.extend(updates.into_iter().filter(is_new));
            if shows_end {
                batch.closed = Some(Closed::TurnEnded);
                break;
            }
        }
        batch
    }

    /// The next entries, or none if the session is idle or the time is up.
    async fn read(&mut self, until: Instant) -> Result<Vec<Arc<Entry>>> {
        loop {
            self.show_presence().await;
            let wake_at = self
                .presence_at
                .unwrap_or(until)
                .min(until)
                .min(self.poll_at);
            if let Some(entry) = self.wait(wake_at).await {
                return Ok(vec![entry]);
            }
            let entries = if self.poll_at <= Instant::now() {
                self.poll().await?
            } else {
                Vec::new()
            };
            let is_time_up = until <= Instant::now() || self.service.stopping.is_cancelled();
            if !entries.is_empty() || self.is_idle || is_time_up {
                return Ok(entries);
            }
        }
    }

    /// Sleeps, unless a signal brings the very entry that is due.
    async fn wait(&mut self, until: Instant) -> Option<Arc<Entry>> {
        if until <= Instant::now() {
            return None;
        }
        let next_seq = self.tail.next_seq;
        let signal = async {
            let Some((_, entries)) = &mut self.signals else {
                return std::future::pending().await;
            };
            loop {
                match entries.recv().await {
                    Ok(entry) if entry.seq < next_seq => {}
                    received => return received.ok().filter(|entry| entry.seq == next_seq),
                }
            }
        };
        let entry = tokio::select! {
            biased;
            entry = signal => entry,
            () = tokio::time::sleep_until(until) => return None,
            () = self.service.stopping.cancelled() => return None,
        };
        let more_will_come = entry.as_ref().is_some_and(|entry| !entry.settles());
        self.poll_at = Instant::now()
            + if more_will_come {
                POLL_WITH_SIGNALS
            } else {
                Duration::ZERO
            };
        self.tail.next_seq += u64::from(entry.is_some());
        entry
    }

    async fn poll(&mut self) -> Result<Vec<Arc<Entry>>> {
        let store = &self.service.store;
        let page = store
            .read_from(self.follow.key, self.tail.next_seq, self.page_size)
            .await?;
        self.page_size = (self.page_size * 4).min(LARGEST_PAGE);
        match &page.state {
            Some(state) => self.plan_first_presence(state),
            None if page.more => {}
            None => return Err(Error::SessionNotFound),
        }
        let (entries, progress) = self.tail.accept(page);
        for entry in &entries {
            if entry.is_permanent() || self.last_delta_at.is_none() {
                self.last_activity = Instant::now();
            }
            self.last_delta_at = (!entry.is_permanent()).then_some(entry.at);
        }
        let pause = match progress {
            Progress::ReadOn | Progress::Idle => Duration::ZERO,
            Progress::CaughtUp if self.signals.is_some() => POLL_WITH_SIGNALS,
            Progress::CaughtUp | Progress::Behind => self.pause(),
        };
        self.poll_at = Instant::now() + pause;
        self.is_idle = progress == Progress::Idle;
        Ok(entries.into_iter().map(Arc::new).collect())
    }

    /// Fast just after something happened, then in step with the writer's deltas, then slower the
    /// longer it is silent.
    fn pause(&self) -> Duration {
        const WRITE_TAKES: Duration = Duration::from_millis(12);
        let eager =
            (self.last_activity.elapsed() / 4).clamp(Duration::from_millis(2), SLOWEST_POLL);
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

    /// The worker keeps deltas fine for a turn's first seconds, so only a reader who comes later
    /// must announce itself at once.
    fn plan_first_presence(&mut self, state: &State) {
        let began = state.turn.as_ref().map_or(Time(0), |turn| turn.queued_at);
        let lateness = self
            .service
            .now()
            .since(began)
            .saturating_sub(FIRST_PRESENCE);
        self.presence_at
            .get_or_insert(Instant::now() + FIRST_PRESENCE.saturating_sub(lateness));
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
        let key = self.follow.key;
        let Some(permit) = &mut self.follow.permit else {
            return;
        };
        let until = self.service.now() + PRESENCE_LASTS;
        // Neither is worth ending a stream for: at worst the deltas get coarser.
        let (held, marked) = tokio::join!(
            permit.hold(until),
            self.service.store.mark_watched(key, until)
        );
        held.or_log("a stream's permit was not stored");
        marked.or_log("a worker was not told of its reader");
        self.service.signals.wake_worker(key);
    }
}
