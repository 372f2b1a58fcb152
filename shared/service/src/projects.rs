//! Projects, and what they may reach.

use ipnet::IpNet;
use myelin_domain::{hosts::HostRule, id::ProjectId, tenant::Project};
use myelin_store::Deployment;

use crate::{Result, Service};

/// What the operator has opened to a project.
pub struct Reach {
    pub private_ranges: Vec<IpNet>,
    /// From which its sessions may choose.
    pub hosts: Vec<HostRule>,
}

impl Service {
    pub async fn create_project(&self, project: &Project) -> Result<()> {
        Ok(self.store.put(Deployment, project).await?)
    }

    pub async fn project(&self, id: &str) -> Result<Project> {
        self.require(Deployment, "project", id).await
    }

    pub async fn update_project(
        &self,
        id: &str,
        edit: impl Fn(Project) -> Project,
    ) -> Result<Project> {
        let project = self.edit(Deployment, "project", id, edit).await?;
        self.forget_principals();
        Ok(project)
    }

    /// As stored just now.
    pub async fn reach(&self, project: ProjectId) -> Result<Reach> {
        let config = self.config().await?;
        let mut reach = Reach {
            private_ranges: config.outbound_allow.clone(),
            hosts: config.sandbox.allow_hosts.clone(),
        };
        if let Some(project) = self.store.get::<Project>(Deployment, project).await? {
            reach.private_ranges.extend(project.outbound_allow);
            reach.hosts.extend(project.allow_hosts);
        }
        Ok(reach)
    }
}
