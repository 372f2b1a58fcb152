//! Building a session's fold from its snapshot and the log after that.

use futures::{
    StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use myelin_domain::{
    fold::{Conversation, Fold, WORKSPACE_AHEAD},
    id::{SessionKey, TurnId},
    log::{Body, Record},
    logged::Logged,
    session::State,
};
use myelin_store::{StoredEntry, object_keys};

use crate::{
    Result, Service,
    history::{LARGE_PAGE, Order},
};

/// A snapshot is written once this much log has gathered after the last. A short session never has
/// one, and no claim reads more than this of earlier turns' log.
pub(crate) const SNAPSHOT_AFTER_BYTES: usize = 16 * 1024;

/// Applies entries one at a time, and says how many bytes they were.
async fn fold_onto(
    mut fold: Fold,
    mut entries: BoxStream<'_, Result<StoredEntry>>,
) -> Result<(Fold, usize)> {
    let mut bytes = 0;
    while let Some(stored) = entries.try_next().await? {
        bytes += stored.bytes;
        stored
            .entry
            .records
            .iter()
            .for_each(|record| fold.apply(record));
    }
    Ok((fold, bytes))
}

impl Service {
    /// The fold as of entry `last`, and how many bytes of log it took.
    pub(crate) fn load_fold<'a>(
        &'a self,
        key: SessionKey,
        state: &'a State,
        last: u64,
    ) -> BoxFuture<'a, Result<(Fold, usize)>> {
        Box::pin(async move {
            let after =
                |seq: u64| self.history(key, state, seq + 1..=last, Order::OldestFirst, LARGE_PAGE);
            let read_snapshot = async {
                if state.snapshot_seq == 0 {
                    Ok(None)
                } else {
                    Ok(self.store.snapshot(key).await?)
                }
            };
            // The log after the snapshot is nearly always one short page, which is fetched meanwhile.
            let mut rest = after(state.snapshot_seq);
            let (snapshot, first) = tokio::try_join!(read_snapshot, rest.try_next())?;
            let snapshot = snapshot
                .filter(|snapshot| snapshot.seq <= last)
                .unwrap_or_default();
            if snapshot.seq == state.snapshot_seq {
                fold_onto(
                    snapshot.fold,
                    stream::iter(first.map(Ok)).chain(rest).boxed(),
                )
                .await
            } else {
                // The snapshot that the state names is still on its way, or was never written.
                fold_onto(snapshot.fold, after(snapshot.seq)).await
            }
        })
    }

    /// What the model had seen before `turn`. It reads back only as far as the summary before that,
    /// and passes over turns that had been replaced by then.
    pub(crate) async fn conversation_before(
        &self,
        key: SessionKey,
        state: &State,
        turn: TurnId,
    ) -> Result<Conversation> {
        let before = |turn: TurnId| {
            self.history(key, state, 1..=turn.first_seq() - 1, Order::NewestFirst, 64)
        };
        let mut entries = before(turn);
        let mut newest_first = Vec::new();
        let mut has_summary = false;
        'entries: while let Some(stored) = entries.try_next().await? {
            let own = stored
                .entry
                .records
                .into_iter()
                .filter(|record| record.parent.is_none());
            for mut record in own.rev() {
                has_summary |= matches!(record.body, Body::Compacted { .. });
                let Body::Prompt(prompt) = &mut record.body else {
                    newest_first.push(record);
                    continue;
                };
                if let Some(replaced) = prompt.replaces.take() {
                    entries = before(replaced.back_to);
                    let note = Body::Notice {
                        text: WORKSPACE_AHEAD.to_owned(),
                    };
                    newest_first.extend(replaced.workspace_changed.then(|| Record {
                        id: record.id.sibling(),
                        ..Record::new(note)
                    }));
                }
                newest_first.push(record);
                if has_summary {
                    break 'entries;
                }
            }
        }
        let mut fold = Fold::default();
        newest_first
            .into_iter()
            .rev()
            .for_each(|record| fold.apply(&record));
        Ok(fold.conversation)
    }

    /// The fold of the latest turn alone, up to entry `last`. That is enough to end it.
    pub(crate) async fn fold_latest_turn(
        &self,
        key: SessionKey,
        state: &State,
        last: u64,
    ) -> Result<Fold> {
        let entries = self.history(
            key,
            state,
            state.latest_turn..=last,
            Order::OldestFirst,
            LARGE_PAGE,
        );
        Ok(fold_onto(Fold::default(), entries).await?.0)
    }

    /// The turn is already over, so the session may be deleted and purged meanwhile. Its text must
    /// not then reappear.
    pub(crate) async fn save_snapshot(&self, key: SessionKey, seq: u64, fold: &Fold) {
        let save = async {
            self.store.put_snapshot(key, seq, fold).await?;
            if self.store.state(key).await?.is_none() {
                self.store
                    .objects
                    .delete(&object_keys::snapshot(key))
                    .await?;
            }
            myelin_store::Result::Ok(())
        };
        save.await
            .or_log("a snapshot was not saved; the next turn reads more of the log");
    }
}
