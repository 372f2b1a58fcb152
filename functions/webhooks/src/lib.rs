//! Delivers webhooks, at least once, and exports traces. A queue message only says that one is due.

mod otlp;
mod spans;
mod traces;

use std::time::Duration;

use myelin_domain::{
    resource::{Attempt, QueueMessage},
    text::causes,
    time::Time,
};
use myelin_outbound::{Guard, Redirects};
use myelin_service::{DueDelivery, Result, Service};
use serde_json::json;

const TIMEOUT: Duration = Duration::from_secs(15);

pub async fn handle(service: &Service, message: QueueMessage) -> Result<()> {
    if let QueueMessage::Trace { turn, failures } = message {
        return traces::export(service, turn, failures).await;
    }
    let QueueMessage::Webhook {
        project,
        webhook,
        delivery,
    } = message
    else {
        return Ok(());
    };
    let Some(due) = service.due_delivery(project, webhook, delivery).await? else {
        return Ok(());
    };
    let guard = Guard::new(&service.reach(project).await?.private_ranges);
    let at = service.now();
    let posted = post(&due, &guard, at).await;
    let attempt = Attempt {
        at,
        status_code: posted.as_ref().ok().copied(),
        error: posted.err(),
    };
    service.record_attempt(due, attempt).await
}

/// The receiver's status, or why there is none.
async fn post(due: &DueDelivery, guard: &Guard, at: Time) -> Result<u16, String> {
    let delivery = due.delivery();
    let mut data = json!({"session_id": delivery.session, "event": due.event});
    if let Some(calls) = &due.pending_calls {
        data["pending_calls"] = json!(calls);
    }
    let body =
        json!({"type": delivery.event_type, "timestamp": due.event.created_at, "data": data})
            .to_string();
    let id = delivery.id.to_string();
    let signer = standardwebhooks::Webhook::new(&due.secret).map_err(|error| error.to_string())?;
    let signature = signer
        .sign(&id, at.seconds(), body.as_bytes())
        .map_err(|error| error.to_string())?;
    let (client, url) = guard.client_for(&due.url, Redirects::None)?;
    let request = client
        .post(url)
        .timeout(TIMEOUT)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", at.seconds())
        .header("webhook-signature", signature);
    let response = request
        .body(body)
        .send()
        .await
        .map_err(|error| causes(&error.without_url()))?;
    Ok(response.status().as_u16())
}
