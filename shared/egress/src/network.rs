//! What a turn may reach, with which credentials, and how much it has moved.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
};

use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use myelin_domain::{
    hosts::{HostRule, Target},
    limits::MIB,
    resource::OpenCredential,
};
use myelin_outbound::{Guard, Redirects, Tls, spellings};
use tokio::sync::Semaphore;

use crate::{denial::Denial, mask::Mask};

const NOTED_DENIALS: usize = 5;
/// A reply that is relayed can hold 2 MiB of buffers. More wait their turn.
const RELAYS: usize = 24;

pub struct Traffic {
    pub spent_bytes: u64,
    pub limit_mib: u32,
}

/// The credentials of one host.
pub(crate) struct Secrets {
    pub headers: HeaderMap,
    pub mask: Arc<Mask>,
}

pub struct Network {
    rules: Vec<HostRule>,
    pub(crate) guard: Guard,
    pub(crate) secrets: HashMap<Target, Secrets>,
    spent_bytes: AtomicU64,
    limit_mib: u32,
    denials: Mutex<Vec<String>>,
    pub(crate) relays: Arc<Semaphore>,
    client: OnceLock<Result<reqwest::Client, String>>,
}

impl Secrets {
    fn of(credentials: &[&OpenCredential]) -> Self {
        let header = |credential: &&OpenCredential| {
            let mut value = HeaderValue::from_str(&credential.value).ok()?;
            value.set_sensitive(true);
            Some((credential.header.parse::<HeaderName>().ok()?, value))
        };
        let forms = credentials
            .iter()
            .flat_map(|each| spellings(&each.header, &each.value));
        Self {
            headers: credentials.iter().filter_map(header).collect(),
            mask: Arc::new(Mask::of(forms.collect())),
        }
    }
}

impl Network {
    pub fn new(
        rules: Vec<HostRule>,
        guard: Guard,
        credentials: &[OpenCredential],
        traffic: Traffic,
    ) -> Self {
        let mut by_host = HashMap::<_, Vec<_>>::new();
        for credential in credentials {
            by_host
                .entry(&credential.host)
                .or_default()
                .push(credential);
        }
        let secrets = by_host
            .into_iter()
            .map(|(host, own)| (host.clone(), Secrets::of(&own)));
        Self {
            rules,
            guard,
            secrets: secrets.collect(),
            spent_bytes: traffic.spent_bytes.into(),
            limit_mib: traffic.limit_mib,
            denials: Mutex::default(),
            relays: Semaphore::new(RELAYS).into(),
            client: OnceLock::new(),
        }
    }

    pub fn rules(&self) -> &[HostRule] {
        &self.rules
    }

    pub fn has_credentials(&self) -> bool {
        !self.secrets.is_empty()
    }

    pub fn spent_bytes(&self) -> u64 {
        self.spent_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn spend(&self, bytes: usize) -> Result<(), Denial> {
        let spent = self.spent_bytes.fetch_add(bytes as u64, Ordering::Relaxed) + bytes as u64;
        let limit = self.limit_mib;
        match spent > u64::from(limit) * MIB as u64 {
            true => Err(Denial::forbidden(format!(
                "this turn has used its {limit} MiB of traffic"
            ))),
            false => Ok(()),
        }
    }

    /// Comes before a name is resolved, since a lookup can carry data too.
    pub(crate) fn admit(&self, target: &Target) -> Result<(), Denial> {
        if !target.is_within(&self.rules) {
            let message = format!("{target} is not among this session's allowed hosts");
            return Err(Denial::forbidden(message));
        }
        self.spend(0)?;
        let checked = self.guard.check_host(&target.host);
        checked.map_err(|refusal| Denial::forbidden(refusal.to_string()))
    }

    pub(crate) fn client(&self) -> Result<&reqwest::Client, Denial> {
        let build = || {
            let builder = self.guard.client(Tls::Http1, Redirects::None);
            builder.build().map_err(|error| error.to_string())
        };
        self.client
            .get_or_init(build)
            .as_ref()
            .map_err(Denial::bad_gateway)
    }

    fn denials(&self) -> MutexGuard<'_, Vec<String>> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn note(&self, denial: &Denial) {
        let mut denials = self.denials();
        if denials.len() < NOTED_DENIALS && !denials.contains(&denial.message) {
            denials.push(denial.message.clone());
        }
    }

    /// The first few things that commands were denied since this was last asked. Many programs hide
    /// a proxy's reply.
    pub fn take_denials(&self) -> Vec<String> {
        std::mem::take(&mut self.denials())
    }
}
