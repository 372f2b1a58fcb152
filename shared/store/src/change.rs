//! One atomic change to a session's state, with all that must commit together with it.

use myelin_domain::{
    id::{FileId, SessionKey},
    log::Entry,
    session::{Phase, State},
    time::Time,
    turn::{Answer, Usage},
};

use crate::{
    Commit, Doc, Receipt, Result, Slot, Store, counters, docs, keys, sessions, state,
    table::{Item, Write, number, text},
};

/// Commits only if the state is still `before`.
#[must_use]
pub struct Change<'a> {
    store: &'a Store,
    key: SessionKey,
    before: &'a State,
    after: &'a State,
    state: Write,
    entry: Option<&'a Entry>,
    others: Vec<Write>,
    slot: Option<Write>,
}

/// An answer that is ready to commit. A long one is already in the object store.
pub struct AnswerItem(Item);

impl Store {
    /// `wait_seq` is the entry at which the turn waits for it.
    pub async fn answer_item(
        &self,
        key: SessionKey,
        call_id: &str,
        answer: &Answer,
        wait_seq: u64,
    ) -> Result<AnswerItem> {
        let item = Item::new(keys::answer(key, call_id)).with("wait_seq", number(wait_seq));
        self.with_payload(key, item, answer).await.map(AnswerItem)
    }

    pub fn change<'a>(
        &'a self,
        key: SessionKey,
        before: &'a State,
        after: &'a State,
    ) -> Change<'a> {
        let state = state::write(key, after).if_version(before.version);
        Change {
            store: self,
            key,
            before,
            after,
            state,
            entry: None,
            others: Vec::new(),
            slot: None,
        }
    }
}

impl<'a> Change<'a> {
    fn and(mut self, write: Write) -> Self {
        self.others.push(write);
        self
    }

    /// Also fails if the entry's place is taken, which is what fences a worker that lost its lease.
    pub fn append(self, entry: &'a Entry) -> Self {
        Self {
            entry: Some(entry),
            ..self
        }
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
    pub fn touch(self) -> Self {
        let pointer = sessions::pointer(self.key, self.after.created_at, self.after.updated_at);
        self.and(Write::put(pointer))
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

    pub fn record_answer(self, answer: AnswerItem) -> Self {
        self.and(Write::put(answer.0))
    }

    pub fn count_turn(self, at: Time, usage: Usage) -> Self {
        let write = counters::count_turn(self.key.project, at.date(), &self.after.model_id, usage);
        self.and(write)
    }

    pub fn put<D: Doc>(self, owner: D::Owner, doc: &D) -> Self {
        self.and(Write::put(docs::item(&owner, doc)))
    }

    pub async fn commit(self) -> Result<Commit> {
        let mut writes = vec![self.state];
        if let Some(entry) = self.entry {
            let item = self.store.entry_item(self.key, entry).await?;
            let was_executing = self
                .before
                .turn
                .as_ref()
                .is_some_and(|turn| turn.phase == Phase::Executing);
            // This entry is what stops the worker that held the turn, so the purge must know to leave it for last.
            let is_fence = was_executing && entry.epoch > self.before.epoch;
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
