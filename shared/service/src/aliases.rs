//! Finding a session by its client's own id for it.

use std::time::Duration;

use myelin_domain::{
    id::{ExternalKey, ProjectId, SessionId, SessionKey},
    session::Alias,
};

use crate::{Error, Principal, Result, Service};

impl Service {
    /// Gives what `read` finds in that session. A deleted session stays deleted, so the one that an id
    /// led to before is still the right one if `read` finds it at all.
    pub async fn by_external_id<T, F>(
        &self,
        principal: &Principal,
        external_id: &str,
        read: impl Fn(SessionKey) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let project = principal.project.id;
        let id = ExternalKey::derived(external_id);
        let find = |age| {
            self.aliases
                .get((project, id), age, self.alias(project, id))
        };
        let known = find(Duration::MAX).await?;
        match async { read(principal.session(known)?).await }.await {
            Err(Error::SessionNotFound) => {
                read(principal.session(find(Duration::ZERO).await?)?).await
            }
            found => found,
        }
    }

    async fn alias(&self, project: ProjectId, id: ExternalKey) -> Result<SessionId> {
        let alias = self.store.get::<Alias>(project, id).await?;
        Ok(alias.ok_or(Error::SessionNotFound)?.session)
    }

    pub(crate) async fn require_free(&self, project: ProjectId, external_id: &str) -> Result<()> {
        match self.alias(project, ExternalKey::derived(external_id)).await {
            Ok(session) => Err(Error::Conflict(
                "external_id_taken",
                format!("This external_id is that of {session}."),
            )),
            Err(Error::SessionNotFound) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
