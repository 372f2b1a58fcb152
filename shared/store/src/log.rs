//! Appending to a session's log and reading it.

use std::{collections::BTreeSet, ops::RangeInclusive};

use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream::BoxStream};
use myelin_domain::{
    id::{EventId, FileId, SessionKey},
    limits::{DAY, MIB},
    log::{Entry, Head, Pending},
    session::State,
    turn::{Answer, Needs},
};

use crate::{
    Result, Store, format_1, keys, state,
    table::{Item, Query, Write, Written, number, text},
};

const BLOBS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Appended {
    Yes,
    /// Another epoch wrote there first: this worker has lost the turn.
    Fenced,
}

pub struct StoredEntry {
    pub entry: Entry,
    /// What it took to read.
    pub bytes: usize,
}

pub struct StoredAnswer {
    pub answer: Answer,
    /// The entry of its event. Before format 3 it had none.
    pub seq: Option<u64>,
}

pub struct LogPage {
    pub entries: Vec<Entry>,
    /// Whether there are entries beyond these.
    pub more: bool,
    /// The state as it was just after the entries were read. `None` if there are more, or if the session is gone.
    pub state: Option<State>,
}

impl Store {
    pub(crate) async fn entry_item(&self, key: SessionKey, entry: &Entry) -> Result<Item> {
        let item = Item::new(keys::entry(key, entry.seq)).with("lease_epoch", number(entry.epoch));
        let item = if entry.is_permanent() {
            item.with("ord", number(entry.seq))
        } else {
            item.expiring(entry.at + DAY)
        };
        self.with_payload(key, item, entry).await
    }

    fn decode_entry<'a>(
        &'a self,
        key: SessionKey,
        item: &'a Item,
    ) -> BoxFuture<'a, Result<StoredEntry>> {
        Box::pin(async move {
            let json = self.payload_bytes(key, item).await?;
            let entry = if item.is_format_1() {
                format_1::entry(&json)?
            } else {
                serde_json::from_slice(&json)?
            };
            Ok(StoredEntry {
                entry,
                bytes: json.len(),
            })
        })
    }

    /// Safe to repeat with the same entry: its own earlier success is known by the epoch.
    pub async fn append(&self, key: SessionKey, entry: &Entry) -> Result<Appended> {
        Ok(
            match self
                .table
                .write(Write::put(self.entry_item(key, entry).await?).if_absent())
                .await?
            {
                Written::No(theirs) if theirs.number("lease_epoch") != entry.epoch as i64 => {
                    Appended::Fenced
                }
                _ => Appended::Yes,
            },
        )
    }

    /// Writes the entries of a fork that nobody can see yet.
    pub async fn put_entries(&self, key: SessionKey, entries: &[Entry]) -> Result<()> {
        let items =
            futures::future::try_join_all(entries.iter().map(|entry| self.entry_item(key, entry)))
                .await?;
        self.table.put_many(items).await
    }

    pub async fn entry(&self, key: SessionKey, seq: u64) -> Result<Option<Entry>> {
        let Some(item) = self.table.get(keys::entry(key, seq)).await? else {
            return Ok(None);
        };
        Ok(Some(self.decode_entry(key, &item).await?.entry))
    }

    /// Where the next entry goes, when a worker may have appended since `state` was committed.
    pub async fn head(&self, key: SessionKey, state: &State) -> Result<Head> {
        let first = text(keys::entry(key, state.tail + 1).sk);
        let last = text("E#~");
        let query = Query::partition(keys::session(key)).within(
            "pk = :pk AND sk BETWEEN :a AND :b",
            first,
            Some(last),
        );
        match self
            .table
            .page(&Query {
                descending: true,
                page_size: Some(1),
                ..query
            })
            .await?
            .0
            .first()
        {
            Some(item) => Ok(Head::after(&self.decode_entry(key, item).await?.entry)),
            None => Ok(Head::after_permanent(state.tail)),
        }
    }

    /// Entries from `seq` on, deltas included, and the state: all that a live reader needs, in one call.
    pub async fn read_from(&self, key: SessionKey, seq: u64, page_size: usize) -> Result<LogPage> {
        let first = text(keys::entry(key, seq).sk);
        let query =
            Query::partition(keys::session(key)).within("pk = :pk AND sk >= :a", first, None);
        let (items, next) = self
            .table
            .page(&Query {
                page_size: Some(page_size),
                ..query
            })
            .await?;
        let mut page = LogPage {
            entries: Vec::new(),
            more: next.is_some(),
            state: None,
        };
        let mut blob_bytes = 0;
        for item in items {
            if item.sk() == keys::STATE {
                let state = Some(state::decode(&item)?).filter(|state| state.purge_at.is_none());
                return Ok(LogPage {
                    more: false,
                    state,
                    ..page
                });
            }
            if blob_bytes > 4 * MIB as i64 {
                return Ok(LogPage { more: true, ..page });
            }
            blob_bytes += item.number("blob_bytes");
            page.entries
                .push(self.decode_entry(key, &item).await?.entry);
        }
        Ok(page)
    }

    /// The permanent entries in a range. `page_size` is a guess at how many the caller will read.
    pub fn history(
        &self,
        key: SessionKey,
        seqs: RangeInclusive<u64>,
        descending: bool,
        page_size: Option<usize>,
    ) -> BoxStream<'_, Result<StoredEntry>> {
        if seqs.is_empty() {
            return futures::stream::empty().boxed();
        }
        let first = number(seqs.start());
        let last = number(seqs.end());
        let query = Query::partition(keys::session(key)).within(
            "pk = :pk AND ord BETWEEN :a AND :b",
            first,
            Some(last),
        );
        let items = self.table.query(Query {
            index: Some(keys::ORDERED_INDEX),
            descending,
            page_size,
            ..query
        });
        items
            .map_ok(move |item| async move { self.decode_entry(key, &item).await })
            .try_buffered(BLOBS_AT_ONCE)
            .boxed()
    }

    /// The call's answer of this kind, or else one of the other that has taken its place.
    pub async fn answer(
        &self,
        key: SessionKey,
        call_id: &str,
        kind: Needs,
    ) -> Result<Option<StoredAnswer>> {
        let mut item = self.table.get(keys::answer(key, call_id, kind)).await?;
        if item.is_none() && kind == Needs::Approval {
            item = self
                .table
                .get(keys::answer(key, call_id, Needs::Result))
                .await?;
        }
        let Some(item) = item else {
            return Ok(None);
        };
        Ok(Some(StoredAnswer {
            answer: serde_json::from_slice(&self.payload_bytes(key, &item).await?)?,
            seq: Some(item.number("seq") as u64).filter(|seq| *seq > 0),
        }))
    }

    pub async fn pending(&self, key: SessionKey, id: EventId) -> Result<Option<Pending>> {
        let Some(item) = self.table.get(keys::pending(key, id)).await? else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_slice(
            &self.payload_bytes(key, &item).await?,
        )?))
    }

    /// Gives a fork that nobody can see yet the files that its history names.
    pub async fn attach_files(&self, key: SessionKey, files: BTreeSet<FileId>) -> Result<()> {
        self.table
            .put_many(
                files
                    .into_iter()
                    .map(|file| Item::new(keys::attached(key, file)))
                    .collect(),
            )
            .await
    }

    /// Whether this session's history names the file.
    pub async fn was_attached(&self, key: SessionKey, file: FileId) -> Result<bool> {
        Ok(self.table.get(keys::attached(key, file)).await?.is_some())
    }
}
