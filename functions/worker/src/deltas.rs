//! Passing on what the model and its commands write: to the log at an interval, and text also at
//! once to readers in this process.

use std::{
    collections::HashMap,
    mem::take,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use myelin_agent::{Halt, Outlet};
use myelin_domain::{
    fragments::Fragments,
    id::EventId,
    log::{Body, Record, ToolDelta},
    projection::BlockRef,
    time::Time,
};
use myelin_service::{Lease, LeaseLost, telemetry::metrics};
use tokio::{sync::Notify, time::Instant};

/// A reader who sent the message needs a moment to say that it is there.
const WATCHED_AT_FIRST: Duration = Duration::from_secs(3);
/// A call that is written, or has run, within this time has no deltas.
const TOOL_INTERVAL: Duration = Duration::from_millis(250);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Buffer {
    unsent: Fragments,
    /// With the `parent` of each.
    unsent_of_tools: Vec<(Option<String>, ToolDelta)>,
    /// When the oldest of those came.
    tools_since: Option<Instant>,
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
        let is_polled = self.lease.service.now() < buffer.watched_until;
        let text_pause = match (is_polled, buffer.is_urgent) {
            (false, _) => interval.max(UNWATCHED_INTERVAL),
            (true, false) => interval,
            (true, true) => Duration::ZERO,
        };
        // Even readers in this process are shown these only once they are stored.
        let is_read = is_polled || self.lease.has_listeners();
        let tool_pause = interval.max(if is_read {
            TOOL_INTERVAL
        } else {
            UNWATCHED_INTERVAL
        });
        let text_at = (!buffer.unsent.is_empty()).then(|| written_at + text_pause);
        let tools_at = buffer.tools_since.map(|since| since + tool_pause);
        text_at.into_iter().chain(tools_at).min()
    }
}

#[async_trait]
impl Outlet for Deltas<'_> {
    fn text(&self, block: BlockRef, text: &str) {
        self.lease.show(block, text);
        let mut buffer = self.buffer();
        let previous = buffer.latest.replace(block.id);
        if previous.is_none() {
            let waited = self.lease.service.now().since(self.lease.claimed_at);
            metrics(&[("FirstTokenMs", waited.as_millis() as u64)]);
        }
        let is_new_block = previous != Some(block.id);
        if is_new_block || buffer.unsent.is_empty() {
            self.wake.notify_one();
        }
        buffer.is_urgent |= is_new_block;
        buffer.unsent.push(block, text);
    }

    fn tool(&self, parent: Option<&str>, delta: ToolDelta) {
        let mut buffer = self.buffer();
        let mut unsent = buffer.unsent_of_tools.iter_mut();
        match unsent.find(|(_, earlier)| earlier.call_id == delta.call_id) {
            Some((_, earlier)) => earlier.text.push_str(&delta.text),
            None => buffer
                .unsent_of_tools
                .push((parent.map(str::to_owned), delta)),
        }
        if buffer.tools_since.is_none() {
            buffer.tools_since = Some(Instant::now());
            self.wake.notify_one();
        }
    }

    async fn flush(&self) -> Result<(), Halt> {
        let unsent = || {
            let mut buffer = self.buffer();
            buffer.is_urgent = false;
            buffer.tools_since = None;
            let mut records = take(&mut buffer.unsent).into_records();
            for (parent, delta) in buffer.unsent_of_tools.drain(..) {
                records.push(Record::under(parent.as_deref(), Body::ToolDelta(delta)));
            }
            records
        };
        self.lease
            .append(unsent)
            .await
            .map_err(|LeaseLost| Halt::Lost)
    }

    fn take_unsent_of(&self, call_id: &str) -> usize {
        let mut buffer = self.buffer();
        let taken = buffer
            .unsent_of_tools
            .extract_if(.., |(_, delta)| delta.call_id == call_id);
        let bytes = taken.map(|(_, delta)| delta.text.len()).sum();
        if buffer.unsent_of_tools.is_empty() {
            buffer.tools_since = None;
        }
        bytes
    }

    fn take_unsent(&self) -> HashMap<EventId, usize> {
        let mut buffer = self.buffer();
        buffer.unsent_of_tools.clear();
        buffer.tools_since = None;
        let mut bytes = HashMap::new();
        for (block, text) in take(&mut buffer.unsent).after(0) {
            *bytes.entry(block.id).or_default() += text.len();
        }
        bytes
    }
}
