//! Writes of documents that commit together.

use myelin_domain::id::{ProjectId, SessionKey};

use crate::{
    Commit, Doc, OnBehalf, Result, Store, Versioned, docs, keys,
    table::{Write, number},
};

#[derive(Clone, Default)]
#[must_use]
pub struct Batch {
    pub(crate) writes: Vec<Write>,
    on_behalf: Option<OnBehalf>,
}

impl Batch {
    /// It does not commit if the user is being erased, or has been since the request began.
    pub fn on_behalf(on_behalf: Option<OnBehalf>) -> Self {
        Self {
            writes: Vec::new(),
            on_behalf,
        }
    }

    pub(crate) fn and(mut self, write: Write) -> Self {
        self.writes.push(write);
        self
    }

    pub fn put<D: Doc>(self, owner: D::Owner, doc: &D) -> Self {
        self.and(Write::put(docs::item(&owner, doc)))
    }

    /// Its version starts anywhere, so that it is never taken for a deleted one of the same id.
    pub fn put_new<D: Doc>(self, owner: D::Owner, doc: &D) -> Self {
        let item = docs::item(&owner, doc).with("ver", number(fastrand::u32(1..)));
        self.and(Write::put(item).if_absent())
    }

    /// Fails if it has been changed or deleted since it was read.
    pub fn update<D: Doc>(self, owner: D::Owner, edited: &Versioned<D>) -> Self {
        self.and(edited.if_unchanged(Write::put(edited.next_item(&owner))))
    }

    pub fn delete<D: Doc>(self, owner: D::Owner, id: D::Id) -> Self {
        self.and(Write::delete(docs::key::<D>(&owner, id)))
    }

    pub fn delete_unchanged<D: Doc>(self, owner: D::Owner, seen: &Versioned<D>) -> Self {
        self.and(seen.if_unchanged(Write::delete(docs::key::<D>(&owner, seen.doc.id()))))
    }

    /// Fails unless the worker of this epoch still has the session's turn.
    pub fn while_leased(self, key: SessionKey, epoch: u64) -> Self {
        let check = Write::check(keys::state(key)).when("lease_epoch = :epoch");
        self.and(check.value(":epoch", number(epoch)))
    }

    pub fn revise_agents(self, project: ProjectId) -> Self {
        let count = Write::update(keys::agents_revision(project), " ADD n :one");
        self.and(count.value(":one", number(1)))
    }
}

impl Store {
    pub async fn commit(&self, batch: Batch) -> Result<Commit> {
        let Batch {
            mut writes,
            on_behalf,
        } = batch;
        // Outside a transaction a write costs half as much.
        if on_behalf.is_none() && writes.len() == 1 && !writes[0].is_conditional() {
            self.table.write(writes.remove(0)).await?;
            return Ok(Commit::Done);
        }
        // The check goes first, so that it is blamed whenever it fails.
        writes.splice(..0, on_behalf.map(OnBehalf::check));
        Ok(match self.table.transact(writes).await? {
            None => Commit::Done,
            Some(0) if on_behalf.is_some() => Commit::Erased,
            Some(_) => Commit::Raced,
        })
    }

    /// Rises whenever one of the project's agents gets a new version.
    pub async fn agents_revision(&self, project: ProjectId) -> Result<i64> {
        let item = self.table.get(keys::agents_revision(project)).await?;
        Ok(item.map_or(0, |item| item.number("n")))
    }
}
