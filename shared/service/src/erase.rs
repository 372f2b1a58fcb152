//! Erasing a user. The tombstone lets nothing new be written for them, so one pass removes all, and
//! any number of workers can make it, or make it again after a crash.

use futures::{StreamExt, TryStreamExt, stream};
use myelin_domain::{
    id::{SessionKey, UserKey},
    resource::{QueueMessage, UserFile, UserUpload},
    turn::Outcome,
    user::{Note, Notebook, UserSchedule},
};
use myelin_store::{Doc, Erasure, Listing};

use crate::{Result, Service};

const PAGE: usize = 100;
const AT_ONCE: usize = 8;

impl Service {
    pub async fn begin_erasure(&self, user: UserKey) -> Result<()> {
        self.store.begin_erasure(user, self.now()).await?;
        self.enqueue_now(QueueMessage::Erase(user)).await;
        Ok(())
    }

    pub async fn is_erasing(&self, user: UserKey) -> Result<bool> {
        Ok(self.store.erasure(user).await?.is_some())
    }

    /// `clear_up` ends a deleted session's sandbox and purges it.
    pub async fn erase<F>(&self, user: UserKey, clear_up: impl Fn(SessionKey) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let Some(erasure) = self.store.erasure(user).await? else {
            return Ok(());
        };
        let project = user.project;
        let store = &self.store;
        let clear_up = &clear_up;
        self.remove_docs(erasure, |schedule: UserSchedule| {
            self.remove_schedule(project, schedule.id, Some(user))
        })
        .await?;
        // A running turn can still deliver files, write notes and count tokens, so those come after it.
        let sessions = || async {
            let listed = store.list_by_creation(project, Listing::User(user.user), None, PAGE);
            Ok(listed.await?)
        };
        self.remove_each(erasure, sessions, |position| async move {
            let key = SessionKey {
                project,
                session: position.1,
            };
            self.stop_and_delete(key).await?;
            clear_up(key).await?;
            Ok(store.unlist(user, position).await?)
        })
        .await?;
        self.remove_docs(erasure, |UserUpload(file)| async move {
            self.remove_upload(project, &file).await
        })
        .await?;
        self.remove_docs(erasure, |UserFile(file)| async move {
            self.remove_file(project, &file).await
        })
        .await?;
        self.remove_docs(erasure, |note: Note| async move {
            Ok(store.delete::<Note>(user, note.id()).await?)
        })
        .await?;
        if self.is_under_way(erasure).await? {
            store.delete::<Notebook>(project, user.user).await?;
            store.forget_usage(user).await?;
            store.finish_erasure(erasure, self.now()).await?;
            tracing::info!(project_id = %project, "a user was erased");
        }
        Ok(())
    }

    async fn is_under_way(&self, erasure: Erasure) -> Result<bool> {
        Ok(self.store.go_on_erasing(erasure, self.now()).await?)
    }

    async fn remove_docs<D, F>(&self, erasure: Erasure, remove: impl Fn(D) -> F) -> Result<()>
    where
        D: Doc<Owner = UserKey>,
        F: Future<Output = Result<()>>,
    {
        self.remove_each(erasure, || self.list::<D>(erasure.user, None, PAGE), remove)
            .await
    }

    async fn remove_each<T, L, F>(
        &self,
        erasure: Erasure,
        list: impl Fn() -> L,
        remove: impl Fn(T) -> F,
    ) -> Result<()>
    where
        L: Future<Output = Result<Vec<T>>>,
        F: Future<Output = Result<()>>,
    {
        loop {
            let page = list().await?;
            // Once another worker has finished, what is listed is a new user's.
            if page.is_empty() || !self.is_under_way(erasure).await? {
                return Ok(());
            }
            stream::iter(page)
                .map(Ok)
                .try_for_each_concurrent(AT_ONCE, &remove)
                .await?;
        }
    }

    /// It does not wait for a worker, which the turn's last entry fences.
    async fn stop_and_delete(&self, key: SessionKey) -> Result<()> {
        while let Some(mut session) = self.store.session(key).await? {
            if session.state.turn.is_none() {
                // So it stays in its user's list until it has been purged.
                session.state.user = None;
                self.try_to_delete(session).await?;
                continue;
            }
            let tickets = session.state.pending.withdrawing(|_| true);
            self.try_to_end_with(key, &session.state, Outcome::Cancelled, &tickets)
                .await?;
            self.signals.wake_worker(key);
        }
        Ok(())
    }
}
