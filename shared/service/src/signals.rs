//! What passes in memory between the writers and readers of one process. It cuts waits; the store
//! stays the truth.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use myelin_domain::{id::SessionKey, log::Entry};
use tokio::sync::{Notify, watch};

use crate::feed::Feed;

/// One session's. They last as long as somebody holds them.
#[derive(Default)]
pub(crate) struct Signals {
    pub feed: watch::Sender<Feed>,
    /// Tells the worker to read its state now.
    pub state_changed: Notify,
}

pub(crate) struct Listener {
    pub feed: watch::Receiver<Feed>,
    _signals: Arc<Signals>,
}

pub(crate) struct SignalHub {
    /// Whether every reader and writer is in this process. If not, signals serve only the request
    /// that runs a turn, and all else polls.
    pub reaches_all: bool,
    sessions: Mutex<HashMap<SessionKey, Weak<Signals>>>,
}

impl SignalHub {
    pub fn new(reaches_all: bool) -> Self {
        Self {
            reaches_all,
            sessions: Mutex::default(),
        }
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<SessionKey, Weak<Signals>>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self, key: SessionKey) -> Arc<Signals> {
        let mut sessions = self.sessions();
        if let Some(signals) = sessions.get(&key).and_then(Weak::upgrade) {
            return signals;
        }
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, signals| signals.strong_count() > 0);
        }
        let signals = Arc::default();
        sessions.insert(key, Arc::downgrade(&signals));
        signals
    }

    pub fn listen(&self, key: SessionKey) -> Listener {
        let signals = self.open(key);
        Listener {
            feed: signals.feed.subscribe(),
            _signals: signals,
        }
    }

    fn held(&self, key: SessionKey) -> Option<Arc<Signals>> {
        self.sessions().get(&key)?.upgrade()
    }

    /// Call only after the entry's write has returned.
    pub fn announce(&self, key: SessionKey, entry: Entry) {
        if let Some(signals) = self.held(key) {
            let has_readers = signals.feed.receiver_count() > 0;
            signals
                .feed
                .send_modify(|feed| feed.add_entry(entry, has_readers));
        }
    }

    pub fn wake_worker(&self, key: SessionKey) {
        if let Some(signals) = self.held(key) {
            signals.state_changed.notify_one();
        }
    }
}
