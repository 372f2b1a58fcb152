//! Runs turns. A queue message only says where to look: what happens next is decided from the
//! session's stored state.

mod attachments;
mod deliver;
mod deltas;
mod host;
mod inputs;
mod keeper;
pub mod lambda;
mod launch;
mod layers;
mod memory;
mod network;
mod prepare;
mod run;
mod save;
mod setup;
mod transfer;
mod turn;

use std::sync::Arc;

use futures::FutureExt;
use myelin_domain::{
    id::{SessionKey, TurnKey},
    resource::QueueMessage,
    session::State,
};
use myelin_llm::Provider;
use myelin_sandbox::Launcher;
use myelin_service::{Claim, Error, Result, Runner, Service, StoreError};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

pub struct Worker {
    pub service: Arc<Service>,
    /// `None` where there is no sandbox. Commands never run without one.
    pub launcher: Option<Arc<dyn Launcher>>,
    pub provider: Arc<dyn Provider>,
}

fn span_of(TurnKey { session: key, turn }: TurnKey) -> Span {
    tracing::info_span!("turn", project_id = %key.project, session_id = %key.session, turn_id = %turn)
}

impl Worker {
    /// `deadline` is when this invocation will be ended from outside. An error asks for the message
    /// to be delivered again.
    pub async fn handle(&self, message: QueueMessage, deadline: Option<Instant>) -> Result<()> {
        let handled = match message {
            QueueMessage::Turn(key) | QueueMessage::Takeover(key) => {
                Box::pin(self.take_up(key, deadline))
                    .instrument(span_of(key))
                    .await
            }
            QueueMessage::Deleted { project, session } => {
                Box::pin(self.clear_up(SessionKey { project, session })).await
            }
            QueueMessage::Erase(user) => {
                self.service
                    .erase(user, |key| self.clear_up(key))
                    .boxed()
                    .await
            }
            QueueMessage::Watchdog(_)
            | QueueMessage::Webhook { .. }
            | QueueMessage::Trace { .. } => Ok(()),
        };
        match handled {
            Err(Error::SessionNotFound) => Ok(()),
            other => other,
        }
    }

    /// Lets this process's requests run the turns that they start, among `tasks`.
    pub fn runner(self: Arc<Self>, is_on_by_default: bool, tasks: TaskTracker) -> Arc<Runner> {
        let run = move |claim: Claim, deadline| {
            let worker = self.clone();
            let span = span_of(claim.lease.key.turn(claim.lease.turn));
            async move { worker.run(claim, deadline).await }
                .instrument(span)
                .boxed()
        };
        Arc::new(Runner {
            run: Box::new(run),
            is_on_by_default,
            tasks,
        })
    }

    async fn take_up(&self, key: TurnKey, deadline: Option<Instant>) -> Result<()> {
        if let Some(claim) = self.service.claim_turn(key).await? {
            self.run(claim, deadline).boxed().await;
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
