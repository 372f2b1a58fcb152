//! Wake-ups between the writers and readers of one process. They cut waits; nothing is wrong
//! without them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use myelin_domain::{id::SessionKey, log::Entry};
use tokio::sync::{Notify, broadcast};

/// One session's wake-ups. They last as long as somebody holds them.
pub struct Signals {
    /// Entries that have just been committed.
    pub(crate) entries: broadcast::Sender<Arc<Entry>>,
    /// Tells the worker to read its state now.
    pub state_changed: Notify,
}

/// Empty where everything polls.
pub(crate) struct SignalHub(Option<Mutex<HashMap<SessionKey, Weak<Signals>>>>);

impl SignalHub {
    pub fn new(is_enabled: bool) -> Self {
        Self(is_enabled.then(Mutex::default))
    }

    pub fn listen(&self, key: SessionKey) -> Option<Arc<Signals>> {
        let mut sessions = self.0.as_ref()?.lock().ok()?;
        if let Some(signals) = sessions.get(&key).and_then(Weak::upgrade) {
            return Some(signals);
        }
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, signals| signals.strong_count() > 0);
        }
        let signals = Arc::new(Signals {
            entries: broadcast::Sender::new(16),
            state_changed: Notify::new(),
        });
        sessions.insert(key, Arc::downgrade(&signals));
        Some(signals)
    }

    fn held(&self, key: SessionKey) -> Option<Arc<Signals>> {
        self.0.as_ref()?.lock().ok()?.get(&key)?.upgrade()
    }

    /// Call only after the entry's write has returned.
    pub fn announce(&self, key: SessionKey, entry: Entry) {
        if let Some(signals) = self.held(key) {
            // This fails only when nobody is reading.
            signals.entries.send(Arc::new(entry)).ok();
        }
    }

    pub fn wake_worker(&self, key: SessionKey) {
        if let Some(signals) = self.held(key) {
            signals.state_changed.notify_one();
        }
    }
}
