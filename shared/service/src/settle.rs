//! Ending a turn, parking it, and cancelling it.

use std::time::Duration;

use futures::TryFutureExt;
use myelin_domain::{
    config::seconds,
    id::{DeliveryId, SessionKey},
    limits::PROJECT_WEBHOOKS,
    log::{Body, Entry, Record},
    resource::{Delivery, DeliveryStatus, QueueMessage, Webhook, WebhookEvent},
    session::{OpenTurn, Phase, State, Status},
    turn::{Failure, FailureKind, Outcome, PendingCall, Usage},
};
use myelin_store::Commit;

use crate::{Result, Service, telemetry};

/// The two ways for a turn to stop running until a client acts.
pub enum Settlement {
    End {
        outcome: Outcome,
        usage: Option<Usage>,
        output: Option<serde_json::Value>,
    },
    Wait(Vec<PendingCall>),
}

impl Settlement {
    pub(crate) fn body(&self) -> Body {
        match self {
            Self::End {
                outcome,
                usage,
                output,
            } => Body::End {
                output: output.clone(),
                outcome: outcome.clone(),
                usage: *usage,
            },
            Self::Wait(calls) => Body::Waiting {
                calls: calls.clone(),
            },
        }
    }

    fn webhook_event(&self) -> WebhookEvent {
        match self {
            Self::End {
                outcome: Outcome::Completed(_),
                ..
            } => WebhookEvent::Completed,
            Self::End {
                outcome: Outcome::Cancelled,
                ..
            } => WebhookEvent::Cancelled,
            Self::End {
                outcome: Outcome::Failed(_),
                ..
            } => WebhookEvent::Failed,
            Self::Wait(_) => WebhookEvent::Waiting,
        }
    }
}

pub(crate) enum Settler {
    /// The worker with the lease, which may be about to write a snapshot as of this entry.
    Holder { snapshot_seq: Option<u64> },
    /// Anybody else. It yields to a worker that renews its lease meanwhile.
    Other,
}

pub(crate) fn wait_expired() -> Outcome {
    let message =
        "The client did not answer the turn's pending calls in time. Send a new message to go on.";
    Outcome::Failed(Failure::new(FailureKind::WaitExpired, message))
}

impl Service {
    /// Commits an entry whose last record is the settlement's, together with all that follows from
    /// it: the status, the slot's release, the usage and the webhooks that are owed.
    pub(crate) async fn settle(
        &self,
        key: SessionKey,
        before: &State,
        entry: Entry,
        settlement: &Settlement,
        settler: Settler,
    ) -> Result<Commit> {
        let Some(turn) = &before.turn else {
            return Ok(Commit::Raced);
        };
        let mut after = State {
            epoch: before.epoch + 1,
            tail: entry.seq,
            ..before.next()
        };
        match settlement {
            Settlement::End { outcome, .. } => {
                after.status = match outcome {
                    Outcome::Completed(_) => Status::Complete,
                    Outcome::Cancelled => Status::Cancelled,
                    Outcome::Failed(_) => Status::Failed,
                };
                after.updated_at = entry.at;
                after.turn = None;
            }
            Settlement::Wait(calls) => {
                let until = entry.at + seconds(self.config().await?.limits.wait_seconds);
                let phase = Phase::Waiting {
                    calls: calls.clone(),
                    until,
                };
                after.turn = Some(OpenTurn {
                    phase,
                    slot: None,
                    ..turn.clone()
                });
            }
        }
        if let Settler::Holder {
            snapshot_seq: Some(seq),
        } = settler
        {
            after.snapshot_seq = seq;
        }

        let mut change = self
            .store
            .change(key, before, &after)
            .append(&entry)
            .release_slot();
        change = match settlement {
            Settlement::End { usage, .. } => change.count_turn(entry.at, usage.unwrap_or_default()),
            Settlement::Wait(_) => change.unless_cancel_requested(),
        };
        if let Settler::Other = settler {
            change = change.unless_lease_renewed();
        }
        let (deliveries, ()) = tokio::try_join!(
            self.deliveries_owed(key, &entry, settlement.webhook_event()),
            self.store.touch(key, &after).err_into()
        )?;
        let mut messages = Vec::new();
        for delivery in deliveries {
            change = change.put((key.project, delivery.webhook), &delivery);
            let message = QueueMessage::Webhook {
                project: key.project,
                webhook: delivery.webhook,
                delivery: delivery.id,
            };
            messages.push((message, Duration::ZERO));
        }

        let commit = change.commit().await?;
        if commit == Commit::Done {
            match settlement {
                Settlement::End { outcome, usage, .. } => {
                    telemetry::turn_ended(turn.id, outcome, usage.unwrap_or_default())
                }
                Settlement::Wait(_) => tracing::info!(turn_id = %turn.id, "turn waiting"),
            }
            self.signals.announce(key, entry);
            self.enqueue(&messages).await;
        }
        Ok(commit)
    }

