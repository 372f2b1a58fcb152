//! What stands in for AWS under `myelin serve`: DynamoDB in process, objects on disk, a channel for the queue, and a
//! private folder that holds them.

mod disk;
pub mod dynamo;
mod folder;
mod reserve;

use std::time::Duration;

use async_trait::async_trait;
use myelin_domain::{resource::QueueMessage, same_secret};
use myelin_store::{Result, queue::Queue, secrets::Secrets};
use tokio::sync::mpsc;

pub use disk::Disk;
pub use folder::DataFolder;

/// Messages that are on their way are lost with the process; a sweep at the next start replaces them.
pub struct LocalQueue(pub mpsc::UnboundedSender<QueueMessage>);

#[async_trait]
impl Queue for LocalQueue {
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> Result<()> {
        for &(message, delay) in messages {
            let sender = self.0.clone();
            if delay.is_zero() {
                sender
                    .send(message)
                    .map_err(myelin_store::Error::unavailable)?;
            } else {
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    sender.send(message)
                });
            }
        }
        Ok(())
    }
}

/// Providers' keys come from the environment, which no sandbox can see.
pub struct EnvSecrets {
    pub admin_key: String,
}

#[async_trait]
impl Secrets for EnvSecrets {
    async fn is_admin_key(&self, presented: &str) -> Result<bool> {
        Ok(same_secret(&self.admin_key, presented))
    }

    async fn named(&self, name: &str) -> Result<Option<String>> {
        Ok(std::env::var(name).ok())
    }
}
