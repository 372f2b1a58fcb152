//! Runs turns. A queue message only says where to look: what happens next is decided from the session's stored state.

mod claim;
mod host;
mod journal;
mod lease;
mod run;
mod workspace;

use std::sync::Arc;

use myelin_domain::{id::SessionKey, resource::QueueMessage};
use myelin_sandbox::Launcher;
use myelin_service::{Error, Result, Service};
use tokio::time::Instant;
use tracing::Instrument;

pub struct Worker {
    pub service: Arc<Service>,
    /// `None` where there is no sandbox. Commands never run without one.
    pub launcher: Option<Arc<dyn Launcher>>,
    pub llm: myelin_llm::Client,
}

impl Worker {
    /// `deadline` is when this invocation will be ended from outside. An error asks for the queue message to be delivered again.
    pub async fn handle(&self, message: QueueMessage, deadline: Option<Instant>) -> Result<()> {
        let handled = match message {
            QueueMessage::Turn {
                project,
                session,
                turn,
                watchdog,
            } => {
                let span = tracing::info_span!("turn", project_id = %project, session_id = %session, turn_id = %turn);
                Box::pin(self.take_up_turn(
                    SessionKey { project, session },
                    turn,
                    watchdog,
                    deadline,
                ))
                .instrument(span)
                .await
            }
            QueueMessage::Deleted { project, session } => {
                Box::pin(self.clear_up(SessionKey { project, session })).await
            }
            QueueMessage::Webhook { .. } => Ok(()),
        };
        match handled {
            Err(Error::SessionNotFound) => Ok(()),
            other => other,
        }
    }

    async fn clear_up(&self, key: SessionKey) -> Result<()> {
        let tombstone = self
            .service
            .store
            .state_even_hidden(key)
            .await?
            .filter(|state| state.purge_at.is_some());
        let Some(tombstone) = tombstone else {
            return Ok(());
        };
        if let Some(launcher) = &self.launcher {
            let ended = launcher.end(key, tombstone.sandbox.as_deref()).await;
            ended.map_err(myelin_store::Error::unavailable)?;
        }
        self.service
            .purge(
                key,
                &myelin_domain::session::State {
                    sandbox: None,
                    ..tombstone
                },
            )
            .await
    }
}
