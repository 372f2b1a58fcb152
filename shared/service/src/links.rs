//! Links that open one file with no header, for pages that show it.
//!
//! A link is signed with its key's stored hash, so it costs no write and dies with that key.

use myelin_domain::{
    id::FileId, limits::DAY, resource::File, same_secret, sign, tenant::Scope, time::Time,
};

use crate::{Error, Principal, Result, Service};

impl Principal {
    /// For a file that the caller may read. It lasts a day, or as long as the caller's token.
    pub fn link_to(&self, file: FileId) -> String {
        let expires_at = self
            .token
            .as_ref()
            .map_or(self.began + DAY, |token| token.expires_at);
        let claim = format!(
            "{file}.{}.{}.{}",
            self.project.id, self.key.id, expires_at.0
        );
        format!("{claim}.{}", sign(&self.key.hash, &claim))
    }
}

impl Service {
    /// The file, and whose key opens it.
    pub async fn open_link(&self, link: &str) -> Result<(Principal, File)> {
        let parse = || {
            let (claim, signature) = link.rsplit_once('.')?;
            let [file, project, key, expires_at] = claim.split('.').collect::<Vec<_>>()[..] else {
                return None;
            };
            let is_current = Time(expires_at.parse().ok()?) > self.now();
            is_current.then_some((
                claim,
                signature,
                file,
                project.parse().ok()?,
                key.parse().ok()?,
            ))
        };
        let (claim, signature, file, project, key) = parse().ok_or(Error::Unauthorized)?;
        let holder = self.holder_of(project, key).await?;
        if !same_secret(signature, &sign(&holder.key.hash, claim)) {
            return Err(Error::Unauthorized);
        }
        if holder.project.disabled {
            return Err(Error::ProjectDisabled);
        }
        holder.require(Scope::FilesRead)?;
        let file = self.require(project, "file", file).await?;
        Ok((holder, file))
    }
}
