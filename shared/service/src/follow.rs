//! The one loop that follows a session as it is written, for every API that streams.
//!
//! It takes from memory what is written in this process, and polls the store for the rest.

use std::{future::pending, sync::Arc, time::Duration};

use futures::FutureExt;
use myelin_domain::{
    id::{EventId, SessionKey},
    limits::DAY,
    log::{Cursor, Entry},
    logged::Logged,
    projection::{Deltas, Update, UpdateKind},
    reader::Reader,
    session::State,
};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Here, Result, Run, Service, StreamPermit,
    feed::News,
    linger::{Linger, POLL_WHILE_OFFERING},
    pace::Pace,
    signals::Listener,
    tail::{Progress, Tail},
};

/// With signals, a poll only covers for a write whose reply was lost.
const POLL_WITH_SIGNALS: Duration = Duration::from_secs(2);
/// A reader says that it is there once it has stayed this long, and then at the interval below.
const FIRST_PRESENCE: Duration = Duration::from_secs(1);
const PRESENCE_INTERVAL: Duration = Duration::from_secs(25);
const PRESENCE_LASTS: Duration = Duration::from_secs(30);

/// Text that follows other text within this time waits for more, so that a burst is not a frame for each token.
const TEXT_GAP: Duration = Duration::from_millis(1);

/// Pages grow, since a reader of an old turn stops at that turn's end.
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 1024;

pub struct Follow {
    pub key: SessionKey,
    /// The first entry to read.
    pub seq: u64,
    /// What the reader has already seen.
    pub after: Option<Cursor>,
    /// Nothing is shown before this message, or before the end of a turn that gives it back.
    pub from_message: Option<EventId>,
    /// With a permit, a reader that polls also asks the worker for fine deltas.
    pub permit: Option<StreamPermit>,
    pub deadline: Instant,
    /// The turn, if the reader's own request is running it.
    pub run: Option<Run>,
    /// Whether the client can resume elsewhere, and so is let go when that run hands the turn on.
    pub can_resume: bool,
}

#[derive(Default)]
pub struct Batch {
    /// Empty if nothing came in time.
    pub updates: Vec<Update>,
    /// Set on the last batch.
    pub closed: Option<Closed>,
}

impl Batch {
    fn closing(closed: Closed) -> Self {
        Self {
            updates: Vec::new(),
            closed: Some(closed),
        }
    }
}

pub enum Closed {
    /// A turn has ended, and no pending message has begun another.
    TurnEnded,
    /// No turn is queued or executing: nothing comes until a client sends or answers.
    Idle,
    SessionDeleted,
    /// The deadline has come, the process is stopping, or its run has handed the turn on. A reader may resume.
    OutOfTime,
    Failed(Error),
}

pub struct Follower {
    service: Arc<Service>,
    follow: Follow,
    /// `None` while the turn may be written by another process.
    listener: Option<Listener>,
    run_over: Option<CancellationToken>,
    tail: Tail,
    reader: Reader,
    pace: Pace,
    page_size: usize,
    poll_at: Instant,
    /// When text from memory may next be shown.
    text_at: Instant,
    presence_at: Instant,
    has_shown_presence: bool,
    linger: Option<Linger>,
    /// Whether it closes as `Idle` at once, though it lingers.
    is_leaving: bool,
}

impl Service {
    pub async fn follow(self: &Arc<Self>, mut follow: Follow) -> Result<Follower> {
        let now = Instant::now();
        let (listener, run_over, poll_at) = match follow.run.take() {
            Some(run) => (Some(run.listener), Some(run.over), follow.deadline),
            None => (
                self.signals
                    .reaches_all
                    .then(|| self.signals.listen(follow.key)),
                None,
                now,
            ),
        };
        Ok(Follower {
            service: self.clone(),
            listener,
            run_over,
            tail: Tail::starting_at(follow.seq),
            reader: Reader::new(follow.after),
            pace: Pace::new(self.config().await?.delta_interval()),
            page_size: FIRST_PAGE,
            poll_at,
            text_at: now,
            presence_at: now + FIRST_PRESENCE,
            has_shown_presence: false,
            linger: None,
            is_leaving: false,
            follow,
        })
    }
}

fn is_about(update: &Update, message: EventId) -> bool {
    match &update.kind {
        UpdateKind::End { sequel, .. } => {
            sequel.withdrawn.iter().any(|pending| pending.id == message)
        }
        _ => update.id == message,
    }
}

impl Follower {
    /// Makes it show only what is stored, so that every reader is shown the same.
    pub fn without_memory(self) -> Self {
        Self {
            listener: None,
            ..self
        }
    }

