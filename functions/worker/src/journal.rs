//! A worker's writes to the log: one at a time, in order, and none after the first that fails.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use myelin_agent::Halt;
use myelin_domain::{
    id::{EventId, SessionKey, TurnId},
    log::{Body, Channel, Entry, Head, Record},
    time::Time,
};
use myelin_service::{Service, telemetry::metrics};
use myelin_store::Appended;
use tokio::{sync::Notify, time::Instant};

/// A reader who sent the message needs a moment to say that it is there.
const WATCHED_AT_FIRST: Duration = Duration::from_secs(3);
const UNWATCHED_INTERVAL: Duration = Duration::from_secs(5);
const APPEND_ATTEMPTS: u32 = 3;

#[derive(Default)]
struct Deltas {
    unsent: Vec<(EventId, Channel, String)>,
    latest: Option<EventId>,
    /// A message's first fragment does not wait for the interval.
    is_urgent: bool,
    watched_until: Time,
}

pub(crate) struct Journal {
    pub service: Arc<Service>,
    pub key: SessionKey,
    pub epoch: u64,
    turn: TurnId,
    claimed_at: Instant,
    /// Held for the length of a write. `None` once one has failed, since that one may have landed all the same.
    head: tokio::sync::Mutex<Option<Head>>,
    deltas: Mutex<Deltas>,
    wake: Notify,
}

pub(crate) fn lost(error: impl std::fmt::Display) -> Halt {
    tracing::error!(%error, "the worker gives up its turn, for another to take over");
    Halt::Lost
}

impl Journal {
    pub fn new(service: Arc<Service>, key: SessionKey, claim: &Entry) -> Self {
        let deltas = Mutex::new(Deltas {
            watched_until: claim.at + WATCHED_AT_FIRST,
            ..Deltas::default()
        });
        let head = Some(Head::after(claim)).into();
        Self {
            service,
            key,
            epoch: claim.epoch,
            turn: claim.turn,
            claimed_at: Instant::now(),
            head,
            deltas,
            wake: Notify::new(),
        }
    }

    /// Has `store` write the next entry. It says whether it did; if it surely did not, the place stays free.
    pub async fn write<F>(
        &self,
        records: impl FnOnce() -> Vec<Record>,
        store: impl FnOnce(Entry) -> F,
    ) -> Result<bool, Halt>
    where
        F: Future<Output = Result<bool, Halt>>,
    {
        let mut held = self.head.lock().await;
        let head = held.ok_or(Halt::Lost)?;
        let records = records();
        if records.is_empty() {
            return Ok(true);
        }
        let entry = head.entry(self.epoch, self.turn, self.service.now(), records);
        let next = Head::after(&entry);
        *held = None;
        let written = store(entry).await?;
        *held = Some(if written { next } else { head });
        Ok(written)
    }

    pub async fn append(&self, records: impl FnOnce() -> Vec<Record>) -> Result<(), Halt> {
        let store = async |entry: Entry| {
            for attempt in 1.. {
                match self.service.store.append(self.key, &entry).await {
                    Ok(Appended::Yes) => break,
                    Ok(Appended::Fenced) => return Err(Halt::Lost),
                    Err(error) if attempt == APPEND_ATTEMPTS => return Err(lost(error)),
                    Err(_) => tokio::time::sleep(Duration::from_millis(200) * attempt).await,
                }
            }
            self.service.announce(self.key, entry);
            Ok(true)
        };
        self.write(records, store).await.map(drop)
    }

    fn deltas(&self) -> MutexGuard<'_, Deltas> {
        self.deltas.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn watched_until(&self, until: Time) {
        let mut deltas = self.deltas();
        if until > deltas.watched_until {
            deltas.watched_until = until;
            self.wake.notify_one();
        }
    }

    pub fn push_delta(&self, of: EventId, channel: Channel, text: &str) {
        let mut deltas = self.deltas();
        match deltas.latest.replace(of) {
            None => metrics(&[("FirstTokenMs", self.claimed_at.elapsed().as_millis() as u64)]),
            Some(latest) if latest == of => {
                if let Some((_, _, unsent)) = deltas.unsent.last_mut() {
                    return unsent.push_str(text);
                }
                deltas.unsent.push((of, channel, text.to_owned()));
                return self.wake.notify_one();
            }
            Some(_) => {}
        }
        deltas.is_urgent = true;
        deltas.unsent.push((of, channel, text.to_owned()));
        self.wake.notify_one();
    }

    pub fn take_unsent(&self) -> HashMap<EventId, usize> {
        let mut bytes = HashMap::new();
        for (of, _, text) in self.deltas().unsent.drain(..) {
            *bytes.entry(of).or_default() += text.len();
        }
        bytes
    }

    /// Writes what the model has said since the last write, at most once an interval. Returns only when that fails.
    pub async fn write_deltas(&self, interval: Duration) {
        let mut written_at = Instant::now();
        loop {
            let (is_empty, is_urgent, is_watched) = {
                let deltas = self.deltas();
                (
                    deltas.unsent.is_empty(),
                    deltas.is_urgent,
                    self.service.now() < deltas.watched_until,
                )
            };
            let next_at = written_at
                + if is_watched {
                    interval
                } else {
                    interval.max(UNWATCHED_INTERVAL)
                };
            if is_empty {
                self.wake.notified().await;
                continue;
            }
            if !is_urgent && Instant::now() < next_at {
                let _either_way = tokio::time::timeout_at(next_at, self.wake.notified()).await;
                continue;
            }
            written_at = Instant::now();
            let unsent = || {
                let mut deltas = self.deltas();
                deltas.is_urgent = false;
                deltas
                    .unsent
                    .drain(..)
                    .map(|(of, channel, text)| Record::new(Body::Delta { of, channel, text }))
                    .collect()
            };
            if self.append(unsent).await.is_err() {
                return;
            }
        }
    }
}
