//! Passing on what the model streams: at once to readers in this process, and at an interval to the log.

use std::{
    collections::HashMap,
    mem::take,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use myelin_domain::{
    fragments::Fragments, id::EventId, log::Channel, projection::BlockRef, time::Time,
};
use myelin_service::{Lease, LeaseLost, telemetry::metrics};
use tokio::{sync::Notify, time::Instant};

/// A reader who sent the message needs a moment to say that it is there.
const WATCHED_AT_FIRST: Duration = Duration::from_secs(3);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Buffer {
    unsent: Fragments,
    latest: Option<EventId>,
    /// While somebody polls, a message's first fragment does not wait for the interval.
    is_urgent: bool,
    watched_until: Time,
}

pub(crate) struct Deltas<'a> {
    lease: &'a Lease,
    buffer: Mutex<Buffer>,
    wake: Notify,
}

impl<'a> Deltas<'a> {
    pub fn new(lease: &'a Lease) -> Self {
        let mut watched_until = lease.claimed_state.watched_until;
        if lease.sender_polls() {
            watched_until = watched_until.max(lease.claimed_at + WATCHED_AT_FIRST);
        }
        let buffer = Buffer {
            watched_until,
            ..Buffer::default()
        };
        Self {
            lease,
            buffer: Mutex::new(buffer),
            wake: Notify::new(),
        }
    }

    fn buffer(&self) -> MutexGuard<'_, Buffer> {
        self.buffer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watched_until(&self, until: Time) {
        let mut buffer = self.buffer();
        if until > buffer.watched_until {
            buffer.watched_until = until;
            self.wake.notify_one();
        }
    }

    pub fn push(&self, of: EventId, channel: Channel, text: &str) {
        let block = BlockRef { id: of, channel };
        self.lease.show(block, text);
        let mut buffer = self.buffer();
        let previous = buffer.latest.replace(of);
        if previous.is_none() {
            let waited = self.lease.service.now().since(self.lease.claimed_at);
            metrics(&[("FirstTokenMs", waited.as_millis() as u64)]);
        }
        let is_new_block = previous != Some(of);
        if is_new_block || buffer.unsent.is_empty() {
            self.wake.notify_one();
        }
        buffer.is_urgent |= is_new_block;
        buffer.unsent.push(block, text);
    }

    pub fn take_unsent(&self) -> HashMap<EventId, usize> {
        let mut bytes = HashMap::new();
        for (block, text) in take(&mut self.buffer().unsent).after(0) {
            *bytes.entry(block.id).or_default() += text.len();
        }
        bytes
    }

    pub async fn flush(&self) -> Result<(), LeaseLost> {
        let unsent = || {
            let mut buffer = self.buffer();
            buffer.is_urgent = false;
            take(&mut buffer.unsent).into_records()
        };
        self.lease.append(unsent).await
    }

    /// Flushes at most once an interval. Returns only when that fails.
    pub async fn keep_writing(&self, interval: Duration) {
        let mut written_at = Instant::now();
        loop {
            match self.next_write(written_at, interval) {
                None => self.wake.notified().await,
                Some(at) if at > Instant::now() => tokio::select! {
                    () = self.wake.notified() => {}
                    () = tokio::time::sleep_until(at) => {}
                },
                Some(_) => {
                    written_at = Instant::now();
                    if self.flush().await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// `None` if there is nothing to write.
    fn next_write(&self, written_at: Instant, interval: Duration) -> Option<Instant> {
        let buffer = self.buffer();
        let pause = if self.lease.service.now() >= buffer.watched_until {
            interval.max(UNWATCHED_INTERVAL)
        } else if buffer.is_urgent {
            Duration::ZERO
        } else {
            interval
        };
        (!buffer.unsent.is_empty()).then(|| written_at + pause)
    }
}
