//! Sessions that serve one request, and leave nothing behind.

use myelin_domain::{
    config::seconds, id::SessionKey, resource::Delivered, time::Time, turn::Outcome,
};

use crate::{Result, Service};

/// Past the end of the longest request.
const GRACE_SECONDS: u32 = 30;

impl Service {
    /// When the sweeper should discard one that is made now, if its request has failed to.
    pub async fn end_of_request(&self) -> Result<Time> {
        Ok(self.now() + seconds(self.config().await?.limits.stream_seconds + GRACE_SECONDS))
    }

    /// Stops its turn, and deletes it with its files. It does not wait for a worker, which the turn's
    /// last entry fences. Safe to repeat.
    pub async fn discard(&self, key: SessionKey) -> Result<()> {
        while let Some(session) = self.store.session(key).await? {
            if session.state.turn.is_some() {
                let tickets = session.state.pending.withdrawing(|_| true);
                self.try_to_end_with(key, &session.state, Outcome::Cancelled, &tickets)
                    .await?;
                self.signals.wake_worker(key);
                continue;
            }
            let files = self.list::<Delivered>(key, None, 100).await?;
            let removals = files
                .iter()
                .map(|Delivered(file)| self.remove_file(key.project, file));
            futures::future::try_join_all(removals).await?;
            if files.is_empty() && self.try_to_delete(session).await? {
                break;
            }
        }
        Ok(())
    }
}