    /// Makes it go on from turn to turn, and close as `Idle` only after `idle_stream_seconds`.
    pub async fn lingering(mut self) -> Result<Self> {
        let Follow { key, deadline, .. } = self.follow;
        self.linger = Some(Linger::begin(self.service.clone(), key, deadline).await?);
        Ok(self)
    }

    /// The same, for a stream that is there before its client sends, and so can run the turn.
    pub async fn hosting(self, here: Option<Here>) -> Result<Self> {
        let mut follower = self.lingering().await?;
        if let Some(linger) = &mut follower.linger {
            linger.enlist(here).await?;
        }
        Ok(follower)
    }

    /// While set, one that lingers closes as soon as the session is idle.
    pub fn set_leaving(&mut self, is_leaving: bool) {
        if is_leaving && !self.is_leaving {
            self.poll_at = Instant::now();
        }
        self.is_leaving = is_leaving;
    }

    /// Waits for news, but no later than `until`. The last batch has released the permit.
    pub async fn next(&mut self, until: Instant) -> Batch {
        let mut batch = match self.read(until.min(self.follow.deadline)).await {
            Ok(batch) => batch,
            Err(Error::SessionNotFound) => Batch::closing(Closed::SessionDeleted),
            Err(error) => Batch::closing(Closed::Failed(error)),
        };
        if batch.closed.is_none() && self.is_past(self.follow.deadline) {
            batch.closed = Some(Closed::OutOfTime);
        }
        if batch.closed.is_some() {
            self.close().await;
        }
        batch
    }

    /// For a reader that leaves before the last batch.
    pub async fn close(&mut self) {
        if let Some(permit) = &mut self.follow.permit {
            permit.release().await;
        }
    }

    fn is_past(&self, time: Instant) -> bool {
        time <= Instant::now() || self.service.stopping.is_cancelled()
    }

    async fn read(&mut self, until: Instant) -> Result<Batch> {
        loop {
            self.show_presence().await;
            let is_in_gap = Instant::now() < self.text_at;
            let batch = if self.poll_at <= Instant::now() {
                self.poll().await?
            } else {
                self.listen(is_in_gap)
            };
            if !batch.updates.is_empty() || batch.closed.is_some() || self.is_past(until) {
                return Ok(batch);
            }
            let wake_at = until.min(self.poll_at).min(self.presence_at);
            self.wait(if is_in_gap {
                wake_at.min(self.text_at)
            } else {
                wake_at
            })
            .await;
        }
    }

    /// Sleeps, unless there is a signal first.
    async fn wait(&mut self, until: Instant) {
        if until <= Instant::now() {
            return;
        }
        let changed = async {
            match &mut self.listener {
                Some(listener) => drop(listener.feed.changed().await),
                None => pending().await,
            }
        };
        let run_over = async {
            match &self.run_over {
                Some(over) => over.cancelled().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = changed => {}
            () = run_over => {}
            () = sleep_until(until) => {}
            () = self.service.stopping.cancelled() => {}
        }
    }

    /// What has come to this process's memory.
    fn listen(&mut self, is_in_gap: bool) -> Batch {
        let mut batch = Batch::default();
        let was_over = self
            .run_over
            .as_ref()
            .is_some_and(CancellationToken::is_cancelled);
        while let Some(listener) = &mut self.listener {
            let entries = match listener.feed.borrow_and_update().news(self.tail.next_seq) {
                News::Entries(entries) => entries,
                News::Text { last, unstored } if !is_in_gap => {
                    let updates = self.reader.unstored(last, unstored, self.service.now());
                    if !updates.is_empty() && self.follow.from_message.is_none() {
                        self.text_at = Instant::now() + TEXT_GAP;
                        batch.updates.extend(updates);
                    }
                    break;
                }
                News::Text { .. } | News::None => break,
                News::Missed => {
                    self.poll_at = Instant::now();
                    return batch;
                }
            };
            self.tail.next_seq += entries.len() as u64;
            self.add(&mut batch, entries.iter().map(Arc::as_ref));
            if batch.closed.is_some() || entries.last().is_some_and(|entry| entry.settles()) {
                // Only the state says whether more is to come.
                self.poll_at = Instant::now();
                return batch;
            }
        }
        if was_over {
            self.leave_run(&mut batch);
        }
        batch
    }

    /// The turn goes on in some other invocation.
    fn leave_run(&mut self, batch: &mut Batch) {
        batch.closed = self.follow.can_resume.then_some(Closed::OutOfTime);
        self.run_over = None;
        self.listener.take_if(|_| !self.service.signals.reaches_all);
        self.poll_at = Instant::now();
        self.presence_at = Instant::now();
    }

    fn add<'a>(&mut self, batch: &mut Batch, entries: impl Iterator<Item = &'a Entry>) {
        for entry in entries {
            // Deltas expire in no order, so readers go by their age and not by what is left of them.
            let is_recent = self.service.now().since(entry.at) < DAY;
            let deltas = if is_recent {
                Deltas::Shown
            } else {
                Deltas::Hidden
            };
            let updates = self.reader.stored(entry, deltas);
            let is_last = entry
                .sequel()
                .is_some_and(|sequel| sequel.next_turn.is_none())
                && !updates.is_empty()
                && self.linger.is_none();
            self.linger.iter_mut().for_each(Linger::note_activity);
            for update in updates {
                if self
                    .follow
                    .from_message
                    .take_if(|id| is_about(&update, *id))
                    .is_some()
                {
                    self.has_shown_presence = false;
                    self.presence_at = self.presence_at.min(Instant::now() + FIRST_PRESENCE);
                }
                batch
                    .updates
                    .extend(self.follow.from_message.is_none().then_some(update));
            }
            if is_last {
                batch.closed = Some(Closed::TurnEnded);
                return;
            }
        }
    }

