//! Credentials, and what a session may name of them and of hosts.

use std::collections::HashSet;

use myelin_domain::{
    hosts::Target,
    id::{CredentialId, ProjectId},
    resource::{Credential, OpenCredential},
    settings::SandboxSettings,
    text::quote,
};

use crate::{Error, Principal, Result, Service, resources::secret_context};

impl Service {
    pub async fn create_credential(
        &self,
        project: ProjectId,
        name: String,
        host: Target,
        header: String,
        value: String,
    ) -> Result<Credential> {
        let id = CredentialId::random();
        let now = self.now();
        let credential = Credential {
            id,
            name,
            host,
            header,
            value: self.vault.seal(&secret_context(project, id), value).await?,
            created_at: now,
            updated_at: now,
        };
        self.store.put(project, &credential).await?;
        Ok(credential)
    }

    pub async fn rotate_credential(
        &self,
        project: ProjectId,
        id: &str,
        value: String,
    ) -> Result<Credential> {
        let parsed: CredentialId = id.parse().map_err(|_| Error::missing("credential", id))?;
        let value = self
            .vault
            .seal(&secret_context(project, parsed), value)
            .await?;
        let rotate = |old| Credential {
            value: value.clone(),
            updated_at: self.now(),
            ..old
        };
        self.edit(project, "credential", id, rotate).await
    }

    /// For each id, the credential, or a warning that says why it cannot be used.
    pub async fn open_credentials(
        &self,
        project: ProjectId,
        ids: &[String],
    ) -> Result<Vec<Result<OpenCredential, String>>> {
        let ids: Vec<CredentialId> = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let stored = self.store.get_many::<Credential>(project, &ids).await?;
        let opening = ids
            .into_iter()
            .zip(stored)
            .map(|(id, stored)| self.open_credential(project, id, stored));
        Ok(futures::future::join_all(opening).await)
    }

    async fn open_credential(
        &self,
        project: ProjectId,
        id: CredentialId,
        stored: Option<Credential>,
    ) -> Result<OpenCredential, String> {
        let Credential {
            name,
            host,
            header,
            value,
            ..
        } = stored.ok_or_else(|| format!("The credential {id} was deleted."))?;
        match self.vault.open(&secret_context(project, id), &value).await {
            Ok(value) => Ok(OpenCredential {
                host,
                header,
                value,
            }),
            Err(error) => {
                tracing::error!(%error, credential_id = %id, "a credential could not be decrypted");
                Err(format!(
                    "The credential {} ({id}) could not be decrypted.",
                    quote(&name)
                ))
            }
        }
    }

    pub(crate) async fn check_network(
        &self,
        principal: &Principal,
        sandbox: &SandboxSettings,
    ) -> Result<()> {
        if sandbox.allow_hosts.is_empty() && sandbox.credentials.is_empty() {
            return Ok(());
        }
        let project = principal.project.id;
        let allowed = self.reach(project).await?.hosts;
        if let Some(rule) = sandbox
            .allow_hosts
            .iter()
            .find(|rule| !rule.is_within(&allowed))
        {
            let problem =
                format!("{rule} is not among the hosts that the operator allows this project");
            return Err(Error::invalid("sandbox.allow_hosts", problem));
        }
        let credentials: Vec<Credential> = self
            .require_all(project, "credential", &sandbox.credentials)
            .await?;
        let mut set = HashSet::new();
        for Credential {
            id, host, header, ..
        } in &credentials
        {
            let problem = if !host.is_within(&sandbox.allow_hosts) {
                format!("{id} is for {host}, which is not in sandbox.allow_hosts")
            } else if !set.insert((host, header.to_lowercase())) {
                format!("two of them set {header} for {host}")
            } else {
                continue;
            };
            return Err(Error::invalid("sandbox.credentials", problem));
        }
        Ok(())
    }
}
