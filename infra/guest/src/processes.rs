//! The processes that commands have started. Orphans come to the guest, so none can slip out of its tree.

use std::{fs, io, time::Duration};

use rustix::process::{Pid, Signal, WaitOptions};

pub(crate) struct Process {
    pub pid: i32,
    parent: i32,
    is_zombie: bool,
    pub resident_bytes: u64,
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
        is_zombie: fields[0] == "Z" && threads == "1",
        resident_bytes,
    })
}

/// The guest's descendants, without those in `spared` and theirs.
pub(crate) fn descendants(spared: &[i32]) -> Vec<Process> {
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut others: Vec<_> = pids
        .filter(|pid| !spared.contains(pid))
        .filter_map(read)
        .collect();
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

/// Collects the orphans that have ended. The shell is left to whoever waits for it.
pub(crate) fn reap(processes: &[Process], shell: Option<u32>) {
    let ended = processes
        .iter()
        .filter(|process| process.is_zombie && Some(process.pid as u32) != shell);
    for pid in ended.filter_map(|process| Pid::from_raw(process.pid)) {
        // This fails for a process that has a parent of its own to collect it.
        rustix::process::waitpid(Some(pid), WaitOptions::NOHANG).ok();
    }
}

/// Goes round until none is left, since a process can fork between being listed and being killed.
pub(crate) async fn kill_all(spared: &[i32]) {
    for _ in 0..500 {
        let alive: Vec<_> = descendants(spared)
            .into_iter()
            .filter(|process| !process.is_zombie)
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