    async fn poll(&mut self) -> Result<Batch> {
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
        if let (Some(linger), Some(state)) = (&mut self.linger, &page.state)
            && let Some(run) = linger.look_at(state).boxed().await?
        {
            self.listener = Some(run.listener);
            self.run_over = Some(run.over);
        }
        let (entries, progress) = self.tail.accept(page);
        entries.iter().for_each(|entry| self.pace.note(entry));
        let pause = match progress {
            Progress::ReadOn => Duration::ZERO,
            Progress::Idle => self.idle_pause(),
            Progress::CaughtUp if self.listener.is_some() => POLL_WITH_SIGNALS,
            Progress::CaughtUp | Progress::Behind => self.pace.pause(self.service.now()),
        };
        self.poll_at = Instant::now() + pause;
        if let Some(listener) = &mut self.listener {
            // Text may be waiting behind these entries.
            listener.feed.mark_changed();
        }
        let mut batch = Batch::default();
        self.add(&mut batch, entries.iter());
        let may_stay = self
            .linger
            .as_ref()
            .is_some_and(|linger| !linger.time_left().is_zero());
        if progress == Progress::Idle && (self.is_leaving || !may_stay) {
            batch.closed.get_or_insert(Closed::Idle);
        }
        Ok(batch)
    }

    fn idle_pause(&self) -> Duration {
        let Some(linger) = &self.linger else {
            return Duration::ZERO;
        };
        let usual = self.pace.pause(self.service.now());
        let pause = match self.listener {
            _ if linger.is_offering() => usual.min(POLL_WHILE_OFFERING),
            Some(_) => POLL_WITH_SIGNALS,
            None => usual,
        };
        pause.min(linger.time_left())
    }

    /// A worker keeps deltas fine for a queued turn's first seconds, so only a reader who comes
    /// later, or to a live turn, must announce itself at once.
    fn plan_first_presence(&mut self, state: &State) {
        let is_first_poller = !self.has_shown_presence && self.listener.is_none();
        let Some(turn) = state
            .turn
            .as_ref()
            .filter(|_| is_first_poller && state.is_active())
        else {
            return;
        };
        if turn.is_live || self.service.now().since(turn.queued_at) > 2 * FIRST_PRESENCE {
            self.presence_at = Instant::now();
        }
    }

    async fn show_presence(&mut self) {
        if self.presence_at > Instant::now() {
            return;
        }
        self.presence_at = Instant::now() + PRESENCE_INTERVAL;
        self.has_shown_presence = true;
        if let Some(linger) = &self.linger {
            linger
                .renew_offer()
                .await
                .or_log("a stream's offer to run turns lapses");
        }
        let Some(permit) = &mut self.follow.permit else {
            return;
        };
        let until = self.service.now() + PRESENCE_LASTS;
        let mark = async {
            if self.listener.is_some() || self.follow.from_message.is_some() {
                return Ok(());
            }
            self.service
                .store
                .mark_watched(self.follow.key, until)
                .await
        };
        // Neither is worth ending a stream for: at worst the deltas get coarser.
        let (held, marked) = tokio::join!(permit.hold(until), mark);
        held.or_log("a stream's permit was not stored");
        marked.or_log("a worker was not told of its reader");
    }
}
