//! A worker's hold on a turn, and its only way to write: one entry at a time, in order, and none
//! after the first that fails.

use std::{
    fmt::Display,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use myelin_domain::{
    fold::Fold,
    id::{SessionKey, TurnId},
    log::{Body, Entry, Head, Pending, Record},
    pending::{IfRunning, Tickets},
    projection::BlockRef,
    resource::{Delivered, File, QueueMessage},
    session::{OpenTurn, Phase, State},
    time::Time,
    turn::{Answer, Needs},
    workspace::Workspace,
};
use myelin_store::{Appended, Batch, Change, Commit};
use tokio::sync::{Mutex, Notify};

use crate::{
    Result, Service, Settlement, files::filed, folding::SNAPSHOT_AFTER_BYTES, settle::Settler,
    signals::Signals,
};

const APPEND_ATTEMPTS: u32 = 3;
/// How often a commit is tried again because clients have changed the pending messages meanwhile.
const RACES: u32 = 100;

/// This worker can write no more: another has the turn, or the store has failed it.
#[derive(Debug)]
pub struct LeaseLost;

impl LeaseLost {
    pub fn over(error: impl Display) -> Self {
        tracing::error!(%error, "the worker gives up its turn, for another to take over");
        Self
    }
}

/// What commits together with an entry.
pub enum StateChange<'a> {
    /// The launcher's handle of the session's sandbox.
    Sandbox(Option<&'a str>),
    Saved(&'a Workspace),
    /// The same files as before, in other objects.
    Converted(&'a Workspace),
    Delivered(&'a [File]),
}

/// How a worker gives its turn up.
pub enum Release {
    Settle(Settlement),
    /// Back into the queue. The turn keeps its slot and its watchdog.
    HandOff,
}

struct Position {
    head: Head,
    /// As last committed. While the lease is held, others change only what has no version.
    state: State,
    /// The size of the permanent entries written under this lease.
    written_bytes: usize,
}

impl Position {
    fn advance_past(&mut self, entry: &Entry) {
        self.head = Head::after(entry);
        if entry.is_permanent() {
            self.written_bytes += myelin_domain::to_json(entry).len();
        }
    }
}

pub struct Lease {
    pub service: Arc<Service>,
    pub key: SessionKey,
    pub epoch: u64,
    pub claimed_at: Time,
    pub duration: Duration,
    /// The state as the claim left it.
    pub claimed_state: State,
    pub turn: TurnId,
    signals: Arc<Signals>,
    /// As last read.
    pending: std::sync::Mutex<Tickets>,
    /// Taken for the length of a write, and not put back if that fails: it may have landed anyway.
    position: Mutex<Option<Position>>,
}

impl Lease {
    pub(crate) fn new(
        service: Arc<Service>,
        key: SessionKey,
        state: State,
        claim: &Entry,
        duration: Duration,
        signals: Arc<Signals>,
    ) -> Self {
        let position = Position {
            head: Head::after(claim),
            state: state.clone(),
            written_bytes: 0,
        };
        Self {
            signals,
            service,
            key,
            epoch: claim.epoch,
            claimed_at: claim.at,
            duration,
            pending: state.pending.clone().into(),
            claimed_state: state,
            turn: claim.turn,
            position: Mutex::new(Some(position)),
        }
    }

    /// Notified when the state is worth reading. `None` where it has to be polled.
    pub fn state_changed(&self) -> Option<&Notify> {
        self.service
            .signals
            .reaches_all
            .then_some(&self.signals.state_changed)
    }

    /// Whether the turn's sender, if it reads at all, has to poll the store for it.
    pub fn sender_polls(&self) -> bool {
        let is_live = self
            .claimed_state
            .turn
            .as_ref()
            .is_some_and(|turn| turn.is_live);
        !is_live && !self.service.signals.reaches_all
    }

    /// Passes text to the readers in this process before it is stored. [`myelin_domain::reader`] has
    /// the rules for storing it then.
    pub fn show(&self, block: BlockRef, text: &str) {
        self.signals
            .feed
            .send_modify(|feed| feed.add_text(self.epoch, block, text));
    }

    /// Extends the lease, and gives the state. `None` if this worker no longer holds it.
    pub async fn renew(&self) -> Result<Option<State>> {
        let until = self.service.now() + self.duration;
        Ok(self.noting_pending(
            self.service
                .store
                .heartbeat(self.key, self.epoch, until)
                .await?,
        ))
    }

    /// The same, without extending it.
    pub async fn check(&self) -> Result<Option<State>> {
        let state = self.service.store.state(self.key).await?;
        Ok(self.noting_pending(state.filter(|state| state.epoch == self.epoch)))
    }

    fn pending(&self) -> MutexGuard<'_, Tickets> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn noting_pending(&self, state: Option<State>) -> Option<State> {
        state.inspect(|state| self.pending().clone_from(&state.pending))
    }

    /// The state to commit over: as last committed, with the pending messages as last read.
    fn current(&self, position: &Position) -> State {
        State {
            pending: self.pending().clone(),
            ..position.state.clone()
        }
    }

    /// After a commit that lost a race, the state if the lease is still held.
    async fn reread(&self) -> Result<State, LeaseLost> {
        self.check()
            .await
            .map_err(LeaseLost::over)?
            .ok_or(LeaseLost)
    }

    /// As of the last read.
    pub fn is_steer_pending(&self) -> bool {
        self.pending().has(IfRunning::Steer)
    }

    pub fn has_listeners(&self) -> bool {
        self.signals.feed.receiver_count() > 0
    }

    /// What the client said to a call that the turn waited on.
    pub async fn answer(&self, call_id: &str, kind: Needs) -> Result<Option<Answer>> {
        let stored = self.service.store.answer(self.key, call_id, kind).await?;
        Ok(stored
            .map(|stored| stored.answer)
            .filter(|answer| answer.meets() == kind))
    }

    fn entry(&self, head: Head, records: Vec<Record>) -> Entry {
        head.entry(self.epoch, self.turn, self.service.now(), records)
    }

    /// `records` is called once it is this write's turn, so it can take all that has gathered.
    pub async fn append(&self, records: impl FnOnce() -> Vec<Record>) -> Result<(), LeaseLost> {
        let mut held = self.position.lock().await;
        let mut position = held.take().ok_or(LeaseLost)?;
        let entry = self.entry(position.head, records());
        if !entry.records.is_empty() {
            self.append_with_retries(&entry).await?;
            position.advance_past(&entry);
            self.service.signals.announce(self.key, entry);
        }
        *held = Some(position);
        Ok(())
    }

    async fn append_with_retries(&self, entry: &Entry) -> Result<(), LeaseLost> {
        let mut attempt = 1;
        loop {
            match self.service.store.append(self.key, entry).await {
                Ok(Appended::Yes) => return Ok(()),
                Ok(Appended::Fenced) => return Err(LeaseLost),
                Err(error) if attempt == APPEND_ATTEMPTS => return Err(LeaseLost::over(error)),
                Err(error) => {
                    tracing::warn!(%error, "an entry was not stored, and will be tried again")
                }
            }
            tokio::time::sleep(Duration::from_millis(200) * attempt).await;
            attempt += 1;
        }
    }

    /// Stores an entry and a change of state, or neither.
    pub async fn commit(
        &self,
        mut records: Vec<Record>,
        change: StateChange<'_>,
    ) -> Result<(), LeaseLost> {
        let mut held = self.position.lock().await;
        let mut position = held.take().ok_or(LeaseLost)?;
        if records.is_empty() {
            records.push(Record::new(Body::Resumed));
        }
        let entry = self.entry(position.head, records);
        let mut after = State {
            tail: entry.seq,
            lease_until: entry.at + self.duration,
            ..position.state.next()
        };
        let mut files: &[File] = &[];
        match change {
            StateChange::Sandbox(handle) => after.sandbox = handle.map(str::to_owned),
            StateChange::Saved(workspace) => {
                after.workspace = Some(workspace.clone());
                after.workspace_seq = Some(entry.seq);
            }
            StateChange::Converted(workspace) => after.workspace = Some(workspace.clone()),
            StateChange::Delivered(delivered) => files = delivered,
        }
        let mut change = self
            .service
            .store
            .change(self.key, &position.state, &after)
            .append(&entry);
        for file in files {
            change = change
                .along_with(filed(Batch::default(), self.key.project, file))
                .put(self.key, &Delivered(file.clone()));
        }
        if change.commit().await.map_err(LeaseLost::over)? != Commit::Done {
            return Err(LeaseLost);
        }
        position.advance_past(&entry);
        *held = Some(Position {
            state: after,
            ..position
        });
        self.service.signals.announce(self.key, entry);
        Ok(())
    }

    /// Moves the steers that were pending at the last read into the log, and gives their records.
    /// A turn that is to stop takes none, since it would not answer them.
    pub async fn take_steers(&self) -> Result<Vec<Record>, LeaseLost> {
        if !self.is_steer_pending() {
            return Ok(Vec::new());
        }
        let mut held = self.position.lock().await;
        let mut position = held.take().ok_or(LeaseLost)?;
        for _ in 0..RACES {
            let mut taken = self
                .try_to_take_steers(&mut position)
                .await
                .map_err(LeaseLost::over)?;
            if taken.is_none() && self.reread().await?.must_stop() {
                taken = Some(Vec::new());
            }
            if let Some(records) = taken {
                *held = Some(position);
                return Ok(records);
            }
        }
        Err(LeaseLost)
    }

    async fn try_to_take_steers(&self, position: &mut Position) -> Result<Option<Vec<Record>>> {
        let before = self.current(position);
        let steers = before
            .pending
            .standing()
            .filter(|ticket| ticket.mode == IfRunning::Steer);
        let ids: Vec<_> = steers.map(|ticket| ticket.id).collect();
        if ids.is_empty() || before.must_stop() {
            return Ok(Some(Vec::new()));
        }
        let Some(steers) = self.service.read_pending(self.key, &ids).await? else {
            return Ok(None);
        };
        let mut after = State {
            pending: before.pending.without(&ids),
            ..before.next()
        };
        if steers.iter().any(|steer| !steer.prompt.by_token) {
            after.backend_turn = after.latest_turn;
        }
        let record = |steer: Pending| Record {
            id: steer.id,
            ..Record::new(Body::Steer(steer.prompt))
        };
        let entry = self.entry(position.head, steers.into_iter().map(record).collect());
        after.tail = entry.seq;
        after.lease_until = entry.at + self.duration;
        let change = self
            .service
            .store
            .change(self.key, &before, &after)
            .append(&entry)
            .unless_cancel_requested();
        if ids
            .into_iter()
            .fold(change, Change::remove_pending)
            .commit()
            .await?
            != Commit::Done
        {
            return Ok(None);
        }
        self.pending().clone_from(&after.pending);
        position.advance_past(&entry);
        position.state = after;
        let records = entry.records.clone();
        self.service.signals.announce(self.key, entry);
        Ok(Some(records))
    }

    /// Stores the lease's last entry: `records`, which `fold` already includes, and one for the
    /// release itself. `read_bytes` is how much log the claim read.
    ///
    /// False if nothing was written. A wait or a hand-off never commits over a request to stop, and
    /// the turn must then be ended instead.
    pub async fn release(
        &self,
        records: &[Record],
        release: Release,
        fold: &mut Fold,
        read_bytes: usize,
    ) -> Result<bool, LeaseLost> {
        let mut held = self.position.lock().await;
        let position = held.take().ok_or(LeaseLost)?;
        let last = Record::new(match &release {
            Release::Settle(settlement) => settlement.body(),
            Release::HandOff => Body::Resumed,
        });
        let entry = self.entry(
            position.head,
            records.iter().chain([&last]).cloned().collect(),
        );
        let log_bytes = read_bytes + position.written_bytes + myelin_domain::to_json(&entry).len();
        let snapshot_seq = (log_bytes >= SNAPSHOT_AFTER_BYTES).then_some(entry.seq);
        if !self
            .commit_release(&position, entry, &release, snapshot_seq)
            .await?
        {
            *held = Some(position);
            return Ok(false);
        }
        if let Some(seq) = snapshot_seq {
            fold.apply(&last);
            self.service.save_snapshot(self.key, seq, fold).await;
        }
        if let Release::HandOff = release {
            self.service
                .enqueue_now(QueueMessage::Turn(self.key.turn(self.turn)))
                .await;
        }
        Ok(true)
    }

    async fn commit_release(
        &self,
        position: &Position,
        entry: Entry,
        release: &Release,
        snapshot_seq: Option<u64>,
    ) -> Result<bool, LeaseLost> {
        let is_end = matches!(release, Release::Settle(Settlement::End { .. }));
        let mut before = self.current(position);
        for _ in 0..RACES {
            if !is_end && before.must_stop() {
                return Ok(false);
            }
            let commit = match release {
                Release::Settle(settlement) => {
                    let settler = Settler::Holder { snapshot_seq };
                    self.service
                        .settle(self.key, &before, entry.clone(), settlement, settler)
                        .await
                }
                Release::HandOff => self.hand_off(&before, entry.clone(), snapshot_seq).await,
            };
            if commit.map_err(LeaseLost::over)? == Commit::Done {
                return Ok(true);
            }
            before = self.reread().await?;
        }
        Err(LeaseLost)
    }

    async fn hand_off(
        &self,
        before: &State,
        entry: Entry,
        snapshot_seq: Option<u64>,
    ) -> Result<Commit> {
        // A server's restart is no fault of the turn's, so it does not count towards the cap.
        let counts = u32::from(!self.service.stopping.is_cancelled());
        let queued = |open: OpenTurn| OpenTurn {
            phase: Phase::Queued,
            queued_at: entry.at,
            handoffs: open.handoffs + counts,
            ..open
        };
        let after = State {
            epoch: before.epoch + 1,
            tail: entry.seq,
            snapshot_seq: snapshot_seq.unwrap_or(before.snapshot_seq),
            turn: before.turn.clone().map(queued),
            ..before.next()
        };
        let change = self
            .service
            .store
            .change(self.key, before, &after)
            .append(&entry);
        let commit = change.unless_cancel_requested().commit().await?;
        if commit == Commit::Done {
            tracing::info!("turn handed off");
            self.service.signals.announce(self.key, entry);
        }
        Ok(commit)
    }
}
