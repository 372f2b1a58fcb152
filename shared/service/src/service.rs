//! What every rule works with: the stores, the clock, and this process's caches.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use myelin_domain::{
    agent::{Agent, AgentVersion},
    config::Config,
    id::{AgentId, ExternalKey, KeyId, OverlayId, ProjectId, SessionId},
    logged::Logged,
    resource::QueueMessage,
    time::{Clock, Time},
};
use myelin_store::{Store, queue::Queue, secrets::Secrets, vault::Vault};
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::{Principal, cache::Cache, open_streams::OpenStreams, signals::SignalHub};

/// Nothing here can go stale: a version never changes, and an agent is kept under the count of
/// changes to its project's agents that was read just before it.
#[derive(Default)]
pub(crate) struct AgentCache {
    pub projects: Mutex<HashSet<ProjectId>>,
    pub newest: Cache<(ProjectId, AgentId, i64), Agent>,
    pub versions: Cache<(ProjectId, AgentId, u32), Arc<AgentVersion>, 64>,
}

/// What an environment supplies.
pub struct Parts {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub vault: Arc<dyn Vault>,
    pub secrets: Arc<dyn Secrets>,
    pub clock: Clock,
    /// `None` reads the configuration from the table.
    pub config: Option<Config>,
    /// Whether this process is the only one, so that its readers and workers need not poll as they do on Lambda.
    pub signals: bool,
}

pub struct Service {
    pub secrets: Arc<dyn Secrets>,
    /// Cancelled when the process is asked to stop.
    pub stopping: CancellationToken,
    pub(crate) store: Store,
    pub(crate) vault: Arc<dyn Vault>,
    /// Why no sandbox can start here, once that is known.
    pub(crate) sandbox_problem: SetOnce<Option<String>>,
    pub(crate) fixed_config: Option<Arc<Config>>,
    pub(crate) stored_config: Cache<(), Arc<Config>>,
    pub(crate) principals: Cache<(ProjectId, KeyId), Principal>,
    pub(crate) agents: AgentCache,
    pub(crate) aliases: Cache<(ProjectId, ExternalKey), SessionId>,
    /// As JSON, which takes far less memory than its tree.
    pub(crate) overlays: Cache<(ProjectId, OverlayId), Arc<[u8]>, 64>,
    pub(crate) signals: SignalHub,
    pub(crate) open_streams: OpenStreams,
    queue: Arc<dyn Queue>,
    clock: Clock,
}

impl Service {
    pub fn new(parts: Parts) -> Arc<Self> {
        Arc::new(Self {
            secrets: parts.secrets,
            stopping: CancellationToken::new(),
            store: parts.store,
            vault: parts.vault,
            sandbox_problem: SetOnce::new(),
            fixed_config: parts.config.map(Arc::new),
            stored_config: Cache::default(),
            principals: Cache::default(),
            agents: AgentCache::default(),
            aliases: Cache::default(),
            overlays: Cache::default(),
            signals: SignalHub::new(parts.signals),
            open_streams: OpenStreams::default(),
            queue: parts.queue,
            clock: parts.clock,
        })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// Says why no sandbox can start here, or that one can. Messages with files wait for this.
    pub fn set_sandbox_problem(&self, problem: Option<String>) {
        self.sandbox_problem
            .set(problem)
            .or_log("the sandbox's state was set twice");
    }

    /// Announces work that is already committed. A failure only delays it: the sweeper finds it anyway.
    pub(crate) async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) {
        let sent = self.queue.enqueue(messages).await;
        sent.or_log("a queue message was not sent; the sweeper will follow up");
    }

    pub(crate) async fn enqueue_now(&self, message: QueueMessage) {
        self.enqueue(&[(message, Duration::ZERO)]).await;
    }
}
