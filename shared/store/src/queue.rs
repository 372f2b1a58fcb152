//! The queues: SQS on AWS, and a channel under `myelin serve`.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::{Client, types::SendMessageBatchRequestEntry};
use myelin_domain::resource::QueueMessage;

use crate::{Error, Result};

/// The longest that SQS can hold a message back. Anything later is left to the sweeper.
pub const MAX_DELAY: Duration = Duration::from_secs(900);

#[async_trait]
pub trait Queue: Send + Sync {
    /// Sends each message after its delay.
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> Result<()>;
}

const BATCH: usize = 10;

/// Each has consumers of its own, so that a backlog in one holds up no other.
pub struct QueueUrls {
    pub turns: String,
    pub takeovers: String,
    pub watchdogs: String,
    pub webhooks: String,
}

impl QueueUrls {
    fn of(&self, message: &QueueMessage) -> &str {
        match message {
            QueueMessage::Turn(_) | QueueMessage::Deleted { .. } | QueueMessage::Erase(_) => {
                &self.turns
            }
            QueueMessage::Takeover(_) => &self.takeovers,
            QueueMessage::Watchdog(_) => &self.watchdogs,
            QueueMessage::Webhook { .. } | QueueMessage::Trace { .. } => &self.webhooks,
        }
    }
}

pub struct Sqs {
    config: aws_config::SdkConfig,
    client: std::sync::OnceLock<Client>,
    urls: QueueUrls,
}

impl Sqs {
    pub fn new(config: &aws_config::SdkConfig, urls: QueueUrls) -> Self {
        Self {
            config: config.clone(),
            client: Default::default(),
            urls,
        }
    }

    /// `batch` is not empty, and is all for one queue.
    async fn send(&self, batch: &[(QueueMessage, Duration)]) -> Result<()> {
        let entries = batch
            .iter()
            .enumerate()
            .filter_map(|(position, (message, delay))| {
                (SendMessageBatchRequestEntry::builder().id(position.to_string()))
                    .message_body(myelin_domain::to_json(message))
                    .delay_seconds(delay.min(&MAX_DELAY).as_secs_f64().ceil() as i32)
                    // On a standard queue a group gives fair queuing, and nothing else.
                    .message_group_id(message.project().to_string())
                    .build()
                    .ok()
            });
        let request = self
            .client
            .get_or_init(|| Client::new(&self.config))
            .send_message_batch()
            .queue_url(self.urls.of(&batch[0].0))
            .set_entries(Some(entries.collect()));
        match request
            .send()
            .await
            .map_err(Error::unavailable)?
            .failed()
            .first()
        {
            Some(failed) => Err(Error::Unavailable(format!(
                "SQS refused a message: {}",
                failed.code()
            ))),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Queue for Sqs {
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> Result<()> {
        let sends: Vec<_> = messages
            .chunk_by(|(one, _), (next, _)| self.urls.of(one) == self.urls.of(next))
            .flat_map(|run| run.chunks(BATCH))
            .map(|batch| self.send(batch))
            .collect();
        futures::future::join_all(sends).await.into_iter().collect()
    }
}
