//! Values that may be a few seconds old.

use std::{collections::HashMap, hash::Hash, sync::Mutex, time::Duration};

use tokio::time::Instant;

pub(crate) struct Cache<K, V, const ENTRIES: usize = 10_000>(Mutex<HashMap<K, (Instant, V)>>);

impl<K, V, const ENTRIES: usize> Default for Cache<K, V, ENTRIES> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone, const ENTRIES: usize> Cache<K, V, ENTRIES> {
    /// A value's age counts from before it was read, so `max_age` bounds how long a change can go unseen.
    pub async fn get<E>(
        &self,
        key: K,
        max_age: Duration,
        read: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        let held = self
            .0
            .lock()
            .ok()
            .and_then(|values| values.get(&key).cloned());
        if let Some((_, value)) = held.filter(|(read_at, _)| read_at.elapsed() < max_age) {
            return Ok(value);
        }
        let read_at = Instant::now();
        let value = Box::pin(read).await?;
        self.insert(key, read_at, value.clone());
        Ok(value)
    }

    pub fn insert(&self, key: K, read_at: Instant, value: V) {
        if let Ok(mut values) = self.0.lock() {
            if values.len() >= ENTRIES {
                values.clear();
            }
            values.insert(key, (read_at, value));
        }
    }

    pub fn clear(&self) {
        if let Ok(mut values) = self.0.lock() {
            values.clear();
        }
    }
}
