//! Holding all of the sandbox's processes to one limit on memory, whether or not a command is running.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    time::Duration,
};

use myelin_protocol::WORKSPACE;
use tokio::sync::Notify;

use crate::processes::{self, Process};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

static LIMIT_BYTES: AtomicU64 = AtomicU64::new(u64::MAX);
static STARTED: Notify = Notify::const_new();
static HAS_SHED: AtomicBool = AtomicBool::new(false);

/// Call when a command has started.
pub(crate) fn hold_to(limit_bytes: u64) {
    LIMIT_BYTES.store(limit_bytes, Ordering::Relaxed);
    STARTED.notify_one();
}

/// Whether background processes have been killed since this was last asked.
pub(crate) fn take_has_shed() -> bool {
    HAS_SHED.swap(false, Ordering::Relaxed)
}

/// The bytes that processes hold, and files too: under bubblewrap these folders are in memory.
pub(crate) fn in_use() -> u64 {
    let folders = [WORKSPACE, "/tmp", "/dev/shm"].map(rustix::fs::statvfs);
    let files = (folders.iter().flatten()).map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize);
    let all = processes::descendants();
    files
        .chain(all.iter().map(Process::proportional_bytes))
        .sum()
}

/// It sleeps while there is no process, so an idle sandbox does no work.
pub(crate) async fn watch() {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let all = processes::descendants();
        processes::reap(&all);
        if all.is_empty() {
            STARTED.notified().await;
        } else if let Some(tag) = heaviest_if_over(&all, LIMIT_BYTES.load(Ordering::Relaxed)) {
            match processes::running()
                .iter()
                .find(|command| command.tag == tag)
            {
                Some(command) => command.too_heavy.cancel(),
                None => HAS_SHED.store(true, Ordering::Relaxed),
            }
            processes::kill(|process| process.tag() == tag).await;
        }
    }
}

/// The tag of the command whose processes use the most.
fn heaviest_if_over(all: &[Process], limit: u64) -> Option<u64> {
    // This counts shared pages once for each process, but costs nothing more to know.
    if all
        .iter()
        .map(|process| process.resident_bytes)
        .sum::<u64>()
        <= limit
    {
        return None;
    }
    let mut used = HashMap::<_, u64>::new();
    for process in all {
        *used.entry(process.tag()).or_default() += process.proportional_bytes();
    }
    let heaviest = used.iter().max_by_key(|(_, bytes)| **bytes)?;
    (used.values().sum::<u64>() > limit).then_some(*heaviest.0)
}
