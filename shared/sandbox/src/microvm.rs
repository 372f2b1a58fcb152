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
use myelin_outbound::Tls;
use myelin_protocol::{PORT, SECRET_HEADER, VERSION};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Launcher, Opened, Result,
    client::{self, Guest},
};

const LIFETIME_SECONDS: i32 = 8 * 3600;
/// A VM older than this might reach its lifetime in the middle of an invocation, so it is replaced.
const REPLACE_AFTER: Duration = Duration::from_secs(7 * 3600);
const START_PATIENCE: Duration = Duration::from_secs(45);
const WAKE_PATIENCE: Duration = Duration::from_secs(15);

pub struct VmSettings {
    pub image: String,
    pub ingress_connector: String,
    /// Must always be passed: without one a VM can reach the internet.
    pub egress_connector: String,
    pub packages: String,
    /// How long a VM runs with no request, and how long it is then kept suspended.
    pub idle: Duration,
    pub suspended: Duration,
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

    /// Why it has ended, if the control plane is sure that it has. It has no logs, so nothing else can say.
    async fn why_ended(&self, handle: &Handle) -> Option<String> {
        let request = self.client.get_microvm().microvm_identifier(&handle.id);
        match request.send().await.map_err(Aws::from) {
            Ok(vm) => {
                has_ended(vm.state()).then(|| vm.state_reason.unwrap_or("it has ended".to_owned()))
            }
            Err(error @ Aws::ResourceNotFoundException(_)) => Some(error.to_string()),
            Err(error) => {
                tracing::warn!(%error, "a MicroVM's state could not be read");
                None
            }
        }
    }

    /// Quotas are small on a new account, so a refusal is waited out. Suspended VMs count against the
    /// one for memory, and the last of those that are idle now gives way once both of its times are up.
    async fn launch(&self) -> Result<Handle> {
        let secret = uuid::Uuid::from_bytes(std::array::from_fn({
            let random = myelin_domain::random_secret();
            move |i| random[i]
        }));
        let idle = (IdlePolicy::builder().auto_resume_enabled(true))
            .max_idle_duration_seconds(self.settings.idle.as_secs() as i32)
            .suspended_duration_seconds(self.settings.suspended.as_secs() as i32);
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
        let patience = self.settings.idle + self.settings.suspended + Duration::from_secs(60);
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
                    refusal @ (Aws::ThrottlingException(_)
                    | Aws::ServiceQuotaExceededException(_)
                    | Aws::InsufficientCapacityException(_)),
                ) if began.elapsed() < patience => {
                    tracing::warn!(%refusal, "a MicroVM's launch has to wait");
                    tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
                    pause = (pause * 2).min(Duration::from_secs(10));
                }
                Err(error) => return Err(Error::lost(error)),
            }
        }
    }

    /// Ends a VM that does not answer, so that it costs nothing more. `Refused` means that it is gone.
    async fn connect(
        &self,
        handle: &Handle,
        epoch: u64,
        limits: &config::Sandbox,
        patience: Duration,
    ) -> Result<Opened> {
        let began = tokio::time::Instant::now();
        let mut guest = None;
        loop {
            let made = match guest.take() {
                Some(guest) => Ok(guest),
                None => self.guest(handle, epoch, limits).await,
            };
            let why = match made {
                Err(error) => error.to_string(),
                Ok(made) => match made.ready(Duration::from_secs(4)).await {
                    Ok(()) => {
                        return Ok(Opened {
                            sandbox: Arc::new(made),
                            handle: Some(myelin_domain::to_json(handle)),
                        });
                    }
                    Err(Error::Fenced) => return Err(Error::Fenced),
                    Err(error) => {
                        guest = Some(made);
                        error.to_string()
                    }
                },
            };
            // The control plane lags, so for a new VM only a state that is final counts.
            if let Some(reason) = self.why_ended(handle).await {
                return Err(Error::Refused(reason));
            }
            if began.elapsed() > patience {
                // Without a token nothing is known of the VM itself, whose processes may be wanted.
                if guest.is_none() {
                    return Err(Error::Lost(why));
                }
                self.terminate(handle).await?;
                return Err(Error::Refused(why));
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn guest(&self, handle: &Handle, epoch: u64, limits: &config::Sandbox) -> Result<Guest> {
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
                let any = client::http(Tls::Any).build().map_err(Error::lost)?;
                let http1 = client::http(Tls::Http1).build().map_err(Error::lost)?;
                self.http.get_or_init(|| (any, http1)).clone()
            }
        };
        let scheme = if handle.endpoint.contains("://") {
            ""
        } else {
            "https://"
        };
        let origin = format!("{scheme}{}", handle.endpoint.trim_end_matches('/'));
        Ok(Guest {
            http,
            http1,
            origin,
            headers: (&headers).try_into().map_err(Error::lost)?,
            epoch,
            limits: limits.clone(),
            is_proxied: true,
            _socket: None,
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
            } else if self.why_ended(&handle).await.is_none() {
                match self.connect(&handle, epoch, limits, WAKE_PATIENCE).await {
                    Err(Error::Refused(error)) => {
                        tracing::warn!(error, "replacing a MicroVM that does not answer")
                    }
                    opened => return opened,
                }
            }
        }
        match self
            .connect(&self.launch().await?, epoch, limits, START_PATIENCE)
            .await
        {
            Err(Error::Refused(why)) => Err(Error::Lost(why)),
            opened => opened,
        }
    }

    async fn end(&self, _: SessionKey, handle: Option<&str>) -> Result<()> {
        match parse(handle) {
            Some(handle) => self.terminate(&handle).await,
            None => Ok(()),
        }
    }
}
