//! Runs turns. A queue message only says where to look: what happens next is decided from the
//! session's stored state.

mod attachments;
mod deliver;
mod deltas;
mod host;
mod inputs;
mod keeper;
mod run;
mod transfer;
mod turn;
mod workspace;

use std::sync::Arc;

use myelin_domain::{
    id::{SessionKey, TurnId},
    resource::QueueMessage,
    session::State,
};
use myelin_llm::Provider;
use myelin_sandbox::Launcher;
use myelin_service::{Error, Result, Service, StoreError};
use tokio::time::Instant;
use tracing::Instrument;

pub struct Worker {
    pub service: Arc<Service>,
    /// `None` where there is no sandbox. Commands never run without one.
    pub launcher: Option<Arc<dyn Launcher>>,
    pub provider: Arc<dyn Provider>,
}

impl Worker {
    /// `deadline` is when this invocation will be ended from outside. An error asks for the message
    /// to be delivered again.
    pub async fn handle(&self, message: QueueMessage, deadline: Option<Instant>) -> Result<()> {
        let handled = match message {
            QueueMessage::Turn {
                project,
                session,
                turn,
                watchdog,
            } => {
                let span = tracing::info_span!("turn", project_id = %project, session_id = %session, turn_id = %turn);
                let taking_up =
                    self.take_up(SessionKey { project, session }, turn, watchdog, deadline);
                Box::pin(taking_up).instrument(span).await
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

    async fn take_up(
        &self,
        key: SessionKey,
        turn: TurnId,
        is_watchdog: bool,
        deadline: Option<Instant>,
    ) -> Result<()> {
        if is_watchdog && !self.service.watch_turn(key, turn).await? {
            return Ok(());
        }
        if let Some(claim) = self.service.claim_turn(key, turn).await? {
            Box::pin(self.run(claim, deadline)).await;
        }
        Ok(())
    }

    async fn clear_up(&self, key: SessionKey) -> Result<()> {
        let Some(tombstone) = self.service.tombstone(key).await? else {
            return Ok(());
        };
        if let Some(launcher) = &self.launcher {
            let ended = launcher.end(key, tombstone.sandbox.as_deref()).await;
            ended.map_err(StoreError::unavailable)?;
        }
        self.service
            .purge(
                key,
                &State {
                    sandbox: None,
                    ..tombstone
                },
            )
            .await
    }
}
