//! One Lambda MicroVM per session, with no role and a sealed network.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use aws_sdk_lambdamicrovms::{
    Client, Error as Aws,
    types::{IdlePolicy, Logging, LoggingDisabled, MicrovmState, PortSpecification},
};
use myelin_domain::{config, id::SessionKey};
use myelin_protocol::{PORT, SECRET_HEADER, VERSION};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Launcher, Opened, Result,
    client::{self, Guest},
};

const LIFETIME_SECONDS: i32 = 8 * 3600;
/// A VM older than this might reach its lifetime in the middle of an invocation, so it is replaced.
const REPLACE_AFTER: Duration = Duration::from_secs(7 * 3600);
const SUSPEND_AFTER_SECONDS: i32 = 120;
const END_SUSPENDED_AFTER_SECONDS: i32 = 3600;
const LAUNCH_PATIENCE: Duration = Duration::from_secs(90);
const WAKE_PATIENCE: Duration = Duration::from_secs(15);

pub struct VmSettings {
    pub image: String,
    pub ingress_connector: String,
    /// Must always be passed: without one a VM can reach the internet.
    pub egress_connector: String,
    pub packages: String,
}

pub struct MicroVms {
    client: Client,
    /// A client for any version of HTTP, and one for 1.1.
    http: OnceLock<(reqwest::Client, reqwest::Client)>,
    settings: VmSettings,
}

/// The secret is of no use without a proxy token, which only the worker's role can make.
#[derive(Serialize, Deserialize)]
struct Handle {
    id: String,
    endpoint: String,
    secret: String,
    started: u64,
    /// The version of the protocol that its guest speaks.
    #[serde(default)]
    protocol: u32,
}

fn has_ended(state: &MicrovmState) -> bool {
    matches!(state, MicrovmState::Terminating | MicrovmState::Terminated)
}

fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl MicroVms {
    pub fn new(config: &aws_config::SdkConfig, settings: VmSettings) -> Self {
        let timeouts = aws_config::timeout::TimeoutConfig::builder()
            .operation_attempt_timeout(Duration::from_secs(30));
        let config =
            aws_sdk_lambdamicrovms::config::Builder::from(config).timeout_config(timeouts.build());
        Self {
            client: Client::from_conf(config.build()),
            http: OnceLock::new(),
            settings,
        }
    }

    async fn is_alive(&self, handle: &Handle) -> Result<bool> {
        match self
            .client
            .get_microvm()
            .microvm_identifier(&handle.id)
            .send()
            .await
            .map_err(Aws::from)
        {
            Ok(vm) => Ok(!has_ended(vm.state())),
            Err(Aws::ResourceNotFoundException(_)) => Ok(false),
            Err(error) => Err(Error::lost(error)),
        }
    }

    /// Launch quotas are small on a new account, so a refusal for quota is waited out.
    async fn launch(&self) -> Result<Handle> {
        let secret = uuid::Uuid::from_bytes(std::array::from_fn({
            let random = myelin_domain::random_secret();
            move |i| random[i]
        }));
        let idle = (IdlePolicy::builder().auto_resume_enabled(true))
            .max_idle_duration_seconds(SUSPEND_AFTER_SECONDS)
            .suspended_duration_seconds(END_SUSPENDED_AFTER_SECONDS);
        let request = (self
            .client
            .run_microvm()
            .image_identifier(&self.settings.image))
        .ingress_network_connectors(&self.settings.ingress_connector)
        .egress_network_connectors(&self.settings.egress_connector)
        .idle_policy(idle.build().map_err(Error::lost)?)
        .maximum_duration_in_seconds(LIFETIME_SECONDS)
        .logging(Logging::Disabled(LoggingDisabled::builder().build()))
        .run_hook_payload(secret.to_string())
        .client_token(uuid::Uuid::new_v4().to_string());
        let began = tokio::time::Instant::now();
        let mut pause = Duration::from_millis(400);
        loop {
            match request.clone().send().await.map_err(Aws::from) {
                Ok(vm) => {
                    let secret = secret.to_string();
                    let started = since_epoch().as_secs();
                    return Ok(Handle {
                        id: vm.microvm_id,
                        endpoint: vm.endpoint,
                        secret,
                        started,
                        protocol: VERSION,
                    });
                }
                Err(
                    Aws::ThrottlingException(_)
                    | Aws::ServiceQuotaExceededException(_)
                    | Aws::InsufficientCapacityException(_),
                ) if began.elapsed() < LAUNCH_PATIENCE => {
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                    pause = (pause * 2).min(Duration::from_secs(10));
                }
                Err(error) => return Err(Error::lost(error)),
            }
        }
    }

    /// Ends a VM that does not answer, so that it costs nothing more. It has no logs, so its state's reason is all
    /// that can say why.
    async fn connect(
        &self,
        handle: &Handle,
        epoch: u64,
        limits: &config::Sandbox,
        patience: Duration,
    ) -> Result<Opened> {
        let began = tokio::time::Instant::now();
        loop {
            let why = match self.reach(handle, epoch, limits).await {
                Err(Error::Lost(why)) => why,
                reached => return reached,
            };
            // The control plane lags, so for a new VM only a state that is final counts.
            let vm = self
                .client
                .get_microvm()
                .microvm_identifier(&handle.id)
                .send()
                .await
                .ok();
            if vm.as_ref().is_some_and(|vm| has_ended(vm.state())) || began.elapsed() > patience {
                self.terminate(handle).await?;
                return Err(Error::Lost(
                    vm.and_then(|vm| vm.state_reason).unwrap_or(why),
                ));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn reach(&self, handle: &Handle, epoch: u64, limits: &config::Sandbox) -> Result<Opened> {
        let request = self
            .client
            .create_microvm_auth_token()
            .microvm_identifier(&handle.id)
            .expiration_in_minutes(60);
        let request = request.allowed_ports(PortSpecification::Port(PORT.into()));
        let mut headers = request.send().await.map_err(Error::lost)?.auth_token;
        headers.insert(SECRET_HEADER.to_owned(), handle.secret.clone());
        let (http, http1) = match self.http.get() {
            Some(clients) => clients.clone(),
            None => {
                let any = client::http().build().map_err(Error::lost)?;
                let http1 = client::http().http1_only().build().map_err(Error::lost)?;
                self.http.get_or_init(|| (any, http1)).clone()
            }
        };
        let scheme = if handle.endpoint.contains("://") {
            ""
        } else {
            "https://"
        };
        let origin = format!("{scheme}{}", handle.endpoint.trim_end_matches('/'));
        let guest = Guest {
            http,
            http1,
            origin,
            headers: (&headers).try_into().map_err(Error::lost)?,
            epoch,
            limits: limits.clone(),
            _socket: None,
        };
        guest.ready(Duration::from_secs(4)).await?;
        Ok(Opened {
            sandbox: Arc::new(guest),
            handle: Some(myelin_domain::to_json(handle)),
        })
    }

    async fn terminate(&self, handle: &Handle) -> Result<()> {
        match self
            .client
            .terminate_microvm()
            .microvm_identifier(&handle.id)
            .send()
            .await
            .map_err(Aws::from)
        {
            Ok(_)
            | Err(
                Aws::ResourceNotFoundException(_)
                | Aws::ConflictException(_)
                | Aws::ValidationException(_),
            ) => Ok(()),
            Err(error) => Err(Error::lost(error)),
        }
    }
}

fn parse(handle: Option<&str>) -> Option<Handle> {
    serde_json::from_str(handle?).ok()
}

#[async_trait]
impl Launcher for MicroVms {
    async fn inventory(&self) -> std::result::Result<String, String> {
        Ok(self.settings.packages.clone())
    }

    async fn open(
        &self,
        _: SessionKey,
        handle: Option<&str>,
        epoch: u64,
        limits: &config::Sandbox,
    ) -> Result<Opened> {
        if let Some(handle) = parse(handle) {
            let is_old = since_epoch() > Duration::from_secs(handle.started) + REPLACE_AFTER;
            if is_old || handle.protocol != VERSION {
                self.terminate(&handle).await?;
            } else if self.is_alive(&handle).await? {
                match self.connect(&handle, epoch, limits, WAKE_PATIENCE).await {
                    Err(Error::Lost(error)) => {
                        tracing::warn!(error, "replacing a MicroVM that does not answer")
                    }
                    opened => return opened,
                }
            }
        }
        self.connect(&self.launch().await?, epoch, limits, LAUNCH_PATIENCE / 2)
            .await
    }

    async fn end(&self, _: SessionKey, handle: Option<&str>) -> Result<()> {
        match parse(handle) {
            Some(handle) => self.terminate(&handle).await,
            None => Ok(()),
        }
    }
}
