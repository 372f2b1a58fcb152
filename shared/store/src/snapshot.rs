//! A session's fold as of one entry, kept so that a worker need not read the log before it.
//!
//! It is only a cache. Any snapshot of a session is right for the entry that it names, whoever
//! wrote it and however late, and without one the log gives the same fold.

use std::borrow::Cow;

use myelin_domain::{
    fold::{FOLD_VERSION, Fold},
    id::SessionKey,
    logged::Logged,
};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Store, object_keys};

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The last entry that the fold includes.
    pub seq: u64,
    pub fold: Fold,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    version: u32,
    seq: u64,
    fold: Cow<'a, Fold>,
}

impl Store {
    pub async fn put_snapshot(&self, key: SessionKey, seq: u64, fold: &Fold) -> Result<()> {
        let json = myelin_domain::to_json(&Stored {
            version: FOLD_VERSION,
            seq,
            fold: Cow::Borrowed(fold),
        });
        self.objects
            .put(&object_keys::snapshot(key), json.into())
            .await
    }

    /// `None` also for one that another version of the fold wrote.
    pub async fn snapshot(&self, key: SessionKey) -> Result<Option<Snapshot>> {
        let Some(object) = self.objects.get(&object_keys::snapshot(key)).await? else {
            return Ok(None);
        };
        let stored =
            serde_json::from_slice::<Stored>(&object.into_bytes().await?).map_err(Error::from);
        let stored = stored.or_log("a snapshot cannot be read, so the log is folded again");
        let current = stored.filter(|stored| stored.version == FOLD_VERSION);
        Ok(current.map(|stored| Snapshot {
            seq: stored.seq,
            fold: stored.fold.into_owned(),
        }))
    }
}
