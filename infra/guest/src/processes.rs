//! The processes that commands have started. Orphans come to the guest, so none can slip out of its tree.

use std::{
    fs, io,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use rustix::process::{Pid, Signal, WaitOptions};
use tokio_util::sync::CancellationToken;

pub(crate) struct Process {
    pid: i32,
    parent: i32,
    group: i32,
    is_zombie: bool,
    pub resident_bytes: u64,
}

/// A command that is running.
pub(crate) struct Running {
    pub shell: i32,
    /// Its shell's limit on file locks. Linux does not enforce that limit, and every descendant
    /// inherits it, even one that leaves its parent, its group and its environment behind.
    pub tag: u64,
    pub too_heavy: CancellationToken,
}

static RUNNING: Mutex<Vec<Running>> = Mutex::new(Vec::new());

pub(crate) fn running() -> MutexGuard<'static, Vec<Running>> {
    crate::locking::lock(&RUNNING)
}

impl Process {
    /// The number that follows `label` in one of its files in `/proc`, at this position.
    fn number(&self, file: &str, label: &str, position: usize) -> Option<u64> {
        let text = fs::read_to_string(format!("/proc/{}/{file}", self.pid)).ok()?;
        let values = text.lines().find_map(|line| line.strip_prefix(label))?;
        values.split_whitespace().nth(position)?.parse().ok()
    }

    /// That of the command that started it, which may have ended since.
    pub fn tag(&self) -> u64 {
        let by_group = running()
            .iter()
            .find(|command| command.shell == self.group)
            .map(|command| command.tag);
        by_group
            .or_else(|| self.number("limits", "Max file locks", 1))
            .unwrap_or(0)
    }

    /// Its own pages, and its share of those that others have too.
    pub fn proportional_bytes(&self) -> u64 {
        let kib = self.number("smaps_rollup", "Pss:", 0);
        kib.map_or(self.resident_bytes, |kib| kib << 10)
    }
}

/// Adopts orphans, and closes this process's memory and descriptors to the commands, which run as the same user.
pub(crate) fn take_charge() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    }
    Ok(())
}

fn read(pid: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let parent = fields.get(1)?.parse().ok()?;
    let threads = *fields.get(17)?;
    let pages = fields.get(21)?.parse::<u64>().ok()?;
    let resident_bytes = pages * rustix::param::page_size() as u64;
    Some(Process {
        pid,
        parent,
        group: fields.get(2)?.parse().ok()?,
        is_zombie: fields[0] == "Z" && threads == "1",
        resident_bytes,
    })
}

pub(crate) fn descendants() -> Vec<Process> {
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut others: Vec<_> = pids.filter_map(read).collect();
    let mut found = Vec::new();
    let mut parents = vec![std::process::id() as i32];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Collects the orphans that have ended. Shells are left to whoever waits for them.
pub(crate) fn reap(processes: &[Process]) {
    let shells: Vec<_> = running().iter().map(|command| command.shell).collect();
    let ended = processes
        .iter()
        .filter(|process| process.is_zombie && !shells.contains(&process.pid));
    for pid in ended.filter_map(|process| Pid::from_raw(process.pid)) {
        // This fails for a process that has a parent of its own to collect it.
        rustix::process::waitpid(Some(pid), WaitOptions::NOHANG).ok();
    }
}

pub(crate) fn any_alive() -> bool {
    descendants().iter().any(|process| !process.is_zombie)
}

/// Spares what earlier commands left in the background.
pub(crate) async fn kill_commands() {
    let tags: Vec<_> = running().iter().map(|command| command.tag).collect();
    kill(|process| tags.contains(&process.tag())).await;
}

pub(crate) async fn kill_all() {
    kill(|_| true).await;
}

/// Goes round until none is left, since a process can fork between being listed and being killed.
pub(crate) async fn kill(goes: impl Fn(&Process) -> bool) {
    for _ in 0..500 {
        let alive: Vec<_> = descendants()
            .into_iter()
            .filter(|process| !process.is_zombie && goes(process))
            .collect();
        if alive.is_empty() {
            return;
        }
        for pid in alive
            .iter()
            .filter_map(|process| Pid::from_raw(process.pid))
        {
            // This fails for a process that has just ended.
            rustix::process::kill_process(pid, Signal::KILL).ok();
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
