//! Finding the resources that a request names by id.

use std::fmt::Display;

use myelin_domain::id::ProjectId;
use myelin_store::{Batch, Commit, Doc, DocCursor, Versioned};

use crate::{Error, Result, Service};

/// What a sealed secret is bound to, so that it opens for no other project or resource.
pub(crate) fn secret_context(project: ProjectId, resource: impl Display) -> String {
    format!("{project}/{resource}")
}

pub(crate) fn has_committed(commit: Commit) -> Result<bool> {
    match commit {
        Commit::Done => Ok(true),
        Commit::Raced | Commit::SlotTaken => Ok(false),
        Commit::Erased => Err(Error::UserBeingErased),
    }
}

impl Service {
    /// The documents with these distinct ids, or an error that lists every id that names none.
    pub(crate) async fn require_all<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        ids: &[String],
    ) -> Result<Vec<D>> {
        let parsed: Vec<D::Id> = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let found: Vec<D> = self
            .store
            .get_many(owner, &parsed)
            .await?
            .into_iter()
            .flatten()
            .collect();
        let is_found = |id: &&String| {
            found
                .iter()
                .any(|doc| id.parse().is_ok_and(|id: D::Id| id == doc.id()))
        };
        let missing: Vec<_> = ids.iter().filter(|id| !is_found(id)).cloned().collect();
        if missing.is_empty() {
            Ok(found)
        } else {
            Err(Error::Missing(kind, missing))
        }
    }

    pub async fn require<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
    ) -> Result<D> {
        let Ok(parsed) = id.parse() else {
            return Err(Error::missing(kind, id));
        };
        self.store
            .get(owner, parsed)
            .await?
            .ok_or_else(|| Error::missing(kind, id))
    }

    pub(crate) async fn require_versioned<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
    ) -> Result<Versioned<D>> {
        let missing = || Error::missing(kind, id);
        let parsed = id.parse().map_err(|_| missing())?;
        self.store
            .get_versioned(owner, parsed)
            .await?
            .ok_or_else(missing)
    }

    /// Applies `edit` to the document as it is, again if somebody else's edit lands first.
    pub(crate) async fn edit<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
        edit: impl Fn(D) -> D,
    ) -> Result<D> {
        loop {
            let mut stored = self.require_versioned::<D>(owner, kind, id).await?;
            stored.doc = edit(stored.doc);
            if self.store.update(owner, &stored).await? {
                return Ok(stored.doc);
            }
        }
    }

    /// False if somebody else changed what the batch depends on.
    pub(crate) async fn try_commit(&self, batch: Batch) -> Result<bool> {
        has_committed(self.store.commit(batch).await?)
    }

    /// Newest first.
    pub async fn list<D: Doc>(
        &self,
        owner: D::Owner,
        after: Option<DocCursor<D::Id>>,
        count: usize,
    ) -> Result<Vec<D>> {
        Ok(self.store.list(owner, after, count).await?)
    }

    pub async fn remove<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
    ) -> Result<()> {
        let doc: D = self.require(owner, kind, id).await?;
        Ok(self.store.delete::<D>(owner, doc.id()).await?)
    }
}
