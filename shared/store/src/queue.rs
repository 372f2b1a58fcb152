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
    /// Sends up to ten messages of one kind, each after its delay.
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> Result<()>;
}

pub struct Sqs {
    config: aws_config::SdkConfig,
    client: std::sync::OnceLock<Client>,
    turns_url: String,
    webhooks_url: String,
}

impl Sqs {
    pub fn new(config: &aws_config::SdkConfig, turns_url: String, webhooks_url: String) -> Self {
        Self {
            config: config.clone(),
            client: Default::default(),
            turns_url,
            webhooks_url,
        }
    }
}

#[async_trait]
impl Queue for Sqs {
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> Result<()> {
        let url = match messages.first() {
            None => return Ok(()),
            Some((QueueMessage::Webhook { .. }, _)) => &self.webhooks_url,
            Some(_) => &self.turns_url,
        };
        let entries = messages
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
            .queue_url(url);
        match request
            .set_entries(Some(entries.collect()))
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
