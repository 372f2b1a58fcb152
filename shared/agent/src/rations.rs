//! What keeps calls that run together within the worker's memory, and out of each other's way.
//!
//! Take them in the order of the fields, and the desk last.

use std::sync::Arc;

use myelin_domain::limits::{CALLS_AT_ONCE, MCP_CALLS_AT_ONCE, MIB};
use tokio::sync::{Mutex, OwnedMutexGuard, RwLock, Semaphore, SemaphorePermit};

/// Only one call at a time holds more than this, or decodes an image.
pub(crate) const BULKY_BYTES: usize = MIB;

pub(crate) type Bulk = OwnedMutexGuard<()>;

pub struct Rations {
    mcp_slots: Semaphore,
    slots: Semaphore,
    /// The file tools write one at a time, and never during a read.
    pub(crate) files: RwLock<()>,
    bulk: Arc<Mutex<()>>,
}

impl Default for Rations {
    fn default() -> Self {
        Self {
            mcp_slots: Semaphore::new(MCP_CALLS_AT_ONCE),
            slots: Semaphore::new(CALLS_AT_ONCE),
            files: RwLock::default(),
            bulk: Arc::default(),
        }
    }
}

impl Rations {
    pub(crate) async fn mcp_slot(&self) -> Option<SemaphorePermit<'_>> {
        self.mcp_slots.acquire().await.ok()
    }

    /// For a model request or a tool's call. A `task` takes none, since its sub-agent's own do.
    pub(crate) async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    pub(crate) async fn bulk(&self) -> Bulk {
        self.bulk.clone().lock_owned().await
    }
}
