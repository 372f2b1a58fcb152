//! Ending a turn, parking it, and cancelling it.

use std::time::Duration;

use myelin_domain::{
    config::seconds,
    id::{DeliveryId, SessionKey},
    limits::PROJECT_WEBHOOKS,
    log::{Body, Entry, Record, close_open_calls, usage_of},
    resource::{Delivery, DeliveryStatus, QueueMessage, Webhook, WebhookEvent},
    session::{OpenTurn, Phase, State, Status},
    turn::{Failure, FailureKind, Outcome},
};
use myelin_store::Commit;

use crate::{Result, Service, telemetry};

impl Service {
    /// Commits an entry whose last record is `End` or `Waiting`, together with all that follows from it: the status,
    /// the slot's release, the usage and the webhooks that are owed. `by_holder` is true for the lease's holder.
    pub async fn settle(
        &self,
        key: SessionKey,
        before: &State,
        entry: Entry,
        by_holder: bool,
    ) -> Result<Commit> {
        let (Some(turn), Some(last)) = (&before.turn, entry.records.last()) else {
            return Ok(Commit::Raced);
        };
        let mut after = State {
            epoch: before.epoch + 1,
            tail: entry.seq,
            ..before.next()
        };
        let event_type = match &last.body {
            Body::End { outcome, .. } => {
                let (status, event_type) = match outcome {
                    Outcome::Completed(_) => (Status::Complete, WebhookEvent::Completed),
                    Outcome::Cancelled => (Status::Cancelled, WebhookEvent::Cancelled),
                    Outcome::Failed(_) => (Status::Failed, WebhookEvent::Failed),
                };
                after = State {
                    status,
                    updated_at: entry.at,
                    turn: None,
                    ..after
                };
                event_type
            }
            Body::Waiting { calls } => {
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
                WebhookEvent::Waiting
            }
            _ => unreachable!("only an entry that settles its turn is passed here"),
        };

        let mut change = self
            .store
            .change(key, before, &after)
            .append(&entry)
            .release_slot();
        change = match last.body {
            Body::End { usage, .. } => change
                .touch()
                .count_turn(entry.at, usage.unwrap_or_default()),
            _ => change.unless_cancel_requested(),
        };
        if !by_holder {
            change = change.unless_lease_renewed();
        }
        let mut messages = Vec::new();
        let webhooks = self
            .store
            .list::<Webhook>(key.project, None, 2 * PROJECT_WEBHOOKS)
            .await?;
        for webhook in webhooks
            .iter()
            .filter(|webhook| webhook.events.contains(&event_type))
        {
            let delivery = Delivery {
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
            change = change.put((key.project, webhook.id), &delivery);
            messages.push((
                QueueMessage::Webhook {
                    project: key.project,
                    webhook: webhook.id,
                    delivery: delivery.id,
                },
                Duration::ZERO,
            ));
        }

        let commit = change.commit().await?;
        if commit == Commit::Done {
            telemetry::settled(&entry);
            self.announce(key, entry);
            for batch in messages.chunks(10) {
                self.enqueue(batch).await;
            }
        }
        Ok(commit)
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
        let entries = self.load(key, state, state.latest_turn..=head.prev).await?;
        let stored = || entries.iter().flat_map(|entry| &entry.records);
        let mut records = close_open_calls(stored());
        if stored().any(|record| matches!(record.body, Body::SandboxReady { .. })) {
            records.push(Record::new(Body::OutputsLeft));
        }
        records.push(Record::new(Body::End {
            outcome,
            usage: turn.started.then(|| usage_of(stored())),
        }));
        self.settle(
            key,
            state,
            head.entry(state.epoch + 1, turn.id, self.now(), records),
            false,
        )
        .await
    }

    pub async fn expire_wait(&self, key: SessionKey, state: &State) -> Result<Commit> {
        let message = "The client did not answer the turn's pending calls in time. Send a new message to go on.";
        self.end_unheld(
            key,
            state,
            Outcome::Failed(Failure::new(FailureKind::WaitExpired, message)),
        )
        .await
    }

    /// Stops the turn that is open in `state`, and gives the state as the request left it.
    pub async fn cancel(&self, key: SessionKey, mut state: State) -> Result<State> {
        let target = state.turn.as_ref().map(|turn| turn.id);
        // A turn that opens while we race with this one's end is not the one that the caller meant.
        while let Some(turn) = state.turn.as_ref().filter(|turn| Some(turn.id) == target) {
            if turn.phase != Phase::Executing || state.lease_until <= self.now() {
                let _read_again_either_way =
                    self.end_unheld(key, &state, Outcome::Cancelled).await?;
            } else if state.cancel_requested || self.store.request_cancel(key, &state).await? {
                self.nudge_worker(key);
                break;
            }
            state = self.state(key).await?;
        }
        Ok(state)
    }
}
