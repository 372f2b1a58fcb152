//! What this process remembers of the rate limits' windows.

use std::{collections::HashMap, sync::Mutex};

use myelin_domain::time::Time;

use crate::keys::Key;

/// When each rate window that this process has seen ends. Only a hint at which write to try first.
#[derive(Default)]
pub(crate) struct Windows(Mutex<HashMap<Key, Time>>);

impl Windows {
    pub fn is_open(&self, key: &Key, now: Time) -> bool {
        self.0
            .lock()
            .is_ok_and(|windows| windows.get(key).is_some_and(|&end| end > now))
    }

    pub fn note(&self, key: &Key, end: Time, now: Time) {
        if let Ok(mut windows) = self.0.lock() {
            if windows.len() >= 4096 && windows.len() == windows.capacity() {
                windows.retain(|_, end| *end > now);
            }
            windows.insert(key.clone(), end);
        }
    }
}
