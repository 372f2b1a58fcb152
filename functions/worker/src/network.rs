//! The turn's network, and the tunnel that gives it to the sandbox.

use std::{io, sync::Arc, time::Duration};

use myelin_agent::Halt;
use myelin_domain::{hosts::in_words, turn::WarningCode};
use myelin_egress::{Authority, Network, Traffic, trusted_roots};
use myelin_outbound::Guard;
use myelin_sandbox::{
    Error, Sandbox,
    protocol::{Ready, Trust},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    transfer::Trouble,
    turn::{Tunnel, Turn, lost},
};

/// Well within the time that the guest holds a connection for a tunnel to come.
const REOPEN_AFTER: Duration = Duration::from_millis(500);

/// A MicroVM's endpoint may break a connection at any time.
async fn keep_open(
    sandbox: Arc<dyn Sandbox>,
    network: Arc<Network>,
    authority: Option<Arc<Authority>>,
) {
    loop {
        match sandbox.tunnel().await {
            Ok(tunnel) => network.serve(tunnel, authority.clone()).await,
            Err(Error::Fenced) => return,
            Err(error) => tracing::warn!(%error, "the sandbox's tunnel could not be opened"),
        }
        tokio::time::sleep(REOPEN_AFTER).await;
    }
}

impl Turn<'_> {
    /// A host that the operator has taken back, or a credential that has gone, is left out with a warning.
    pub async fn prepare_network(&mut self) -> Result<(), Halt> {
        let service = &self.lease.service;
        let project = self.lease.key.project;
        let (reach, opened) = tokio::try_join!(
            service.reach(project),
            service.open_credentials(project, &self.sandbox_settings.credentials)
        )
        .map_err(lost)?;
        let named = self.sandbox_settings.allow_hosts.iter().cloned();
        let (rules, withdrawn): (Vec<_>, Vec<_>) =
            named.partition(|rule| rule.is_within(&reach.hosts));
        if !withdrawn.is_empty() {
            let message = format!(
                "The operator no longer allows these hosts: {}.",
                in_words(&withdrawn)
            );
            self.warn(WarningCode::NetworkUnavailable, message);
        }
        let mut credentials = Vec::new();
        for credential in opened {
            match credential {
                Ok(credential) => credentials.push(credential),
                Err(problem) => self.warn(WarningCode::NetworkUnavailable, problem),
            }
        }
        let traffic = Traffic {
            spent_bytes: self.fold.sandbox.traffic_bytes,
            limit_mib: self.config.sandbox.traffic_mib,
        };
        let guard = Guard::new(&reach.private_ranges);
        self.network = Some(Arc::new(Network::new(rules, guard, &credentials, traffic)));
        Ok(())
    }

    pub fn note_traffic(&mut self) {
        if let Some(spent) = self.network.as_ref().map(|network| network.spent_bytes()) {
            self.note_sandbox(|known| known.traffic_bytes = spent);
        }
    }

    pub async fn connect(
        &self,
        sandbox: &Arc<dyn Sandbox>,
        ready: &Ready,
    ) -> Result<Option<Tunnel>, Trouble> {
        let Some(network) = self.network.clone() else {
            return Ok(None);
        };
        let mut authority = None;
        if network.has_credentials() {
            authority = Some(Arc::new(self.authority(&**sandbox, ready).await?));
        } else if !ready.has_trust {
            sandbox
                .trust(&Trust {
                    pem: trusted_roots(),
                    authority: None,
                })
                .await?;
        }
        let tunnel = tokio::spawn(keep_open(sandbox.clone(), network, authority));
        Ok(Some(AbortOnDropHandle::new(tunnel)))
    }

    /// The one that the sandbox's processes trust already, if there is one.
    async fn authority(&self, sandbox: &dyn Sandbox, ready: &Ready) -> Result<Authority, Trouble> {
        let (service, key) = (&self.lease.service, self.lease.key);
        if let Some(sealed) = &ready.authority
            && let Some(secret) = service.unseal_for(key, sealed).await
            && let Some(authority) = Authority::from_secret(&secret)
        {
            return Ok(authority);
        }
        let authority = Authority::generate().map_err(io::Error::other)?;
        let trust = Trust {
            pem: authority.certificate().map_err(io::Error::other)? + &trusted_roots(),
            authority: Some(service.seal_for(key, authority.secret()).await?),
        };
        sandbox.trust(&trust).await?;
        Ok(authority)
    }
}
