//! Delivers webhooks, at least once. What is owed was stored with the event; a queue message only says that it is due.

use std::time::Duration;

use myelin_domain::{
    id::{ProjectId, SessionKey},
    resource::{Attempt, Delivery, DeliveryStatus, QueueMessage, Webhook},
    tenant::Project,
    text::causes,
};
use myelin_outbound::Guard;
use myelin_service::{Result, Service, secret_context, telemetry::metrics};
use myelin_store::{Deployment, queue::MAX_DELAY};
use serde_json::json;

/// The waits between attempts, in seconds: about a day in all.
const RETRIES: [u64; 11] = [1, 2, 5, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, 43_200];
const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn handle(service: &Service, message: QueueMessage) -> Result<()> {
    let QueueMessage::Webhook {
        project,
        webhook,
        delivery,
    } = message
    else {
        return Ok(());
    };
    let store = &service.store;
    let owner = (project, webhook);
    let Some(owed) = store.get::<Delivery>(owner, delivery).await? else {
        return Ok(());
    };
    // A doubled queue message is not due; nor is one from a clock that runs ahead, which the sweeper makes good.
    if owed.status != DeliveryStatus::Pending
        || owed.next_at > service.now() + Duration::from_millis(500)
    {
        return Ok(());
    }
    let key = SessionKey {
        project,
        session: owed.session,
    };
    let (target, session, entry) = tokio::try_join!(
        store.get::<Webhook>(project, webhook),
        store.state(key),
        store.entry(key, owed.seq)
    )?;
    let event = session
        .and(entry)
        .and_then(|entry| entry.events(false).next_back());
    let (Some(target), Some((_, event))) = (target, event) else {
        // The webhook or the session was deleted, and nothing of a deleted session may be sent.
        return Ok(store.delete::<Delivery>(owner, delivery).await?);
    };
    let body = json!({"type": owed.event_type, "timestamp": event.created_at, "data": {"session_id": owed.session, "event": event}});
    let attempt = post(service, project, &target, &owed, body.to_string()).await?;

    let mut after = owed.clone();
    let wait = RETRIES
        .get(owed.attempts.len())
        .map(|&seconds| Duration::from_secs(seconds));
    after.status = match (attempt.status_code, wait) {
        (Some(200..300), _) => DeliveryStatus::Delivered,
        (_, Some(_)) => DeliveryStatus::Pending,
        (_, None) => DeliveryStatus::Failed,
    };
    if after.status != DeliveryStatus::Delivered {
        tracing::warn!(project_id = %project, webhook_id = %webhook, status = attempt.status_code, "a webhook was not delivered");
        metrics(&[("WebhookFailures", 1)]);
    }
    let wait = wait.filter(|_| after.status == DeliveryStatus::Pending);
    after.next_at = service.now() + wait.unwrap_or_default();
    after.attempts.push(attempt);
    if store.replace(owner, &owed, &after).await?
        && let Some(wait) = wait.filter(|wait| *wait <= MAX_DELAY)
    {
        service.enqueue(&[(message, wait)]).await;
    }
    Ok(())
}

async fn post(
    service: &Service,
    project: ProjectId,
    target: &Webhook,
    owed: &Delivery,
    body: String,
) -> Result<Attempt> {
    let config = service.config().await?;
    let settings = service.store.get::<Project>(Deployment, project).await?;
    let secret = service
        .vault
        .open(&secret_context(project, target.id), &target.secret)
        .await?;
    let guard = Guard::new(
        config
            .outbound_allow
            .iter()
            .chain(settings.iter().flat_map(|project| &project.outbound_allow)),
    );
    let id = owed.id.to_string();
    let at = service.now();
    let sent = async {
        let signer = standardwebhooks::Webhook::new(&secret).map_err(|error| error.to_string())?;
        let signature = signer
            .sign(&id, at.seconds(), body.as_bytes())
            .map_err(|error| error.to_string())?;
        let (client, url) = guard.client_for(&target.url)?;
        let request = (client
            .post(url)
            .timeout(TIMEOUT)
            .header("content-type", "application/json"))
        .header("webhook-id", id)
        .header("webhook-timestamp", at.seconds())
        .header("webhook-signature", signature);
        request
            .body(body)
            .send()
            .await
            .map_err(|error| causes(&error.without_url()))
    };
    Ok(match sent.await {
        Ok(response) => Attempt {
            at,
            status_code: Some(response.status().as_u16()),
            error: None,
        },
        Err(error) => Attempt {
            at,
            status_code: None,
            error: Some(error),
        },
    })
}
