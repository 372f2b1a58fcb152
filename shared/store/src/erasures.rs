//! The tombstone with which erasing a user begins, and which every write for that user checks.

use std::time::Duration;

use myelin_domain::{id::UserKey, limits::DAY, time::Time};

use crate::{
    Result, Store, keys,
    table::{Item, Write, Written, number, text},
};

/// The queue gets the first chance.
const SWEEPER_WAITS: Duration = Duration::from_secs(60);

/// The user that a write is for, and when its request began.
#[derive(Clone, Copy)]
pub struct OnBehalf {
    pub user: UserKey,
    pub began: Time,
}

impl OnBehalf {
    pub(crate) fn check(self) -> Write {
        Write::check(keys::erasure(self.user))
            .when("(attribute_not_exists(pk) OR finished_at < :began)")
            .value(":began", number(self.began.0))
    }
}

/// One that has not finished.
#[derive(Clone, Copy, PartialEq)]
pub struct Erasure {
    pub user: UserKey,
    asked_at: Time,
}

impl Store {
    /// Leaves one that is under way as it is.
    pub async fn begin_erasure(&self, user: UserKey, now: Time) -> Result<()> {
        let item = Item::new(keys::erasure(user))
            .with("asked_at", number(now.0))
            .with("due_shard", text(fastrand::u8(..keys::SHARDS).to_string()))
            .with("due_at", number((now + SWEEPER_WAITS).0));
        let write = Write::put(item).when("attribute_not_exists(asked_at)");
        self.table.write(write).await.map(drop)
    }

    pub async fn erasure(&self, user: UserKey) -> Result<Option<Erasure>> {
        let item = self.table.get(keys::erasure(user)).await?;
        let asked_at = item
            .map(|item| item.number("asked_at"))
            .filter(|at| *at > 0);
        Ok(asked_at.map(|at| Erasure {
            user,
            asked_at: Time(at),
        }))
    }

    /// Keeps the sweeper from starting another worker on it. False if it has been finished.
    pub async fn go_on_erasing(&self, erasure: Erasure, now: Time) -> Result<bool> {
        let write = Write::update(keys::erasure(erasure.user), ", due_at = :due")
            .when("asked_at = :seen")
            .value(":due", number((now + 2 * SWEEPER_WAITS).0))
            .value(":seen", number(erasure.asked_at.0));
        Ok(matches!(self.table.write(write).await?, Written::Yes(_)))
    }

    /// The tombstone outlasts any request that began before this.
    pub async fn finish_erasure(&self, erasure: Erasure, now: Time) -> Result<()> {
        let item = Item::new(keys::erasure(erasure.user)).with("finished_at", number(now.0));
        let write = Write::put(item.expiring(now + DAY))
            .when("asked_at = :seen")
            .value(":seen", number(erasure.asked_at.0));
        self.table.write(write).await.map(drop)
    }
}