    /// One for each webhook that wants to hear of the entry's last record.
    async fn deliveries_owed(
        &self,
        key: SessionKey,
        entry: &Entry,
        event_type: WebhookEvent,
    ) -> Result<Vec<Delivery>> {
        let Some(last) = entry.records.last() else {
            return Ok(Vec::new());
        };
        let webhooks = self
            .store
            .list::<Webhook>(key.project, None, 2 * PROJECT_WEBHOOKS)
            .await?;
        let owed_to = |webhook: &Webhook| Delivery {
            id: DeliveryId::random(),
            webhook: webhook.id,
            session: key.session,
            seq: entry.seq,
            event_id: last.id,
            event_type,
            status: DeliveryStatus::Pending,
            attempts: Vec::new(),
            next_at: entry.at,
            created_at: entry.at,
        };
        Ok(webhooks
            .iter()
            .filter(|webhook| webhook.events.contains(&event_type))
            .map(owed_to)
            .collect())
    }

    /// Ends a turn that no live worker holds: one that is queued, waiting, or whose lease has run out.
    pub async fn end_unheld(
        &self,
        key: SessionKey,
        state: &State,
        outcome: Outcome,
    ) -> Result<Commit> {
        let Some(turn) = &state.turn else {
            return Ok(Commit::Raced);
        };
        // The head is read first: if a worker appends after that, the place is taken and this commit fails.
        let head = self.store.head(key, state).await?;
        let fold = self.fold_latest_turn(key, state, head.prev).await?;
        let settlement = Settlement::End {
            output: None,
            outcome,
            usage: turn.started.then_some(fold.turn.usage),
        };
        let mut records = fold.loose_ends();
        records.push(Record::new(settlement.body()));
        let entry = head.entry(state.epoch + 1, turn.id, self.now(), records);
        self.settle(key, state, entry, &settlement, Settler::Other)
            .await
    }

    /// The same for a caller that will look at the session again, and so need not know who won.
    pub(crate) async fn try_to_end(
        &self,
        key: SessionKey,
        state: &State,
        outcome: Outcome,
    ) -> Result<()> {
        if self.end_unheld(key, state, outcome).await? != Commit::Done {
            tracing::debug!("the session changed before its turn could be ended");
        }
        Ok(())
    }

    /// Stops the turn that is open in `state`, and gives the state as the request left it.
    pub async fn cancel(&self, key: SessionKey, mut state: State) -> Result<State> {
        let target = state.turn.as_ref().map(|turn| turn.id);
        // A turn that opens while we race with this one's end is not the one that the caller meant.
        while let Some(turn) = state.turn.as_ref().filter(|turn| Some(turn.id) == target) {
            if turn.phase != Phase::Executing || state.lease_until <= self.now() {
                self.try_to_end(key, &state, Outcome::Cancelled).await?;
            } else if state.cancel_requested || self.store.request_cancel(key, &state).await? {
                self.signals.wake_worker(key);
                break;
            }
            state = self.state(key).await?;
        }
        Ok(state)
    }
}
