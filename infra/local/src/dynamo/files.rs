//! The database's files: synced before a write is answered, cleared of what was deleted, and with room
//! kept to delete in when the disk is full.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, time::Duration};

use myelin_domain::{limits::MIB, logged::Logged};
use myelin_store::DISK_FULL;
use serde_json::Value;

use super::engine::{Engine, Reply, TABLE, refusal};
use crate::reserve::Reserve;

/// SQLite reuses its log from the start once it has about this much. Space that is already the
/// file's syncs faster, and cannot run out.
const LOG_BYTES: usize = 4 * MIB + MIB / 4;
/// For another program that has locked the database.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// Marks a file whose free pages hold nothing that was deleted.
const SCRUBBED: i32 = i32::from_be_bytes(*b"Myln");

pub(super) struct Files {
    engine: Engine,
    log: File,
    reserve: Reserve,
    /// While the reserve is not whole, the database may only reuse its free pages.
    is_capped: bool,
}

fn is_full((status, body): &Reply) -> bool {
    *status == 500 && body.contains("disk is full")
}

/// Whether it may be part of deleting something: it deletes, puts no new item, or begins an erasure.
fn may_free_space(operation: &str, body: &[u8]) -> bool {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let writes = match operation {
        "DeleteItem" | "UpdateItem" => return true,
        "TransactWriteItems" => &request["TransactItems"],
        "BatchWriteItem" => &request["RequestItems"][TABLE],
        _ => &Value::Null,
    };
    let writes = writes.as_array().map(Vec::as_slice).unwrap_or_default();
    let has = |kinds: [&str; 2]| {
        (writes.iter()).any(|write| kinds.iter().any(|kind| write.get(kind).is_some()))
    };
    let erases = |write: &Value| {
        let pk = write["Item"]["pk"]["S"].as_str();
        pk.is_some_and(myelin_store::is_erasure)
    };
    match operation {
        "PutItem" => erases(&request),
        _ => has(["Delete", "DeleteRequest"]) || !has(["Put", "PutRequest"]),
    }
}

impl Files {
    pub fn open(path: &Path, reserve: Reserve) -> anyhow::Result<Self> {
        let engine = Engine::open(Some(path))?;
        let sqlite = engine.sqlite();
        // Writes are synced in groups, by `sync`.
        sqlite.pragma_update(None, "synchronous", "NORMAL")?;
        let mark: i32 = sqlite.pragma_query_value(None, "application_id", |row| row.get(0))?;
        let files = Self {
            log: File::options()
                .write(true)
                .open(format!("{}-wal", path.display()))?,
            engine,
            reserve,
            is_capped: false,
        };
        if mark != SCRUBBED {
            files.compact();
        }
        Ok(files)
    }

    /// Some builds of release 0.1.0 left deleted text in free pages.
    fn compact(&self) {
        (self.engine.sqlite())
            .execute_batch(&format!("VACUUM; PRAGMA application_id = {SCRUBBED}"))
            .or_log("the database was not compacted; the next start tries again");
        // Even a compaction that failed has left its copy there, perhaps in all the free space.
        self.empty_log()
            .or_log("the database's log was not emptied");
    }

    pub fn call(&mut self, operation: &str, body: &[u8]) -> Reply {
        let mut reply = self.engine.call(operation, body);
        if !is_full(&reply) {
            return reply;
        }
        if may_free_space(operation, body) {
            self.make_room();
            reply = self.engine.call(operation, body);
            self.settle();
        } else {
            if !self.is_capped {
                self.make_room();
            }
            self.settle();
            reply = self.engine.call(operation, body);
        }
        match is_full(&reply) {
            true => refusal("StorageFull", DISK_FULL),
            false => reply,
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.log.sync_data()
    }

    /// Leaves nothing that was deleted or overwritten in either file, and says whether it could.
    pub fn scrub(&mut self) -> bool {
        let is_scrubbed = self.empty_log().unwrap_or_else(|_| self.make_room());
        self.settle();
        is_scrubbed
    }

    /// Takes the log's space, which a first start lacks, and the reserve's.
    pub fn set_space_aside(&mut self) {
        let held = self.log.metadata().map_or(0, |file| file.len());
        if held < LOG_BYTES as u64 {
            self.scrub();
        } else {
            self.settle();
        }
    }

    /// Takes as much of the reserve as there is room for.
    fn settle(&mut self) {
        let is_whole = self.reserve.fill();
        if !is_whole && !self.is_capped {
            tracing::error!("the disk is full: delete sessions or files, or free space on it");
        }
        self.cap(!is_whole);
    }

    /// Says whether it emptied the log.
    fn make_room(&mut self) -> bool {
        self.reserve.release();
        self.cap(false);
        self.empty_log()
            .or_log("the database's log was not emptied")
            .unwrap_or(false)
    }

    fn cap(&mut self, is_capped: bool) {
        self.is_capped = is_capped;
        // SQLite raises a maximum that is too low to the pages that there are.
        let pages = if is_capped { 1 } else { u32::MAX - 1 };
        let sqlite = self.engine.sqlite();
        sqlite
            .pragma_update_and_check(None, "max_page_count", pages, |_| Ok(()))
            .or_log("the database's size was not limited");
    }

    /// False while another program is reading the database.
    fn empty_log(&self) -> anyhow::Result<bool> {
        let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
        let sqlite = self.engine.sqlite();
        // It must not wait for such a read, since every call waits behind it.
        sqlite.busy_timeout(Duration::ZERO)?;
        let is_busy = sqlite.query_row(checkpoint, [], |row| row.get(0));
        sqlite.busy_timeout(LOCK_PATIENCE)?;
        if is_busy? {
            tracing::warn!(
                "deleted text stays in the database's log while another program reads it"
            );
            return Ok(false);
        }
        const ZEROS: &[u8] = &[0; 64 * 1024];
        for offset in (0..LOG_BYTES).step_by(ZEROS.len()) {
            self.log.write_all_at(ZEROS, offset as u64)?;
        }
        self.sync()?;
        Ok(true)
    }
}
