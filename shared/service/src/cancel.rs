//! Stopping a turn at a client's wish.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use myelin_domain::{
    id::SessionKey,
    logged::Logged,
    pending::Tickets,
    projection::{Update, UpdateKind},
    session::{OpenTurn, Phase, State},
    turn::Outcome,
};

use myelin_store::Commit;
use tokio::time::Instant;

use crate::{Error, Follow, Principal, Result, Service};

/// Also inside the 29 s that API Gateway gives a request.
const SETTLING_PATIENCE: Duration = Duration::from_secs(20);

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
        state: State,
    ) -> Result<State> {
        let by_token = principal.token.is_some();
        self.cancel_leaving(key, state, |tickets| tickets.cancelled(by_token))
            .await
    }

    /// The same, and takes back the messages that outlast a cancel too.
    pub async fn cancel_all(&self, key: SessionKey, state: State) -> Result<State> {
        self.cancel_leaving(key, state, |tickets| tickets.withdrawing(|_| true))
            .await
    }

    async fn cancel_leaving(
        &self,
        key: SessionKey,
        mut state: State,
        left: impl Fn(&Tickets) -> Tickets,
    ) -> Result<State> {
        let target = state.turn.as_ref().map(|turn| turn.id);
        let meant = left(&state.pending);
        // A turn that opens while we race with this one's end is not one that the caller meant,
        // unless its message was to be taken back.
        let is_meant = |turn: &OpenTurn| {
            Some(turn.id) == target || turn.was_pending.is_some_and(|id| meant.is_withdrawn(id))
        };
        while state.turn.as_ref().is_some_and(is_meant) {
            let tickets = left(&state.pending);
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

    /// Returns once the turn that is active in `state` has waited or ended, or after a patience that
    /// outlasts a dead worker's lease.
    async fn until_settled(self: &Arc<Self>, key: SessionKey, state: &State) -> Result<()> {
        if !state.is_active() {
            return Ok(());
        }
        let deadline = Instant::now() + SETTLING_PATIENCE;
        let follow = Follow {
            key,
            seq: state.tail + 1,
            after: None,
            from_message: None,
            permit: None,
            deadline,
            run: None,
            can_resume: false,
        };
        let mut follower = self.follow(follow).await?;
        let settles =
            |update: &Update| matches!(update.kind, UpdateKind::Wait(_) | UpdateKind::End { .. });
        loop {
            let batch = follower.next(deadline).await;
            if batch.closed.is_some() || batch.updates.iter().any(settles) {
                return Ok(());
            }
        }
    }

    /// Cancels, and waits for the turn to end.
    pub async fn stop(
        self: &Arc<Self>,
        principal: &Principal,
        key: SessionKey,
        state: State,
    ) -> Result<()> {
        let state = self.cancel(principal, key, state).boxed().await?;
        match state.cancel_requested || self.has_worker(&state) {
            true => self.until_settled(key, &state).boxed().await,
            false => Ok(()),
        }
    }

    /// Ends the wait that `state` has, unless somebody has answered meanwhile.
    pub async fn end_wait(&self, key: SessionKey, state: &State) -> Result<()> {
        match self.end_unheld(key, state, Outcome::Cancelled).await? {
            Commit::Done => Ok(()),
            Commit::Raced | Commit::SlotTaken | Commit::Erased => Err(Error::moved_on()),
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
