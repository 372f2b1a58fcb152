//! Environments, and the sandbox that one gives a session.

use myelin_domain::{
    environment::{Environment, Networking},
    id::ProjectId,
    settings::SandboxSettings,
};

use crate::{Principal, Result, Service};

impl Service {
    pub async fn create_environment(
        &self,
        principal: &Principal,
        environment: &Environment,
    ) -> Result<()> {
        self.check_environment(principal, environment).await?;
        Ok(self.store.put(principal.project.id, environment).await?)
    }

    pub async fn update_environment(
        &self,
        principal: &Principal,
        id: &str,
        edit: impl Fn(Environment) -> Result<Environment>,
    ) -> Result<Environment> {
        let project = principal.project.id;
        loop {
            let mut stored = self.require_versioned(project, "environment", id).await?;
            stored.doc = Environment {
                updated_at: self.now(),
                ..edit(stored.doc)?
            };
            self.check_environment(principal, &stored.doc).await?;
            if self.store.update(project, &stored).await? {
                return Ok(stored.doc);
            }
        }
    }

    async fn check_environment(
        &self,
        principal: &Principal,
        environment: &Environment,
    ) -> Result<()> {
        let sandbox = self
            .sandbox_in(
                principal.project.id,
                environment,
                SandboxSettings::default(),
            )
            .await?;
        self.check_network(principal, &sandbox).await
    }

    /// An agent's own sandbox, with what the environment says in place of that.
    pub async fn sandbox_in(
        &self,
        project: ProjectId,
        environment: &Environment,
        mut sandbox: SandboxSettings,
    ) -> Result<SandboxSettings> {
        let steps: Vec<_> = environment
            .packages
            .setup()
            .into_iter()
            .chain(sandbox.setup)
            .collect();
        sandbox.setup = (!steps.is_empty()).then(|| steps.join(" || exit\n"));
        let Some(networking) = &environment.networking else {
            return Ok(sandbox);
        };
        let allowed = self.reach(project).await?.hosts;
        sandbox.allow_hosts = match networking {
            Networking::Unrestricted => allowed,
            Networking::Limited {
                allowed_hosts,
                allow_package_managers,
                ..
            } => {
                let mut hosts = allowed_hosts.clone().unwrap_or_default();
                if *allow_package_managers == Some(true) {
                    let config = self.config().await?;
                    let registries = config.sandbox.package_hosts.iter();
                    hosts.extend(registries.filter(|rule| rule.is_within(&allowed)).cloned());
                }
                hosts
            }
        };
        Ok(sandbox)
    }
}
