//! Stopping a turn at a client's wish.

use myelin_domain::{
    id::SessionKey,
    logged::Logged,
    session::{OpenTurn, Phase, State},
    turn::Outcome,
};

use myelin_store::Commit;

use crate::{Principal, Result, Service};

impl Service {
    fn has_worker(&self, state: &State) -> bool {
        state
            .turn
            .as_ref()
            .is_some_and(|turn| turn.phase == Phase::Executing)
            && state.lease_until > self.now()
    }

    /// Stops the turn that is open in `state`, takes the pending messages back, and gives the state
    /// as the request left it.
    pub async fn cancel(
        &self,
        principal: &Principal,
        key: SessionKey,
        mut state: State,
    ) -> Result<State> {
        let by_token = principal.token.is_some();
        let target = state.turn.as_ref().map(|turn| turn.id);
        let meant = state.pending.cancelled(by_token);
        // A turn that opens while we race with this one's end is not one that the caller meant,
        // unless its message was to be taken back.
        let is_meant = |turn: &OpenTurn| {
            Some(turn.id) == target || turn.was_pending.is_some_and(|id| meant.is_withdrawn(id))
        };
        while state.turn.as_ref().is_some_and(is_meant) {
            let tickets = state.pending.cancelled(by_token);
            let is_asked = state.cancel_requested && tickets == state.pending;
            if !self.has_worker(&state) {
                self.try_to_end_with(key, &state, Outcome::Cancelled, &tickets)
                    .await?;
            } else if is_asked || self.store.request_cancel(key, &state, &tickets).await? {
                self.signals.wake_worker(key);
                return Ok(state);
            }
            state = self.state(key).await?;
        }
        // Others may still be pending behind a turn that was spared. Its end gives them back.
        loop {
            let tickets = state
                .pending
                .withdrawing(|ticket| meant.is_withdrawn(ticket.id));
            if tickets == state.pending
                || self
                    .store
                    .change_pending(key, &state, &tickets)
                    .commit()
                    .await?
                    == Commit::Done
            {
                return Ok(state);
            }
            state = self.state(key).await?;
        }
    }

    /// Saves an interrupt the wait for a worker, which would end the turn too.
    pub(crate) async fn end_if_interrupted(&self, key: SessionKey) {
        let end = async {
            let state = self.state(key).await?;
            if state.must_stop() && !self.has_worker(&state) {
                self.try_to_end(key, &state, Outcome::Cancelled).await?;
            }
            Result::<()>::Ok(())
        };
        end.await
            .or_log("an interrupted turn is left for a worker to end");
    }
}
