//! Reading the messages that are pending, and taking one back.

use futures::future::try_join_all;
use myelin_domain::{
    id::{EventId, SessionKey},
    log::Pending,
};
use myelin_store::Commit;

use crate::{Error, Principal, Result, Service};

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
