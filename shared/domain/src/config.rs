//! The one TOML document that configures every environment.

use std::{collections::HashSet, time::Duration};

use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

use crate::{hosts::HostRule, model::Model};

pub const MOST_WORKSPACE_MIB: u32 = 4_096;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_model: Option<String>,
    pub delta_interval_ms: u64,
    /// Whether a request that streams its turn also runs it. `None` leaves that to the deployment.
    pub live_turns: Option<bool>,
    /// Private ranges that every project's MCP servers, webhooks and allowed hosts may be in.
    pub outbound_allow: Vec<IpNet>,
    pub models: Vec<Model>,
    pub limits: Limits,
    pub sandbox: Sandbox,
    pub targets: Vec<Target>,
    pub traces: Option<Traces>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_model: None,
            delta_interval_ms: 100,
            live_turns: None,
            outbound_allow: Vec::new(),
            models: vec![Model::scripted()],
            limits: Limits::default(),
            sandbox: Sandbox::default(),
            targets: Vec::new(),
            traces: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub max_steps: u32,
    pub model_stall_seconds: u32,
    pub model_attempts: u32,
    pub stream_seconds: u32,
    pub idle_stream_seconds: u32,
    pub wait_seconds: u32,
    pub worker_attempts: u32,
    pub max_handoffs: u32,
    pub handoff_after_seconds: Option<u32>,
    pub client_stall_seconds: u32,
    pub lease_seconds: u32,
    pub sweep_seconds: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_steps: 100,
            model_stall_seconds: 120,
            model_attempts: 4,
            stream_seconds: 840,
            idle_stream_seconds: 300,
            wait_seconds: 86_400,
            worker_attempts: 5,
            max_handoffs: 100,
            handoff_after_seconds: None,
            client_stall_seconds: 30,
            lease_seconds: 10,
            sweep_seconds: 60,
        }
    }
}

impl Limits {
    pub fn lease(&self) -> Duration {
        seconds(self.lease_seconds)
    }
}

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    pub enabled: bool,
    /// The hosts from which every project's sessions may choose.
    pub allow_hosts: Vec<HostRule>,
    /// Those of them that an environment's `allow_package_managers` opens.
    pub package_hosts: Vec<HostRule>,
    /// What one turn may send and receive.
    pub traffic_mib: u32,
    /// Read only to be refused with advice.
    network: bool,
    pub memory_mib: u32,
    /// For all sandboxes on this machine. Unset, it is half of the machine's.
    pub total_memory_mib: Option<u32>,
    pub processes: u32,
    pub workspace_mib: u32,
    /// The guest's image, where Docker launches it.
    pub image: String,
}

impl Default for Sandbox {
    fn default() -> Self {
        let image = "myelin-sandbox".to_owned();
        Self {
            enabled: true,
            allow_hosts: Vec::new(),
            package_hosts: Vec::new(),
            traffic_mib: 2048,
            network: false,
            memory_mib: 1024,
            total_memory_mib: None,
            processes: 256,
            workspace_mib: 512,
            image,
        }
    }
}

/// A server that Jobs calls may be forwarded to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub url: Url,
    pub token_env: Option<String>,
}

/// Where each turn is sent as OpenTelemetry spans.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traces {
    pub otlp_url: Url,
    /// The secret that holds `name=value,name=value`.
    pub headers_env: Option<String>,
    #[serde(default)]
    pub include_text: bool,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let config = Self::parse_stored(text)?;
        let advice = "`sandbox.network` is gone. Remove it, list the hosts that sandboxes may reach \
            in `sandbox.allow_hosts` ([\"*\"] is every public one), and name them in each session's \
            `sandbox.allow_hosts`";
        match config.sandbox.network {
            true => Err(ConfigError(advice.to_owned())),
            false => Ok(config),
        }
    }

    /// One that an earlier release accepted must still open.
    pub fn parse_stored(text: &str) -> Result<Self, ConfigError> {
        toml::from_str::<Self>(text)
            .map_err(|error| ConfigError(error.to_string()))?
            .checked()
    }

    pub fn checked(self) -> Result<Self, ConfigError> {
        self.problem()
            .map_or(Ok(()), |problem| Err(ConfigError(problem)))?;
        Ok(self)
    }

    fn problem(&self) -> Option<String> {
        let mut ids = HashSet::new();
        if let Some(model) = self.models.iter().find(|model| !ids.insert(&model.id)) {
            return Some(format!("model {:?}: this `id` is used twice", model.id));
        }
        if self.models.is_empty() {
            return Some("`models` is empty: add a [[models]] table".to_owned());
        }
        if let Some(id) = self.default_model.as_ref().filter(|id| !ids.contains(id)) {
            return Some(format!(
                "`default_model` is {id:?}, but no [[models]] table has that `id`"
            ));
        }
        if self
            .traces
            .as_ref()
            .is_some_and(|traces| !matches!(traces.otlp_url.scheme(), "http" | "https"))
        {
            return Some("`traces.otlp_url` must be an http or https URL".to_owned());
        }
        let limits = &self.limits;
        let sandbox = &self.sandbox;
        let ranges = [
            (
                "delta_interval_ms",
                self.delta_interval_ms.try_into().unwrap_or(u32::MAX),
                0,
                10_000,
            ),
            ("limits.max_steps", limits.max_steps, 1, 10_000),
            (
                "limits.model_stall_seconds",
                limits.model_stall_seconds,
                1,
                840,
            ),
            ("limits.model_attempts", limits.model_attempts, 1, 20),
            ("limits.stream_seconds", limits.stream_seconds, 1, 86_400),
            (
                "limits.idle_stream_seconds",
                limits.idle_stream_seconds,
                1,
                86_400,
            ),
            ("limits.wait_seconds", limits.wait_seconds, 1, 365 * 86_400),
            ("limits.worker_attempts", limits.worker_attempts, 1, 100),
            (
                "limits.client_stall_seconds",
                limits.client_stall_seconds,
                1,
                3_600,
            ),
            ("limits.lease_seconds", limits.lease_seconds, 1, 600),
            ("limits.sweep_seconds", limits.sweep_seconds, 1, 3_600),
            ("sandbox.memory_mib", sandbox.memory_mib, 16, 1 << 20),
            (
                "sandbox.total_memory_mib",
                sandbox.total_memory_mib.unwrap_or(64),
                64,
                u32::MAX,
            ),
            ("sandbox.processes", sandbox.processes, 16, 1 << 16),
            ("sandbox.traffic_mib", sandbox.traffic_mib, 1, 1 << 20),
            (
                "sandbox.workspace_mib",
                sandbox.workspace_mib,
                1,
                MOST_WORKSPACE_MIB,
            ),
        ];
        let (name, value, min, max) = ranges
            .into_iter()
            .find(|(_, value, min, max)| value < min || value > max)?;
        Some(format!(
            "`{name}` is {value}; it must be between {min} and {max}"
        ))
    }

    pub fn model(&self, id: &str) -> Option<&Model> {
        self.models.iter().find(|model| model.id == id)
    }

    pub fn default_model(&self) -> &str {
        self.default_model.as_ref().unwrap_or(&self.models[0].id)
    }

    pub fn delta_interval(&self) -> Duration {
        Duration::from_millis(self.delta_interval_ms)
    }
}
