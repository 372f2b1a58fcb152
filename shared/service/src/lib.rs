//! What both APIs, the worker and the sweeper do to sessions. Each rule is written here once.

mod answer;
mod auth;
mod cache;
mod config;
mod error;
mod follow;
mod fork;
mod hints;
mod history;
pub mod lambda;
mod permits;
mod resources;
mod send;
mod sessions;
mod settle;
pub mod telemetry;

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    config::Config,
    id::{KeyId, ProjectId, SessionKey, TurnId},
    resource::QueueMessage,
    time::{Clock, Time},
};
use myelin_store::{Store, queue::Queue, secrets::Secrets, vault::Vault};

pub use auth::Principal;
pub use error::{Error, Result};
pub use follow::{Follower, Next};
pub use fork::Fork;
pub use hints::Channel;
pub use history::EventQuery;
pub use permits::StreamPermit;
pub use resources::{mime_type_of, secret_context};
pub use send::{Idempotency, Message};
pub use sessions::NewSession;

/// What an environment supplies.
pub struct Parts {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub vault: Arc<dyn Vault>,
    pub secrets: Arc<dyn Secrets>,
    pub clock: Clock,
    /// `None` reads the configuration from the table.
    pub config: Option<Config>,
    /// Whether writers wake this process's readers. Without it everything polls, as on Lambda.
    pub hints: bool,
}

pub struct Service {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub vault: Arc<dyn Vault>,
    pub secrets: Arc<dyn Secrets>,
    /// Why no sandbox can start here, once that is known.
    pub sandbox_problem: tokio::sync::SetOnce<Option<String>>,
    /// Cancelled when the process is asked to stop.
    pub stopping: tokio_util::sync::CancellationToken,
    clock: Clock,
    fixed_config: Option<Arc<Config>>,
    stored_config: cache::Cache<(), Arc<Config>>,
    principals: cache::Cache<(ProjectId, KeyId), Principal>,
    hints: Option<hints::Hints>,
    permits: permits::StreamPermits,
}

impl Service {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            store: parts.store,
            queue: parts.queue,
            vault: parts.vault,
            secrets: parts.secrets,
            sandbox_problem: Default::default(),
            stopping: Default::default(),
            clock: parts.clock,
            fixed_config: parts.config.map(Arc::new),
            stored_config: Default::default(),
            principals: Default::default(),
            hints: parts.hints.then(Default::default),
            permits: Default::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Rings for work that is already committed. A failure only delays it: the sweeper finds it anyway.
    pub async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) {
        if let Err(error) = self.queue.enqueue(messages).await {
            tracing::warn!(%error, "a queue message was not rung; the sweeper will follow up");
        }
    }

    /// Rings for a worker now, and for a watchdog once that worker's first lease would have run out.
    async fn enqueue_turn(&self, key: SessionKey, turn: TurnId, config: &Config) {
        let watchdog = (turn_message(key, turn, true), config.limits.lease());
        self.enqueue(&[(turn_message(key, turn, false), Duration::ZERO), watchdog])
            .await;
    }
}

pub fn turn_message(key: SessionKey, turn: TurnId, watchdog: bool) -> QueueMessage {
    QueueMessage::Turn {
        project: key.project,
        session: key.session,
        turn,
        watchdog,
    }
}
