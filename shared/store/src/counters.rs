//! What is counted for a project: running slots, request rates and open streams.

use std::time::Duration;

use futures::TryStreamExt;
use myelin_domain::{id::ProjectId, time::Time};

use crate::{
    Result, Store,
    keys::{self, Key},
    table::{Item, Query, Write, Written, number},
};

/// One item takes about 100 transactions a second, so slots and usage are each spread over this many.
pub(crate) const COUNTER_SHARDS: u32 = 16;
const RATE_WINDOW: Duration = Duration::from_secs(60);

/// A shard of a project's running slots. The shards' quotas sum to the project's cap.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub shard: u32,
    quota: u32,
}

impl Slot {
    fn of(shard: u32, cap: u32) -> Self {
        Self {
            shard,
            quota: cap / COUNTER_SHARDS + u32::from(shard < cap % COUNTER_SHARDS),
        }
    }

    /// A first guess, made without reading.
    pub fn any(cap: u32) -> Self {
        Self::of(fastrand::u32(..cap.clamp(1, COUNTER_SHARDS)), cap)
    }

    /// The same shard with no quota, for a turn that must resume even at the cap.
    pub fn regardless(self) -> Self {
        Self {
            quota: u32::MAX,
            ..self
        }
    }
}

pub(crate) fn take_slot(project: ProjectId, slot: Slot) -> Write {
    Write::update(keys::slots(project, slot.shard), " ADD n :one")
        .when("(attribute_not_exists(n) OR n < :quota)")
        .value(":one", number(1))
        .value(":quota", number(slot.quota))
}

pub(crate) fn release_slot(project: ProjectId, shard: u32) -> Write {
    Write::update(keys::slots(project, shard), " ADD n :less").value(":less", number(-1))
}

impl Store {
    async fn slots_in_use(&self, project: ProjectId) -> Result<Vec<i64>> {
        let keys: Vec<_> = (0..COUNTER_SHARDS)
            .map(|shard| keys::slots(project, shard))
            .collect();
        let items = self.table.get_many(keys.clone()).await?;
        Ok(keys
            .iter()
            .map(|key| {
                items
                    .iter()
                    .find(|item| item.pk() == key.pk)
                    .map_or(0, |item| item.number("n"))
            })
            .collect())
    }

    /// How many of the project's turns are queued or executing.
    pub async fn running_turns(&self, project: ProjectId) -> Result<i64> {
        Ok(self.slots_in_use(project).await?.iter().sum())
    }

    /// A shard that has room, or `None` if the project is at its cap.
    pub async fn free_slot(&self, project: ProjectId, cap: u32) -> Result<Option<Slot>> {
        let used = self.slots_in_use(project).await?;
        let slots = (0..COUNTER_SHARDS).map(|shard| Slot::of(shard, cap));
        let free: Vec<_> = slots
            .filter(|slot| used[slot.shard as usize] < slot.quota.into())
            .collect();
        Ok(fastrand::choice(free).filter(|_| used.iter().sum::<i64>() < cap.into()))
    }

    /// Counts one request in a window that opens with its first. `Some` is how long to wait: the window is full.
    pub async fn charge(
        &self,
        project: ProjectId,
        name: &str,
        limit: u32,
        now: Time,
    ) -> Result<Option<Duration>> {
        let key = keys::rate(project, name);
        let mut open = self.rate_windows.is_open(&key, now);
        loop {
            let write = if open {
                let count = Write::update(key.clone(), " ADD n :one")
                    .when("window_end > :now AND n < :limit");
                count.value(":limit", number(limit))
            } else {
                Write::update(
                    key.clone(),
                    ", n = :one, window_end = :end, expires = :expires",
                )
                .when("(attribute_not_exists(pk) OR window_end <= :now)")
                .value(":end", number((now + RATE_WINDOW).0))
                .value(":expires", number((now + RATE_WINDOW * 60).seconds()))
            };
            let written = self
                .table
                .write(write.value(":one", number(1)).value(":now", number(now.0)))
                .await?;
            let (Written::Yes(item) | Written::No(item)) = &written;
            let end = Time(item.number("window_end"));
            self.rate_windows.note(&key, end, now);
            open = end > now;
            match written {
                Written::Yes(_) => return Ok(None),
                Written::No(item) if open && item.number("n") >= limit.into() => {
                    return Ok(Some(end.since(now)));
                }
                Written::No(_) => {}
            }
        }
    }

    pub async fn hold_stream_permit(
        &self,
        project: ProjectId,
        permit: &str,
        until: Time,
    ) -> Result<()> {
        let item = Item::new(Key::new(keys::streams(project), permit)).expiring(until);
        self.table.write(Write::put(item)).await.map(drop)
    }

    pub async fn release_stream_permit(&self, project: ProjectId, permit: &str) -> Result<()> {
        self.table
            .write(Write::delete(Key::new(keys::streams(project), permit)))
            .await
            .map(drop)
    }

    /// The permits that open streams hold.
    pub async fn permits(&self, project: ProjectId, now: Time) -> Result<Vec<String>> {
        let items: Vec<_> = self
            .table
            .query(Query::partition(keys::streams(project)))
            .try_collect()
            .await?;
        Ok(items
            .iter()
            .filter(|item| item.number("expires") > now.seconds())
            .map(|item| item.sk().to_owned())
            .collect())
    }
}
