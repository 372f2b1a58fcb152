//! Ending a turn, and parking it.

use std::time::Duration;

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use myelin_domain::{
    config::seconds,
    id::{DeliveryId, SessionKey},
    json::RawJson,
    limits::PROJECT_WEBHOOKS,
    log::{Body, Entry, Record, Sequel},
    pending::{IfRunning, Tickets},
    resource::{Delivery, DeliveryStatus, QueueMessage, Webhook, WebhookEvent},
    session::{OpenTurn, Phase, State, Status},
    time::Time,
    turn::{Failure, FailureKind, Outcome, PendingCall, Usage},
};
use myelin_store::{Change, Commit};

use crate::{Result, Service, sequel::Succession, telemetry};

/// The two ways for a turn to stop running until a client acts.
pub enum Settlement {
    End {
        outcome: Outcome,
        usage: Option<Usage>,
        output: Option<RawJson>,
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
                sequel: Sequel::default(),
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

pub(crate) enum Settler<'a> {
    /// The worker with the lease, which may be about to write a snapshot as of this entry.
    Holder { snapshot_seq: Option<u64> },
    /// Anybody else. It yields to a worker that renews its lease meanwhile, and may have
    /// withdrawn some of the pending messages.
    Other { tickets: &'a Tickets },
}

pub(crate) fn wait_expired() -> Outcome {
    let message =
        "The client did not answer the turn's pending calls in time. Send a new message to go on.";
    Outcome::Failed(Failure::new(FailureKind::WaitExpired, message))
}

impl Service {
    /// Commits an entry whose last record is the settlement's, together with all that follows from
    /// it: the status, the slot's release, the usage, the webhooks that are owed, and the next turn.
    pub(crate) fn settle<'a>(
        &'a self,
        key: SessionKey,
        before: &'a State,
        mut entry: Entry,
        settlement: &'a Settlement,
        settler: Settler<'a>,
    ) -> BoxFuture<'a, Result<Commit>> {
        Box::pin(async move {
            let Some(turn) = &before.turn else {
                return Ok(Commit::Raced);
            };
            let mut after = State {
                epoch: before.epoch + 1,
                tail: entry.seq,
                ..before.next()
            };
            let tickets = match settler {
                Settler::Holder { snapshot_seq } => {
                    after.snapshot_seq = snapshot_seq.unwrap_or(after.snapshot_seq);
                    &before.pending
                }
                Settler::Other { tickets } => tickets,
            };
            let mut succession = Succession::default();
            match settlement {
                Settlement::End { outcome, usage, .. } => {
                    after.status = Status::after(outcome);
                    after.updated_at = entry.at;
                    after.turn = None;
                    if let Some(total) = &mut after.usage {
                        *total += usage.unwrap_or_default();
                    }
                    let found =
                        self.succession(key, turn, tickets, usage.unwrap_or_default(), &mut after);
                    let Some(found) = found.boxed().await? else {
                        return Ok(Commit::Raced);
                    };
                    succession = found;
                }
                Settlement::Wait(calls) => {
                    after.turn = Some(self.parked(turn, calls, tickets, entry.at).await?)
                }
            }
            if let Some(Body::End { sequel, .. }) =
                entry.records.last_mut().map(|record| &mut record.body)
            {
                *sequel = succession.sequel;
            }

            let mut change = self
                .store
                .change(key, before, &after)
                .append(&entry)
                .unless_pending_changed();
            change = succession.next.iter().fold(change, Change::append);
            change = succession
                .taken
                .into_iter()
                .fold(change, Change::remove_pending);
            change = match succession.slot {
                Some(slot) => change.take_slot(slot),
                None if after.is_active() => change,
                None => change.release_slot(),
            };
            change = match settlement {
                Settlement::End { usage, .. } => {
                    change.count_turn(entry.at, usage.unwrap_or_default())
                }
                Settlement::Wait(_) => change.unless_cancel_requested(),
            };
            if let Settler::Other { .. } = settler {
                change = change.unless_lease_renewed();
            }
            let (deliveries, ()) = tokio::try_join!(
                self.deliveries_owed(key, &entry, settlement.webhook_event()),
                self.store.touch(key, &after).err_into()
            )?;
            let mut messages = Vec::new();
            // A session that serves one request is gone before a webhook could be told of it.
            for delivery in deliveries
                .into_iter()
                .filter(|_| before.expires_at.is_none())
            {
                change = change.put((key.project, delivery.webhook), &delivery);
                let message = QueueMessage::Webhook {
                    project: key.project,
                    webhook: delivery.webhook,
                    delivery: delivery.id,
                };
                messages.push((message, Duration::ZERO));
            }
            if let Some(next) = after.turn.as_ref().filter(|_| after.is_active()) {
                let next = key.turn(next.id);
                messages.push((QueueMessage::Turn(next), Duration::ZERO));
                if next.turn != turn.id {
                    messages.push((
                        QueueMessage::Watchdog(next),
                        self.config().await?.limits.lease(),
                    ));
                }
            }

            if matches!(settlement, Settlement::End { .. }) && self.config().await?.traces.is_some()
            {
                let turn = key.turn(turn.id);
                messages.push((QueueMessage::Trace { turn, failures: 0 }, Duration::ZERO));
            }

            let commit = change.commit().await?;
            if commit == Commit::Done {
                match settlement {
                    Settlement::End { outcome, usage, .. } => {
                        telemetry::turn_ended(turn.id, outcome, usage.unwrap_or_default())
                    }
                    Settlement::Wait(_) => tracing::info!(turn_id = %turn.id, "turn waiting"),
                }
                for entry in [entry].into_iter().chain(succession.next) {
                    self.signals.announce(key, entry);
                }
                self.enqueue(&messages).await;
            }
            Ok(commit)
        })
    }

    /// A steer that is pending ends the wait as it begins, just as it would a moment later.
    async fn parked(
        &self,
        turn: &OpenTurn,
        calls: &[PendingCall],
        tickets: &Tickets,
        now: Time,
    ) -> Result<OpenTurn> {
        if tickets.has(IfRunning::Steer) {
            return Ok(OpenTurn {
                phase: Phase::Queued,
                queued_at: now,
                ..turn.clone()
            });
        }
        let until = now + seconds(self.config().await?.limits.wait_seconds);
        Ok(OpenTurn {
            phase: Phase::Waiting {
                calls: calls.to_vec(),
                until,
            },
            slot: None,
            ..turn.clone()
        })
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
        self.end_with(key, state, outcome, &state.pending).await
    }

    async fn end_with(
        &self,
        key: SessionKey,
        state: &State,
        outcome: Outcome,
        tickets: &Tickets,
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
        self.keep_given_results(key, &fold, &mut records).await?;
        records.push(Record::new(settlement.body()));
        let entry = head.entry(state.epoch + 1, turn.id, self.now(), records);
        self.settle(key, state, entry, &settlement, Settler::Other { tickets })
            .await
    }

    /// The same for a caller that will look at the session again, and so need not know who won.
    pub(crate) async fn try_to_end(
        &self,
        key: SessionKey,
        state: &State,
        outcome: Outcome,
    ) -> Result<()> {
        self.try_to_end_with(key, state, outcome, &state.pending)
            .await
    }

    /// `tickets` are the state's, with any that the caller withdraws.
    pub(crate) async fn try_to_end_with(
        &self,
        key: SessionKey,
        state: &State,
        outcome: Outcome,
        tickets: &Tickets,
    ) -> Result<()> {
        if self.end_with(key, state, outcome, tickets).await? != Commit::Done {
            tracing::debug!("the session changed before its turn could be ended");
        }
        Ok(())
    }
}
