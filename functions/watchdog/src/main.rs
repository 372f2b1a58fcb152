//! Handles the watchdogs' queue.

use myelin_domain::resource::QueueMessage;
use myelin_service::lambda;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let service = &lambda::start().await?;
    lambda::serve_queue(|message, _| async move {
        match message {
            QueueMessage::Watchdog(key) => service.watch_turn(key).await,
            _ => Ok(()),
        }
    })
    .await
}
