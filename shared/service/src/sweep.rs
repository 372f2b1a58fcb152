//! The backstop for every queue message that was lost: it sends new ones for stranded turns, webhooks
//! and erasures, and ends waits that nobody answered. It also fires schedules, purges deleted sessions
//! and applies retention.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, channel::mpsc, stream};
use myelin_domain::{
    id::SessionKey,
    resource::{Delivery, QueueMessage},
    session::{OpenTurn, Phase, State},
    time::Time,
    turn::Outcome,
};
use myelin_store::{Due, queue::MAX_DELAY};

use crate::{Result, Service, settle::wait_expired};

const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// Leaves alone what the queue is probably about to handle.
    Routine,
    /// After a start with an empty queue: every message that was on its way is known to be lost.
    AfterRestart,
}

/// So that one project's backlog holds up no other's schedules.
fn take_turns_by_project(schedules: &mut [Due]) {
    let mut counts = HashMap::<_, usize>::new();
    schedules.sort_by_cached_key(|due| {
        let Due::Schedule(project, _) = *due else {
            return 0;
        };
        *counts
            .entry(project)
            .and_modify(|count| *count += 1)
            .or_default()
    });
}

impl Service {
    /// For a process that has the store to itself, before it serves anything: whoever held a lease,
    /// was storing a file, or was answering a request, is gone.
    pub async fn void_leases(&self) -> Result<()> {
        let by = self.now() + MAX_DELAY;
        let void = async |due: Due| {
            if let Due::Unclaimed(project, id) = due {
                self.remove_if_abandoned(project, id, by).await?;
            }
            if let Due::Session(key) = due
                && let Some(state) = self.store.state(key).await?
            {
                if state.expires_at.is_some() {
                    self.discard(key).await?;
                } else if state
                    .turn
                    .is_some_and(|turn| turn.phase == Phase::Executing)
                {
                    self.store.heartbeat(key, state.epoch, Time(0)).await?;
                }
            }
            Ok(())
        };
        let due = self.store.due(by).err_into();
        due.try_for_each_concurrent(AT_ONCE, &void).await
    }

    /// One failure does not stop the rest; the first is reported at the end.
    pub async fn sweep(self: &Arc<Self>, kind: Sweep) -> Result<()> {
        let lookahead = if kind == Sweep::AfterRestart {
            MAX_DELAY
        } else {
            Duration::ZERO
        };
        let mut rescues: Vec<_> = self.store.due(self.now() + lookahead).try_collect().await?;
        let mut schedules: Vec<_> = rescues
            .extract_if(.., |due| matches!(due, Due::Schedule(..)))
            .collect();
        let retentions = rescues
            .extract_if(.., |due| matches!(due, Due::Retention(_)))
            .collect();
        take_turns_by_project(&mut schedules);

        // Each kind has places of its own, since any of them can use up the whole invocation.
        let look = |due: Vec<Due>| {
            stream::iter(due)
                .map(|due| self.look_at(due, kind).boxed())
                .buffer_unordered(AT_ONCE)
        };
        let (found, hidden) = mpsc::unbounded();
        let looking = stream::select_all([rescues, schedules, retentions].map(look))
            .map(Ok)
            .forward(found);
        let purging = hidden
            .map(|found| self.purge_found(found).boxed())
            .buffer_unordered(AT_ONCE);
        let (_, purged) = tokio::join!(looking, purging.collect::<Vec<_>>());
        purged.into_iter().collect()
    }

    async fn purge_found(&self, found: Result<Option<SessionKey>>) -> Result<()> {
        let Some(key) = found? else { return Ok(()) };
        match self.tombstone(key).await? {
            Some(tombstone) => self.purge(key, &tombstone).await,
            None => Ok(()),
        }
    }

    /// Gives the session back if it is to be purged.
    async fn look_at(self: &Arc<Self>, due: Due, kind: Sweep) -> Result<Option<SessionKey>> {
        let key = match due {
            Due::Session(key) => key,
            Due::Schedule(project, id) => {
                return self.fire_if_due(project, id).await.map(|()| None);
            }
            Due::Retention(project) => return self.apply_retention(project).await.map(|()| None),
            Due::Erasure(user) => {
                self.enqueue_now(QueueMessage::Erase(user)).await;
                return Ok(None);
            }
            Due::Unclaimed(project, id) => {
                self.remove_if_abandoned(project, id, self.now()).await?;
                return Ok(None);
            }
            Due::Delivery(project, webhook, delivery) => {
                if let Some(owed) = self
                    .store
                    .get::<Delivery>((project, webhook), delivery)
                    .await?
                {
                    let message = QueueMessage::Webhook {
                        project,
                        webhook,
                        delivery,
                    };
                    self.enqueue(&[(message, owed.next_at.since(self.now()))])
                        .await;
                }
                return Ok(None);
            }
        };
        let Some(state) = self.store.state_even_hidden(key).await? else {
            return Ok(None);
        };
        if let Some(purge_at) = state.purge_at {
            // Only the worker may end a MicroVM. A fork that is being built has none.
            if state.sandbox.is_some() {
                self.enqueue_now(QueueMessage::deleted(key)).await;
            }
            return Ok((purge_at <= self.now() || kind == Sweep::AfterRestart).then_some(key));
        }
        if state.expires_at.is_some_and(|at| at <= self.now()) {
            self.discard(key).await?;
        } else if let Some(turn) = &state.turn {
            self.rescue_turn(key, &state, turn, kind).await?;
        }
        Ok(None)
    }

    async fn rescue_turn(
        &self,
        key: SessionKey,
        state: &State,
        turn: &OpenTurn,
        kind: Sweep,
    ) -> Result<()> {
        let lease = self.config().await?.limits.lease();
        let now = self.now();
        let overdue = |since: Time| kind == Sweep::AfterRestart || since + lease <= now;
        let watchdog = QueueMessage::Watchdog(key.turn(turn.id));
        match turn.phase {
            Phase::Waiting { until, .. } if until <= now => {
                self.try_to_end(key, state, wait_expired()).await?
            }
            Phase::Waiting { until, .. } => self.enqueue(&[(watchdog, until.since(now))]).await,
            // No watchdog: under a backlog every sweep comes here, and each would last as long as the turn.
            Phase::Queued if overdue(turn.queued_at) => {
                self.enqueue_now(QueueMessage::Turn(key.turn(turn.id)))
                    .await
            }

            Phase::Executing if state.must_stop() && state.lease_until <= now => {
                self.try_to_end(key, state, Outcome::Cancelled).await?;
            }
            Phase::Executing if overdue(state.lease_until) => self.enqueue_now(watchdog).await,
            Phase::Queued | Phase::Executing => {}
        }
        Ok(())
    }
}
