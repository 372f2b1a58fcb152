//! The backstop for every queue message that was lost: it rings again for stranded turns and webhooks, ends waits that nobody
//! answered, and purges deleted sessions.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    id::SessionKey,
    resource::{Delivery, QueueMessage},
    session::Phase,
    time::Time,
    turn::Outcome,
};
use myelin_service::{Result, Service, turn_message};
use myelin_store::{Due, queue::MAX_DELAY};

const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// Leaves alone what the queue is probably about to handle.
    Routine,
    /// After a start with an empty queue: every queue message that was on its way is known to be lost.
    AfterRestart,
}

/// One failure does not stop the rest; the first is reported at the end.
pub async fn sweep(service: &Service, kind: Sweep) -> Result<()> {
    let horizon = service.now()
        + if kind == Sweep::AfterRestart {
            MAX_DELAY
        } else {
            Duration::ZERO
        };
    let due: Vec<_> = service.store.due(horizon).try_collect().await?;
    // Purges come last, since one large session can use up the whole invocation.
    let looked = futures::stream::iter(due)
        .map(|due| look_at(service, due, kind))
        .buffer_unordered(AT_ONCE);
    let looked: Vec<_> = looked.collect().await;
    let purge = async |found: Result<Option<SessionKey>>| {
        let Some(key) = found? else { return Ok(()) };
        match service
            .store
            .state_even_hidden(key)
            .await?
            .filter(|state| state.purge_at.is_some())
        {
            Some(tombstone) => service.purge(key, &tombstone).await,
            None => Ok(()),
        }
    };
    let purged: Vec<_> = futures::stream::iter(looked)
        .map(purge)
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    purged.into_iter().collect()
}

/// Gives the session back if it is to be purged.
async fn look_at(service: &Service, due: Due, kind: Sweep) -> Result<Option<SessionKey>> {
    let now = service.now();
    let key = match due {
        Due::Session(key) => key,
        Due::Delivery(project, webhook, delivery) => {
            if let Some(owed) = service
                .store
                .get::<Delivery>((project, webhook), delivery)
                .await?
            {
                service
                    .enqueue(&[(
                        QueueMessage::Webhook {
                            project,
                            webhook,
                            delivery,
                        },
                        owed.next_at.since(now),
                    )])
                    .await;
            }
            return Ok(None);
        }
    };
    let Some(state) = service.store.state_even_hidden(key).await? else {
        return Ok(None);
    };
    if let Some(purge_at) = state.purge_at {
        // Only the worker may end a MicroVM. A fork that is being built has none, and its time is far off.
        if state.sandbox.is_some() {
            service
                .enqueue(&[(
                    QueueMessage::Deleted {
                        project: key.project,
                        session: key.session,
                    },
                    Duration::ZERO,
                )])
                .await;
        }
        return Ok((purge_at <= now || kind == Sweep::AfterRestart).then_some(key));
    }
    let Some(turn) = &state.turn else {
        return Ok(None);
    };
    let lease = service.config().await?.limits.lease();
    let overdue = |since: Time| kind == Sweep::AfterRestart || since + lease <= now;
    match turn.phase {
        Phase::Waiting { until, .. } if until <= now => {
            let _raced_or_done = service.expire_wait(key, &state).await?;
        }
        Phase::Waiting { until, .. } => {
            service
                .enqueue(&[(turn_message(key, turn.id, true), until.since(now))])
                .await
        }
        // Under a backlog every sweep comes here, and each watchdog would live as long as the turn.
        Phase::Queued if overdue(turn.queued_at) => {
            service
                .enqueue(&[(turn_message(key, turn.id, false), Duration::ZERO)])
                .await
        }
        // Every worker may be busy, and this needs none.
        Phase::Executing if state.cancel_requested && state.lease_until <= now => {
            let _or_else_next_time = service.end_unheld(key, &state, Outcome::Cancelled).await?;
        }
        Phase::Executing if overdue(state.lease_until) => {
            service
                .enqueue(&[(turn_message(key, turn.id, true), Duration::ZERO)])
                .await
        }
        Phase::Queued | Phase::Executing => {}
    }
    Ok(None)
}
