//! Wake-ups between the writers and readers of one process. They cut waits; nothing is wrong without them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use myelin_domain::{id::SessionKey, log::Entry};
use tokio::sync::{Notify, broadcast};

use crate::Service;

pub struct Channel {
    /// Entries that have just been committed.
    pub(crate) entries: broadcast::Sender<Arc<Entry>>,
    /// Tells the worker to read its state now.
    pub nudge: Notify,
}

#[derive(Default)]
pub(crate) struct Hints(Mutex<HashMap<SessionKey, Weak<Channel>>>);

impl Service {
    /// The session's channel, which lasts as long as somebody holds it. `None` where everything polls.
    pub fn channel(&self, key: SessionKey) -> Option<Arc<Channel>> {
        let mut channels = self.hints.as_ref()?.0.lock().ok()?;
        if let Some(channel) = channels.get(&key).and_then(Weak::upgrade) {
            return Some(channel);
        }
        if channels.len() == channels.capacity() {
            channels.retain(|_, channel| channel.strong_count() > 0);
        }
        let channel = Arc::new(Channel {
            entries: broadcast::Sender::new(16),
            nudge: Notify::new(),
        });
        channels.insert(key, Arc::downgrade(&channel));
        Some(channel)
    }

    fn held_channel(&self, key: SessionKey) -> Option<Arc<Channel>> {
        self.hints.as_ref()?.0.lock().ok()?.get(&key)?.upgrade()
    }

    /// Call only after the entry's write has returned.
    pub fn announce(&self, key: SessionKey, entry: Entry) {
        if let Some(channel) = self.held_channel(key) {
            let _nobody_listens = channel.entries.send(Arc::new(entry));
        }
    }

    pub(crate) fn nudge_worker(&self, key: SessionKey) {
        if let Some(channel) = self.held_channel(key) {
            channel.nudge.notify_one();
        }
    }
}
