//! Finding the resources that a request names by id.

use std::fmt::Display;

use myelin_domain::{id::ProjectId, resource::File};
use myelin_store::Doc;

use crate::{Error, Principal, Result, Service};

pub fn mime_type_of(filename: &str) -> String {
    mime_guess::from_path(filename)
        .first_or_octet_stream()
        .essence_str()
        .to_owned()
}

/// What a sealed secret is bound to, so that it opens for no other project or resource.
pub fn secret_context(project: ProjectId, resource: impl Display) -> String {
    format!("{project}/{resource}")
}

impl Service {
    /// The documents with these distinct ids, or an error that lists every id that names none.
    pub async fn require_all<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        ids: &[String],
    ) -> Result<Vec<D>> {
        let parsed: Vec<D::Id> = ids.iter().filter_map(|id| id.parse().ok()).collect();
        let found: Vec<D> = self
            .store
            .get_many(owner, &parsed)
            .await?
            .into_iter()
            .flatten()
            .collect();
        let is_found = |id: &&String| {
            found
                .iter()
                .any(|doc| id.parse().is_ok_and(|id: D::Id| id == doc.id()))
        };
        let missing: Vec<_> = ids.iter().filter(|id| !is_found(id)).cloned().collect();
        if missing.is_empty() {
            Ok(found)
        } else {
            Err(Error::Missing(kind, missing))
        }
    }

    pub async fn require<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
    ) -> Result<D> {
        let Ok(parsed) = id.parse() else {
            return Err(Error::missing(kind, id));
        };
        self.store
            .get(owner, parsed)
            .await?
            .ok_or_else(|| Error::missing(kind, id))
    }

    pub async fn remove<D: Doc>(
        &self,
        owner: D::Owner,
        kind: &'static str,
        id: &str,
    ) -> Result<()> {
        let doc: D = self.require(owner, kind, id).await?;
        Ok(self.store.delete::<D>(owner, doc.id()).await?)
    }

    /// A token sees only what its session delivered, was sent, or had uploaded for it.
    pub async fn require_files(&self, principal: &Principal, ids: &[String]) -> Result<Vec<File>> {
        let Some(token) = &principal.token else {
            return self.require_all(principal.project.id, "file", ids).await;
        };
        let key = principal.session(token.session)?;
        self.state(key).await?;
        let mut files = Vec::new();
        let mut missing = Vec::new();
        for id in ids {
            match self.require::<File>(key.project, "file", id).await {
                Ok(file)
                    if file.session_id == Some(key.session)
                        || self.store.was_attached(key, file.id).await? =>
                {
                    files.push(file);
                }
                Ok(_) | Err(Error::Missing(..)) => missing.push(id.clone()),
                Err(error) => return Err(error),
            }
        }
        if missing.is_empty() {
            Ok(files)
        } else {
            Err(Error::Missing("file", missing))
        }
    }
}
