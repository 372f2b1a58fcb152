//! One atomic change to a session's state, with all that must commit together with it.

use myelin_domain::{
    id::{EventId, FileId, SessionKey},
    log::{Entry, Pending},
    pending::Tickets,
    session::{Phase, State},
    time::Time,
    turn::{Answer, Usage},
};

use crate::{
    Batch, Commit, Doc, Receipt, Result, Slot, Store, counters, docs, keys, listing, state,
    table::{Item, Write, number, text},
    usage,
};

/// Commits only if the state is still `before`.
#[must_use]
pub struct Change<'a> {
    store: &'a Store,
    key: SessionKey,
    before: &'a State,
    after: &'a State,
    state: Write,
    depends_on_pending: bool,
    entries: Vec<&'a Entry>,
    others: Vec<Write>,
    slot: Option<Write>,
}

/// An answer or a pending message that is ready to commit. A long one is already in the object store.
pub struct Prepared(Item);

impl Store {
    /// `seq` is the entry of its event.
    pub async fn prepare_answer(
        &self,
        key: SessionKey,
        call_id: &str,
        answer: &Answer,
        seq: u64,
    ) -> Result<Prepared> {
        let item = Item::new(keys::answer(key, call_id, answer.meets())).with("seq", number(seq));
        self.with_payload(key, item, answer).await.map(Prepared)
    }

    pub async fn prepare_pending(&self, key: SessionKey, pending: &Pending) -> Result<Prepared> {
        let item = Item::new(keys::pending(key, pending.id));
        self.with_payload(key, item, pending).await.map(Prepared)
    }

    pub fn change<'a>(
        &'a self,
        key: SessionKey,
        before: &'a State,
        after: &'a State,
    ) -> Change<'a> {
        Change {
            store: self,
            key,
            before,
            after,
            state: state::write_over(key, before, after),
            depends_on_pending: before.pending != after.pending,
            entries: Vec::new(),
            others: Vec::new(),
            slot: None,
        }
    }

    /// A change of the pending messages alone, which does not disturb a worker.
    pub fn change_pending<'a>(
        &'a self,
        key: SessionKey,
        before: &'a State,
        tickets: &Tickets,
    ) -> Change<'a> {
        Change {
            state: state::write_tickets(key, tickets, ""),
            depends_on_pending: true,
            ..self.change(key, before, before)
        }
    }
}

impl<'a> Change<'a> {
    fn and(mut self, write: Write) -> Self {
        self.others.push(write);
        self
    }

    /// Also fails if the entry's place is taken, which is what fences a worker that lost its lease.
    pub fn append(mut self, entry: &'a Entry) -> Self {
        self.entries.push(entry);
        self
    }

    pub fn unless_pending_changed(self) -> Self {
        Self {
            depends_on_pending: true,
            ..self
        }
    }

    pub fn remove_pending(self, id: EventId) -> Self {
        let write = Write::delete(keys::pending(self.key, id));
        self.and(write)
    }

    pub fn unless_cancel_requested(self) -> Self {
        Self {
            state: self.state.when("attribute_not_exists(cancel_requested)"),
            ..self
        }
    }

    pub fn unless_lease_renewed(self) -> Self {
        Self {
            state: self
                .state
                .when("lease_until = :was")
                .value(":was", number(self.before.lease_until.0)),
            ..self
        }
    }

    pub fn take_slot(self, slot: Slot) -> Self {
        Self {
            slot: Some(counters::take_slot(self.key.project, slot)),
            ..self
        }
    }

    /// Gives back the slot that the turn held before this change, if it held one.
    pub fn release_slot(self) -> Self {
        let shard = self.before.turn.as_ref().and_then(|turn| turn.slot);
        Self {
            slot: shard.map(|shard| counters::release_slot(self.key.project, shard)),
            ..self
        }
    }

    /// Moves the session to the top of the listing by last write.
    pub fn touch(mut self) -> Self {
        let pointers = listing::pointers(self.key, self.after, self.after.updated_at);
        self.others.extend(pointers.map(Write::put));
        self
    }

    pub fn set_first_prompt(self, preview: &str) -> Self {
        let write = Write::update(keys::config(self.key), ", first_prompt = :text")
            .value(":text", text(preview));
        self.and(write)
    }

    pub fn attach(self, file: FileId) -> Self {
        let item = Item::new(keys::attached(self.key, file));
        self.and(Write::put(item))
    }

    pub fn remember(self, receipt: &Receipt) -> Self {
        let write = receipt.write(self.key.project);
        self.and(write)
    }

    pub fn keep(self, prepared: Prepared) -> Self {
        self.and(Write::put(prepared.0))
    }

    pub fn count_turn(mut self, at: Time, usage: Usage) -> Self {
        self.others.extend(usage::count_turn(
            self.key.project,
            self.before,
            at.date(),
            usage,
        ));
        self
    }

    pub fn along_with(mut self, batch: Batch) -> Self {
        self.others.extend(batch.writes);
        self
    }

    pub fn put<D: Doc>(self, owner: D::Owner, doc: &D) -> Self {
        self.and(Write::put(docs::item(&owner, doc)))
    }

    pub async fn commit(self) -> Result<Commit> {
        let mut state = self.state.if_version(self.before.version);
        if self.depends_on_pending {
            state = state::if_tickets(state, &self.before.pending);
        }
        let mut writes = vec![state];
        for (position, entry) in self.entries.into_iter().enumerate() {
            let item = self.store.entry_item(self.key, entry).await?;
            let was_executing = self
                .before
                .turn
                .as_ref()
                .is_some_and(|turn| turn.phase == Phase::Executing);
            // This entry is what stops the worker that held the turn, so the purge must know to leave it for last.
            let is_fence = was_executing && position == 0 && entry.epoch > self.before.epoch;
            writes.push(
                Write::put(if is_fence {
                    item.with("is_fence", number(1))
                } else {
                    item
                })
                .if_absent(),
            );
        }
        writes.extend(self.others);
        // The slot goes last, so that it is blamed only when every other condition holds.
        let slot_position = writes.len();
        writes.extend(self.slot);
        Ok(match self.store.table.transact(writes).await? {
            None => Commit::Done,
            Some(position) if position == slot_position => Commit::SlotTaken,
            Some(_) => Commit::Raced,
        })
    }
}
