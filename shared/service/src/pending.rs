//! Reading the messages that are pending, and taking one back.

use futures::{TryStreamExt, future::try_join_all};
use myelin_domain::{
    id::{EventId, SessionKey},
    log::{Body, Pending, Prompt},
};
use myelin_store::Commit;

use crate::{Error, Principal, Result, Service, history::Order};

impl Service {
    /// `None` if one of them is pending no more.
    pub(crate) async fn read_pending(
        &self,
        key: SessionKey,
        ids: &[EventId],
    ) -> Result<Option<Vec<Pending>>> {
        let reads = ids.iter().map(|id| self.store.pending(key, *id));
        Ok(try_join_all(reads).await?.into_iter().collect())
    }

    /// In the order that they will be taken up.
    pub async fn pending_messages(&self, key: SessionKey) -> Result<Vec<Pending>> {
        let state = self.state(key).await?;
        let reads = state
            .pending
            .iter()
            .map(|ticket| self.store.pending(key, ticket.id));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// A message that was left pending, if it has been taken up since, in entry `seq` or later.
    pub async fn taken_up(&self, key: SessionKey, id: EventId, seq: u64) -> Result<Option<Prompt>> {
        let state = self.state(key).await?;
        let mut entries = self.history(key, &state, seq..=u64::MAX, Order::OldestFirst, 64);
        while let Some(stored) = entries.try_next().await? {
            let found = stored
                .entry
                .records
                .into_iter()
                .find(|record| record.id == id);
            if let Some(Body::Prompt(prompt) | Body::Steer(prompt)) =
                found.map(|record| record.body)
            {
                return Ok(Some(prompt));
            }
        }
        Ok(None)
    }

    /// If this succeeds, the message never runs.
    pub async fn take_back(
        &self,
        principal: &Principal,
        key: SessionKey,
        id: EventId,
    ) -> Result<()> {
        loop {
            let state = self.state(key).await?;
            let ticket = state.pending.iter().find(|ticket| ticket.id == id);
            let ticket = ticket.ok_or_else(|| Error::missing("pending_message", id))?;
            if principal.token.is_some() && !ticket.by_token {
                return Err(Error::MessageNotGranted);
            }
            let change = self
                .store
                .change_pending(key, &state, &state.pending.without(&[id]));
            if change.remove_pending(id).commit().await? == Commit::Done {
                return Ok(());
            }
        }
    }
}
