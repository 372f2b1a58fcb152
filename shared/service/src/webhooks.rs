//! Webhooks, and the schedule of their deliveries. What is owed was stored with its event.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use myelin_domain::{
    event::{Event, Kind},
    id::{DeliveryId, ProjectId, SessionKey, WebhookId},
    limits::PROJECT_WEBHOOKS,
    resource::{Attempt, Delivery, DeliveryStatus, QueueMessage, Webhook, WebhookEvent},
    turn::WaitingCall,
};
use myelin_store::{Versioned, queue::MAX_DELAY};

use crate::{Error, Result, Service, resources::secret_context, telemetry::metrics};

/// The waits between attempts, in seconds: about a day in all.
const RETRIES: [u64; 11] = [1, 2, 5, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, 43_200];

/// All that one attempt needs.
pub struct DueDelivery {
    pub url: String,
    pub secret: String,
    pub event: Event,
    /// Set if the event is a wait.
    pub pending_calls: Option<Vec<WaitingCall>>,
    project: ProjectId,
    owed: Versioned<Delivery>,
}

impl DueDelivery {
    pub fn delivery(&self) -> &Delivery {
        &self.owed.doc
    }
}

impl Service {
    /// The webhook, and the secret that its deliveries are signed with.
    pub async fn create_webhook(
        &self,
        project: ProjectId,
        url: String,
        events: Vec<WebhookEvent>,
    ) -> Result<(Webhook, String)> {
        let id = WebhookId::random();
        let secret = format!("whsec_{}", STANDARD.encode(myelin_domain::random_secret()));
        let sealed = self
            .vault
            .seal(&secret_context(project, id), secret.clone())
            .await?;
        let webhook = Webhook {
            id,
            url,
            events,
            secret: sealed,
            created_at: self.now(),
        };
        // Counted after the write, so that requests that race cannot pass the limit together.
        self.store.put(project, &webhook).await?;
        if self
            .store
            .list::<Webhook>(project, None, PROJECT_WEBHOOKS + 1)
            .await?
            .len()
            > PROJECT_WEBHOOKS
        {
            self.store.delete::<Webhook>(project, id).await?;
            let message =
                format!("A project has at most {PROJECT_WEBHOOKS} webhooks. Delete one first.");
            return Err(Error::Conflict("too_many_webhooks", message));
        }
        Ok((webhook, secret))
    }

    /// `None` if there is nothing to send now.
    pub async fn due_delivery(
        &self,
        project: ProjectId,
        webhook: WebhookId,
        id: DeliveryId,
    ) -> Result<Option<DueDelivery>> {
        let store = &self.store;
        let Some(owed) = store
            .get_versioned::<Delivery>((project, webhook), id)
            .await?
        else {
            return Ok(None);
        };
        // A doubled queue message comes too early. So does one from a clock that runs ahead, which
        // the sweeper makes good.
        let is_early = owed.doc.next_at > self.now() + Duration::from_millis(500);
        if owed.doc.status != DeliveryStatus::Pending || is_early {
            return Ok(None);
        }
        let key = SessionKey {
            project,
            session: owed.doc.session,
        };
        let (target, session, entry) = tokio::try_join!(
            store.get::<Webhook>(project, webhook),
            store.state(key),
            store.entry(key, owed.doc.seq)
        )?;
        let event = entry.and_then(|entry| Event::whole_in(&entry).next_back());
        let (Some(target), Some(state), Some((_, event))) = (target, session, event) else {
            // The webhook or the session was deleted, and nothing of a deleted session may be sent.
            store.delete::<Delivery>((project, webhook), id).await?;
            return Ok(None);
        };
        let secret = self
            .vault
            .open(&secret_context(project, webhook), &target.secret)
            .await?;
        let pending_calls = match &event.kind {
            Kind::Waiting { calls } => Some(
                self.describe_calls(key, &state, calls, owed.doc.seq)
                    .await?,
            ),
            _ => None,
        };
        Ok(Some(DueDelivery {
            url: target.url,
            secret,
            event,
            pending_calls,
            project,
            owed,
        }))
    }

    /// Stores how an attempt went, and schedules the next if there is to be one.
    pub async fn record_attempt(&self, due: DueDelivery, attempt: Attempt) -> Result<()> {
        let DueDelivery {
            project, mut owed, ..
        } = due;
        let delivery = &mut owed.doc;
        let webhook = delivery.webhook;
        let wait = RETRIES
            .get(delivery.attempts.len())
            .map(|&seconds| Duration::from_secs(seconds));
        delivery.status = match (attempt.status_code, wait) {
            (Some(200..300), _) => DeliveryStatus::Delivered,
            (_, Some(_)) => DeliveryStatus::Pending,
            (_, None) => DeliveryStatus::Failed,
        };
        if delivery.status != DeliveryStatus::Delivered {
            let status = attempt.status_code;
            tracing::warn!(project_id = %project, webhook_id = %webhook, status, "a webhook was not delivered");
            metrics(&[("WebhookFailures", 1)]);
        }
        let wait = wait.filter(|_| delivery.status == DeliveryStatus::Pending);
        delivery.next_at = self.now() + wait.unwrap_or_default();
        delivery.attempts.push(attempt);
        let again = QueueMessage::Webhook {
            project,
            webhook,
            delivery: delivery.id,
        };
        if self.store.update((project, webhook), &owed).await?
            && let Some(wait) = wait.filter(|wait| *wait <= MAX_DELAY)
        {
            self.enqueue(&[(again, wait)]).await;
        }
        Ok(())
    }
}
