//! The database's files: synced before a write is answered, cleared of what was deleted, and with room
//! kept to delete in when the disk is full.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use myelin_domain::{limits::MIB, logged::Logged};
use myelin_store::DISK_FULL;
use serde_json::Value;

use super::engine::{Engine, Reply, TABLE, refusal};
use crate::reserve::Reserve;

/// SQLite reuses its log from the start once it has about this much. Space that is already the
/// file's syncs faster, and cannot run out.
const LOG_BYTES: usize = 4 * MIB + MIB / 4;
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
    /// The reserve must have been released, and is taken again by `settle`.
    pub fn open(path: &Path, reserve: Reserve) -> anyhow::Result<Self> {
        let engine = Engine::open(Some(path))?;
        let sqlite = engine.sqlite();
        // Writes are synced in groups, by `sync`.
        sqlite.pragma_update(None, "synchronous", "NORMAL")?;
        let mark: i32 = sqlite.pragma_query_value(None, "application_id", |row| row.get(0))?;
        if mark != SCRUBBED {
            // Some builds of release 0.1.0 left deleted text in free pages.
            sqlite
                .execute_batch(&format!("VACUUM; PRAGMA application_id = {SCRUBBED}"))
                .or_log("the database was not compacted; the next start tries again");
        }
        Ok(Self {
            log: File::options()
                .write(true)
                .open(format!("{}-wal", path.display()))?,
            engine,
            reserve,
            is_capped: false,
        })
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

    /// Leaves nothing that was deleted or overwritten in either file.
    pub fn scrub(&mut self) {
        if self.empty_log().is_err() {
            self.make_room();
        }
        self.settle();
    }

    /// Takes as much of the reserve as there is room for.
    pub fn settle(&mut self) {
        let is_whole = self.reserve.fill();
        if !is_whole && !self.is_capped {
            tracing::error!("the disk is full: delete sessions or files, or free space on it");
        }
        self.cap(!is_whole);
    }

    fn make_room(&mut self) {
        self.reserve.release();
        self.cap(false);
        self.empty_log()
            .or_log("the database's log was not emptied");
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

    fn empty_log(&self) -> anyhow::Result<()> {
        let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
        let is_busy: bool = self
            .engine
            .sqlite()
            .query_row(checkpoint, [], |row| row.get(0))?;
        anyhow::ensure!(!is_busy, "another program is reading the database");
        const ZEROS: &[u8] = &[0; 64 * 1024];
        for offset in (0..LOG_BYTES).step_by(ZEROS.len()) {
            self.log.write_all_at(ZEROS, offset as u64)?;
        }
        Ok(self.sync()?)
    }
}
