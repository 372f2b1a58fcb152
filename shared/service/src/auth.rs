//! Who is calling, and whether they may.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    id::{KeyId, ProjectId, SessionId, SessionKey},
    same_secret,
    tenant::{Access, Credential, CredentialKind, Key, Project, Scope, Token},
    time::Time,
};
use myelin_store::Deployment;

use crate::{Error, Result, Service};

/// A deleted key must stop working everywhere within 5 s.
const MAX_AGE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Principal {
    pub project: Arc<Project>,
    pub key: Arc<Key>,
    /// Set when the caller holds a session's token, and not the key itself.
    pub token: Option<Arc<Token>>,
}

impl Principal {
    /// A token has no scope that its key lacks.
    pub fn require(&self, scope: Scope) -> Result<()> {
        let token_has = |token: &Arc<Token>| match scope {
            Scope::SessionsRead | Scope::FilesRead => true,
            Scope::SessionsWrite | Scope::FilesWrite => {
                token.access == Access::Chat || token.approve
            }
            _ => false,
        };
        let granted = self.key.scopes.contains(&scope) && self.token.as_ref().is_none_or(token_has);
        granted.then_some(()).ok_or(Error::InsufficientScope(scope))
    }

    /// Names a session to the store. To a token, every session but its own does not exist.
    pub fn session(&self, session: SessionId) -> Result<SessionKey> {
        let allowed = self
            .token
            .as_ref()
            .is_none_or(|token| token.session == session);
        allowed
            .then_some(SessionKey {
                project: self.project.id,
                session,
            })
            .ok_or(Error::SessionNotFound)
    }
}

impl Service {
    pub async fn authenticate(&self, bearer: &str) -> Result<Principal> {
        let credential = Credential::parse(bearer).ok_or(Error::Unauthorized)?;
        let principal = self
            .principals
            .get(
                (credential.project, credential.id),
                MAX_AGE,
                self.look_up(&credential),
            )
            .await?;
        let hash = principal
            .token
            .as_ref()
            .map_or(&principal.key.hash, |token| &token.hash);
        if !same_secret(hash, &credential.hash)
            || principal
                .token
                .as_ref()
                .is_some_and(|t| t.expires_at <= self.now())
        {
            return Err(Error::Unauthorized);
        }
        if principal.project.disabled {
            Err(Error::ProjectDisabled)
        } else {
            Ok(principal)
        }
    }

    async fn look_up(&self, credential: &Credential) -> Result<Principal> {
        let token = match credential.kind {
            CredentialKind::Key => None,
            CredentialKind::Token => Some(
                self.store
                    .get::<Token>(credential.project, credential.id)
                    .await?
                    .ok_or(Error::Unauthorized)?,
            ),
        };
        let key_id = token.as_ref().map_or(credential.id, |token| token.key);
        let (project, key) = tokio::try_join!(
            self.store.get::<Project>(Deployment, credential.project),
            self.store.get::<Key>(credential.project, key_id)
        )?;
        let (project, key) = project.zip(key).ok_or(Error::Unauthorized)?;
        Ok(Principal {
            project: Arc::new(project),
            key: Arc::new(key),
            token: token.map(Arc::new),
        })
    }

    /// Makes this process see a change to a key or project at once.
    pub fn forget_principals(&self) {
        self.principals.clear();
    }

    /// Counts a write against the project's rate, per key and operation. Tokens count per session, so that one
    /// visitor cannot use up the allowance of all.
    pub async fn charge(&self, principal: &Principal, operation: &str) -> Result<()> {
        let session = principal
            .token
            .as_ref()
            .map(|token| format!("#{}", token.session))
            .unwrap_or_default();
        let name = format!("{}#{operation}{session}", principal.key.id);
        let project = &principal.project;
        let wait = self
            .store
            .charge(project.id, &name, project.writes_per_minute, self.now())
            .await?;
        wait.map_or(Ok(()), |wait| Err(Error::RateLimited(wait)))
    }

    /// The key, and its text, which is not stored.
    pub async fn create_key(
        &self,
        project: ProjectId,
        name: Option<String>,
        scopes: Vec<Scope>,
    ) -> Result<(Key, String)> {
        let (credential, text) = Credential::mint(CredentialKind::Key, project);
        let key = Key {
            id: credential.id,
            name,
            scopes,
            hash: credential.hash,
            created_at: self.now(),
        };
        self.store.put(project, &key).await?;
        Ok((key, text))
    }

    pub async fn create_token(
        &self,
        session: SessionKey,
        key: KeyId,
        access: Access,
        approve: bool,
        lifetime: Duration,
    ) -> Result<(String, Time)> {
        self.state(session).await?;
        let (Credential { id, hash, .. }, text) =
            Credential::mint(CredentialKind::Token, session.project);
        let created_at = self.now();
        let expires_at = self.now() + lifetime;
        let token = Token {
            id,
            key,
            session: session.session,
            access,
            approve,
            hash,
            created_at,
            expires_at,
        };
        self.store.put(session.project, &token).await?;
        Ok((text, expires_at))
    }
}
