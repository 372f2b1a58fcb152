//! Projects, what they may reach, and what they have used.

use ipnet::IpNet;
use myelin_domain::{id::ProjectId, tenant::Project, time::Date};
use myelin_store::{DailyUsage, Deployment};

use crate::{Error, Result, Service};

impl Service {
    pub async fn create_project(&self, project: &Project) -> Result<()> {
        Ok(self.store.put(Deployment, project).await?)
    }

    pub async fn project(&self, id: &str) -> Result<Project> {
        self.require(Deployment, "project", id).await
    }

    /// Applies `edit` to the project as it is, again if somebody else's edit lands first.
    pub async fn update_project(
        &self,
        id: &str,
        edit: impl Fn(Project) -> Project,
    ) -> Result<Project> {
        let missing = || Error::missing("project", id);
        let id = id.parse().map_err(|_| missing())?;
        loop {
            let mut stored = self
                .store
                .get_versioned::<Project>(Deployment, id)
                .await?
                .ok_or_else(missing)?;
            stored.doc = edit(stored.doc);
            if self.store.update(Deployment, &stored).await? {
                self.forget_principals();
                return Ok(stored.doc);
            }
        }
    }

    /// The private ranges that the project's MCP and webhook URLs may reach, as stored just now.
    pub async fn outbound_allow(&self, project: ProjectId) -> Result<Vec<IpNet>> {
        let mut ranges = self.config().await?.outbound_allow.clone();
        let project = self.store.get::<Project>(Deployment, project).await?;
        ranges.extend(
            project
                .into_iter()
                .flat_map(|project| project.outbound_allow),
        );
        Ok(ranges)
    }

    /// By day and model, both dates included.
    pub async fn usage(&self, project: ProjectId, from: Date, to: Date) -> Result<Vec<DailyUsage>> {
        Ok(self.store.usage(project, from, to).await?)
    }
}
