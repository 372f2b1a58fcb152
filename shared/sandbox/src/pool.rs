//! The guests on this machine. One is kept for a while after its turn, to spare the next a restore, and
//! all of them together are held to a share of the machine's memory.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use myelin_domain::{config, id::SessionKey};
use tokio::{sync::Notify, time::Instant};

use crate::{client::Guest, started::Started};

const KEPT_FOR: Duration = Duration::from_secs(300);
/// An idle guest holds its workspace in memory.
const KEPT_IDLE: usize = 8;
/// While the guests could outgrow their share.
const WEIGH_INTERVAL: Duration = Duration::from_millis(250);
const WEIGH_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Warm {
    pub _started: Started,
    /// The latest worker's client. While that worker holds it too, the guest is in use.
    pub guest: Arc<Guest>,
    pub used_at: Instant,
    /// The memory that it last said it holds.
    pub bytes: u64,
}

impl Warm {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.guest) > 1
    }

    /// Its processes, and its three folders.
    fn most_bytes(&self) -> u64 {
        let limits = &self.guest.limits;
        (u64::from(limits.memory_mib) + 3 * u64::from(limits.workspace_mib)) << 20
    }
}

pub(crate) struct Pool {
    guests: Mutex<HashMap<SessionKey, Warm>>,
    share_bytes: u64,
    grown: Arc<Notify>,
}

/// Half of this machine's memory, or of what its container or service may use.
#[cfg(target_os = "linux")]
fn default_share() -> u64 {
    let system = rustix::system::sysinfo();
    let machine = system.totalram * u64::from(system.mem_unit);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::"));
    let limit = |group: &std::path::Path| {
        let file = format!("/sys/fs/cgroup{}/memory.max", group.display());
        std::fs::read_to_string(file).ok()?.trim().parse().ok()
    };
    let ancestors = std::path::Path::new(own.unwrap_or("/")).ancestors();
    ancestors.filter_map(limit).fold(machine, u64::min) / 2
}

/// Docker's virtual machine has a size of its own.
#[cfg(not(target_os = "linux"))]
fn default_share() -> u64 {
    u64::MAX
}

impl Pool {
    pub fn new(limits: &config::Sandbox) -> Arc<Self> {
        let configured = limits.total_memory_mib.map(|mib| u64::from(mib) << 20);
        let pool = Arc::new(Self {
            guests: Mutex::default(),
            share_bytes: configured.unwrap_or_else(default_share),
            grown: Arc::default(),
        });
        tokio::spawn(tend(Arc::downgrade(&pool), pool.grown.clone()));
        pool
    }

    pub fn lock(&self) -> MutexGuard<'_, HashMap<SessionKey, Warm>> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, key: SessionKey, warm: Warm) {
        self.lock().insert(key, warm);
        self.grown.notify_one();
    }

    fn end_stale(&self) {
        let mut guests = self.lock();
        let mut idle = Vec::new();
        for (&key, warm) in guests.iter_mut() {
            if warm.is_in_use() {
                warm.used_at = Instant::now();
            } else {
                idle.push((warm.used_at.elapsed(), key));
            }
        }
        idle.sort_by_key(|&(age, _)| age);
        for (rank, (age, key)) in idle.iter().enumerate() {
            if rank >= KEPT_IDLE || *age > KEPT_FOR {
                guests.remove(key);
            }
        }
    }

    fn could_outgrow(&self) -> bool {
        self.lock().values().map(Warm::most_bytes).sum::<u64>() > self.share_bytes
    }

    /// Ends guests until the rest fit: the idle ones first, and the heaviest first.
    async fn shed(&self) {
        let clients: Vec<_> = (self.lock().iter())
            .map(|(key, warm)| (*key, Guest::clone(&warm.guest)))
            .collect();
        let weigh = async |(key, guest): &(SessionKey, Guest)| {
            // One that is too busy to answer counts as it did last.
            if let Ok(Ok(bytes)) = tokio::time::timeout(WEIGH_PATIENCE, guest.memory()).await {
                self.lock()
                    .entry(*key)
                    .and_modify(|warm| warm.bytes = bytes);
            }
        };
        futures::future::join_all(clients.iter().map(weigh)).await;
        let mut guests = self.lock();
        let mut weights: Vec<_> = (guests.iter())
            .map(|(key, warm)| (*key, warm.bytes))
            .collect();
        let mut total = weights
            .iter()
            .fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes));
        weights.sort_by_key(|(key, bytes)| {
            (
                guests.get(key).is_some_and(Warm::is_in_use),
                Reverse(*bytes),
            )
        });
        for (key, bytes) in weights {
            if total <= self.share_bytes {
                break;
            }
            total = total.saturating_sub(bytes);
            if guests.remove(&key).is_some_and(|warm| warm.is_in_use()) {
                tracing::warn!(
                    session_id = %key.session,
                    "a sandbox was ended, since all of them together outgrew `sandbox.total_memory_mib`"
                );
            }
        }
    }
}

async fn tend(pool: Weak<Pool>, grown: Arc<Notify>) {
    while let Some(pool) = pool.upgrade() {
        pool.end_stale();
        if pool.could_outgrow() {
            pool.shed().await;
            tokio::time::sleep(WEIGH_INTERVAL).await;
        } else {
            drop(pool);
            // A timeout is the usual way out.
            tokio::time::timeout(KEPT_FOR / 10, grown.notified())
                .await
                .ok();
        }
    }
}
