//! A whole deployment on one thread and a virtual clock: the real store, routes, worker and sweeper, each invocation
//! a process of its own with its own clock, and faults wherever AWS has them.

pub mod chance;
pub mod client;
pub mod dynamo;
pub mod live;
pub mod model;
mod objects;
pub mod sabotage;
pub mod sandbox;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use futures::FutureExt;
use myelin_domain::{
    config::Config,
    resource::QueueMessage,
    tenant::{Project, Scope},
    time::{Clock, Time},
};
use myelin_local::{EnvSecrets, dynamo::TABLE};
use myelin_service::{Parts, Service, Sweep};
use myelin_store::{Store, queue::Queue, vault::FixedKey};
use myelin_worker::Worker;
use tokio::time::{Instant, sleep};

use self::{
    chance::{chance, millis},
    client::Client,
    dynamo::{Faults, Life, Network},
};

pub struct World {
    pub network: Arc<Network>,
    pub objects: Arc<objects::Memory>,
    pub sandboxes: Arc<sandbox::Sandboxes>,
    pub panics: Mutex<usize>,
    idle_live: Mutex<Vec<live::Environment>>,
    config: Config,
    began: Instant,
}

impl World {
    pub fn new(faults: Faults, config: &str) -> Arc<Self> {
        Arc::new(Self {
            network: Network::new(faults),
            objects: Default::default(),
            sandboxes: Default::default(),
            panics: Mutex::default(),
            idle_live: Mutex::default(),
            config: Config::parse(config).unwrap(),
            began: Instant::now(),
        })
    }

    /// With `Life::Perfect`, the test's own view of what is stored.
    pub fn store(&self, life: Life) -> Store {
        let retries = RetryConfig::standard()
            .with_max_attempts(4)
            .with_initial_backoff(Duration::from_millis(40));
        let retries = retries.with_use_static_exponential_base(true);
        let client = myelin_local::dynamo::client(self.network.connector(life), retries);
        Store::new(client, TABLE.to_owned(), self.objects.clone())
    }

    pub fn process(self: &Arc<Self>, life: Life) -> Arc<Service> {
        let skew = self.network.faults().clock_skew_ms;
        let start = Time(1_800_000_000_000_000 + 1000 * fastrand::i64(-skew..=skew));
        let began = self.began;
        let service = Service::new(Parts {
            store: self.store(life),
            queue: Arc::new(FaultyQueue(self.clone())),
            vault: Arc::new(FixedKey([7; 32])),
            secrets: Arc::new(EnvSecrets {
                admin_key: String::new(),
            }),
            clock: Clock(Arc::new(move || start + began.elapsed())),
            config: Some(self.config.clone()),
            signals: false,
        });
        service.set_sandbox_problem(None);
        service
    }

    pub async fn project(self: &Arc<Self>, max_running_turns: u32) -> (Project, Client) {
        let service = self.process(Life::Perfect);
        let project = Project {
            max_running_turns,
            writes_per_minute: 1 << 30,
            max_open_streams: 1 << 30,
            ..Project::new("test".into(), service.now())
        };
        service.create_project(&project).await.unwrap();
        let (_, key) = service
            .create_key(project.id, None, Scope::ALL.to_vec())
            .await
            .unwrap();
        (
            project,
            Client::new((0..3).map(|_| self.process(Life::Api)).collect(), key),
        )
    }

    /// The whole table.
    pub fn items(&self) -> Vec<serde_json::Value> {
        let mut scan = serde_json::json!({"TableName": TABLE});
        let mut items = Vec::new();
        loop {
            let mut page = self.network.direct("Scan", &scan).1;
            items.append(page["Items"].as_array_mut().unwrap());
            scan["ExclusiveStartKey"] = page["LastEvaluatedKey"].take();
            if scan["ExclusiveStartKey"].is_null() {
                return items;
            }
        }
    }

    pub async fn sweep_every_minute(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(60)).await;
            self.invoke(async |service| drop(service.sweep(Sweep::Routine).await))
                .await;
        }
    }

    /// Runs `work` in a new process, which may die or pause at any call to the store.
    async fn invoke(self: &Arc<Self>, work: impl AsyncFnOnce(Arc<Service>)) {
        let mortal = Arc::<dynamo::Mortal>::default();
        self.until_killed(&mortal, work(self.process(Life::Mortal(mortal.clone()))))
            .await;
    }

    async fn until_killed(&self, mortal: &dynamo::Mortal, work: impl Future<Output = ()>) {
        let work = AssertUnwindSafe(work).catch_unwind();
        if let Some(Err(_)) = mortal.killed.run_until_cancelled(work).await {
            *self.panics.lock().unwrap() += 1;
        }
    }

    /// A queue message whose invocation fails or dies is not delivered again: SQS would take a quarter of an hour.
    async fn deliver(self: Arc<Self>, message: QueueMessage) {
        let invocation = self.invoke(async |service| match message {
            QueueMessage::Webhook { .. } => {
                drop(myelin_webhooks::handle(&service, message).boxed().await)
            }
            QueueMessage::Watchdog(key) => drop(service.watch_turn(key).boxed().await),
            _ => drop(self.worker(service).handle(message, None).boxed().await),
        });
        invocation.await;
    }

    fn worker(&self, service: Arc<Service>) -> Worker {
        Worker {
            service,
            launcher: Some(self.sandboxes.clone()),
            provider: Arc::new(model::Troubled::new(self.network.faults().model_trouble)),
        }
    }
}

struct FaultyQueue(Arc<World>);

#[async_trait]
impl Queue for FaultyQueue {
    async fn enqueue(&self, messages: &[(QueueMessage, Duration)]) -> myelin_store::Result<()> {
        let trouble = self.0.network.faults().queue_trouble;
        sleep(self.0.network.latency()).await;
        for &(message, delay) in messages {
            let copies = if chance(trouble) {
                0
            } else {
                1 + usize::from(chance(trouble))
            };
            for _ in 0..copies {
                let world = self.0.clone();
                let delay = delay
                    + if chance(trouble) {
                        millis(0..20_000)
                    } else {
                        Duration::ZERO
                    };
                tokio::spawn(async move {
                    sleep(delay).await;
                    world.deliver(message).await;
                });
            }
        }
        Ok(())
    }
}
