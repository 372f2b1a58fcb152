//! Webhooks, and their recent deliveries.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    id::{DeliveryId, EventId, SessionId, WebhookId},
    resource::{Attempt, Delivery, DeliveryStatus, Webhook, WebhookEvent},
    time::Time,
};
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, Valid, op};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const ALL_EVENTS: [WebhookEvent; 4] = [
    WebhookEvent::Completed,
    WebhookEvent::Cancelled,
    WebhookEvent::Failed,
    WebhookEvent::Waiting,
];

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookIn {
    #[garde(skip)]
    url: String,
    /// Left out, all four.
    #[garde(length(min = 1))]
    #[schema(min_items = 1)]
    events: Option<Vec<WebhookEvent>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Webhook)]
pub(crate) struct WebhookOut {
    id: WebhookId,
    url: String,
    events: Vec<WebhookEvent>,
    created_at: Time,
    /// What deliveries are signed with. Only in the reply that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

fn show(
    Webhook {
        id,
        url,
        events,
        created_at,
        ..
    }: Webhook,
) -> WebhookOut {
    WebhookOut {
        id,
        url,
        events,
        created_at,
        secret: None,
    }
}

/// Create a webhook
///
/// Deliveries follow the Standard Webhooks scheme, and arrive at least once.
#[utoipa::path(
    post, path = "/v1/webhooks", tag = "webhooks", request_body = WebhookIn,
    responses((status = 201, body = WebhookOut, description = "The new webhook, with its secret")),
)]
pub(crate) async fn create_webhook(
    service: App,
    caller: Caller<op::CreateWebhook>,
    Valid(body): Valid<WebhookIn>,
) -> Result<(StatusCode, Json<WebhookOut>)> {
    crate::urls::check_url(&service, &caller, &body.url).await?;
    let events = ALL_EVENTS
        .into_iter()
        .filter(|event| {
            body.events
                .as_ref()
                .is_none_or(|asked| asked.contains(event))
        })
        .collect();
    let (webhook, secret) = service
        .create_webhook(caller.project.id, body.url, events)
        .await?;
    Ok((
        StatusCode::CREATED,
        Json(WebhookOut {
            secret: Some(secret),
            ..show(webhook)
        }),
    ))
}

/// List webhooks
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", params(PageParams),
    responses((status = 200, body = Page<WebhookOut>, description = "A page of webhooks")),
)]
pub(crate) async fn list_webhooks(
    service: App,
    caller: Caller<op::ReadWebhooks>,
    page: Paging,
) -> Result<Paging> {
    page.docs(&service, caller.project.id, show).await
}

/// Get a webhook
#[utoipa::path(
    get, path = "/v1/webhooks/{webhook_id}", tag = "webhooks", params(("webhook_id" = String, Path)),
    responses((status = 200, body = WebhookOut, description = "The webhook")),
)]
pub(crate) async fn get_webhook(
    service: App,
    caller: Caller<op::ReadWebhooks>,
    Path(id): Path<String>,
) -> Result<Json<WebhookOut>> {
    Ok(Json(show(
        service.require(caller.project.id, "webhook", &id).await?,
    )))
}

/// Delete a webhook
#[utoipa::path(
    delete, path = "/v1/webhooks/{webhook_id}", tag = "webhooks", params(("webhook_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_webhook(
    service: App,
    caller: Caller<op::DeleteWebhook>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service
        .remove::<Webhook>(caller.project.id, "webhook", &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub(crate) struct DeliveryOut {
    /// Sent as `webhook-id`, the same on every attempt.
    id: DeliveryId,
    event_id: EventId,
    event_type: WebhookEvent,
    session_id: SessionId,
    status: DeliveryStatus,
    attempts: Vec<Attempt>,
    created_at: Time,
}

/// List a webhook's deliveries
///
/// Newest first, for about a week.
#[utoipa::path(
    get, path = "/v1/webhooks/{webhook_id}/deliveries", tag = "webhooks", params(("webhook_id" = String, Path), PageParams),
    responses((status = 200, body = Page<DeliveryOut>, description = "A page of deliveries")),
)]
pub(crate) async fn list_deliveries(
    service: App,
    caller: Caller<op::ReadWebhooks>,
    Path(id): Path<String>,
    page: Paging,
) -> Result<Paging> {
    let webhook: Webhook = service.require(caller.project.id, "webhook", &id).await?;
    let show = |Delivery {
                    id,
                    event_id,
                    event_type,
                    session,
                    status,
                    attempts,
                    created_at,
                    ..
                }| DeliveryOut {
        id,
        event_id,
        event_type,
        session_id: session,
        status,
        attempts,
        created_at,
    };
    page.docs(&service, (caller.project.id, webhook.id), show)
        .await
}
