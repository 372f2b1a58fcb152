//! Gathering what the model streams, and writing it to the log at an interval.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use myelin_domain::{
    id::EventId,
    log::{Body, Channel, Record},
    time::Time,
};
use myelin_service::{Lease, LeaseLost, telemetry::metrics};
use tokio::{sync::Notify, time::Instant};

/// A reader who sent the message needs a moment to say that it is there.
const WATCHED_AT_FIRST: Duration = Duration::from_secs(3);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(5);

struct Fragment {
    of: EventId,
    channel: Channel,
    text: String,
}

#[derive(Default)]
struct Buffer {
    unsent: Vec<Fragment>,
    latest: Option<EventId>,
    /// A message's first fragment does not wait for the interval.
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
        let buffer = Buffer {
            watched_until: lease.claimed_at + WATCHED_AT_FIRST,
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
        let mut buffer = self.buffer();
        if let Some(fragment) = buffer
            .unsent
            .last_mut()
            .filter(|fragment| fragment.of == of)
        {
            return fragment.text.push_str(text);
        }
        let previous = buffer.latest.replace(of);
        if previous.is_none() {
            let waited = self.lease.service.now().since(self.lease.claimed_at);
            metrics(&[("FirstTokenMs", waited.as_millis() as u64)]);
        }
        buffer.is_urgent |= previous != Some(of);
        buffer.unsent.push(Fragment {
            of,
            channel,
            text: text.to_owned(),
        });
        self.wake.notify_one();
    }

    pub fn take_unsent(&self) -> HashMap<EventId, usize> {
        let mut bytes = HashMap::new();
        for fragment in self.buffer().unsent.drain(..) {
            *bytes.entry(fragment.of).or_default() += fragment.text.len();
        }
        bytes
    }

    pub async fn flush(&self) -> Result<(), LeaseLost> {
        let unsent = || {
            let mut buffer = self.buffer();
            buffer.is_urgent = false;
            let record =
                |Fragment { of, channel, text }| Record::new(Body::Delta { of, channel, text });
            buffer.unsent.drain(..).map(record).collect()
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
        let pause = if buffer.is_urgent {
            Duration::ZERO
        } else if self.lease.service.now() < buffer.watched_until {
            interval
        } else {
            interval.max(UNWATCHED_INTERVAL)
        };
        (!buffer.unsent.is_empty()).then(|| written_at + pause)
    }
}
