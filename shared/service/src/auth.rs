//! Who is calling, and whether they may.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use myelin_domain::{
    id::{KeyId, ProjectId, SessionKey},
    same_secret,
    tenant::{Access, Bearer, BearerKind, Key, Project, Scope, Token},
    time::Time,
};
use myelin_store::Deployment;

use crate::{Error, Principal, Result, Service};

/// A deleted key must stop working everywhere within 5 s.
const MAX_AGE: Duration = Duration::from_secs(4);

pub struct NewToken {
    pub access: Access,
    pub approve: bool,
    pub tools: Vec<String>,
    pub lifetime: Duration,
}

impl Service {
    pub async fn authenticate(&self, bearer: &str) -> Result<Principal> {
        let began = self.now();
        let credential = Bearer::parse(bearer).ok_or(Error::Unauthorized)?;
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
            Ok(Principal { began, ..principal })
        }
    }

    fn look_up<'a>(&'a self, credential: &'a Bearer) -> BoxFuture<'a, Result<Principal>> {
        Box::pin(async move {
            let token = match credential.kind {
                BearerKind::Key => None,
                BearerKind::Token => Some(
                    self.store
                        .get::<Token>(credential.project, credential.id)
                        .await?
                        .ok_or(Error::Unauthorized)?,
                ),
            };
            let key_id = token.as_ref().map_or(credential.id, |token| token.key);
            Ok(Principal {
                token: token.map(Arc::new),
                ..self.holder_of(credential.project, key_id).await?
            })
        })
    }

    pub(crate) async fn holder_of(&self, project: ProjectId, key: KeyId) -> Result<Principal> {
        let began = self.now();
        let (project, key) = tokio::try_join!(
            self.store.get::<Project>(Deployment, project),
            self.store.get::<Key>(project, key)
        )?;
        let (project, key) = project.zip(key).ok_or(Error::Unauthorized)?;
        Ok(Principal {
            project: Arc::new(project),
            key: Arc::new(key),
            token: None,
            began,
        })
    }

    /// Makes this process see a change to a key or project at once.
    pub(crate) fn forget_principals(&self) {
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
        let (credential, text) = Bearer::mint(BearerKind::Key, project);
        let key = Key::new(credential, name, scopes, self.now());
        self.store.put(project, &key).await?;
        Ok((key, text))
    }

    pub async fn delete_key(&self, project: ProjectId, id: &str) -> Result<()> {
        self.remove::<Key>(project, "key", id).await?;
        self.forget_principals();
        self.pause_schedules_of(project, id).await
    }

    /// The token's text, and when it expires.
    pub async fn create_token(
        &self,
        session: SessionKey,
        key: KeyId,
        new: NewToken,
    ) -> Result<(String, Time)> {
        let NewToken {
            access,
            approve,
            tools,
            lifetime,
        } = new;
        if tools.is_empty() {
            self.state(session).await?;
        } else if access != Access::Chat {
            return Err(Error::invalid("tools", "needs the access `chat`"));
        } else {
            let settings = self.settings(&self.session(session).await?).await?;
            if let Some(name) = tools.iter().find(|name| !settings.has_client_tool(name)) {
                return Err(Error::invalid(
                    "tools",
                    format!("{name} is none of the session's client tools"),
                ));
            }
        }
        let (Bearer { id, hash, .. }, text) = Bearer::mint(BearerKind::Token, session.project);
        let created_at = self.now();
        let expires_at = created_at + lifetime;
        let token = Token {
            id,
            key,
            session: session.session,
            access,
            approve,
            tools,
            hash,
            created_at,
            expires_at,
        };
        self.store.put(session.project, &token).await?;
        Ok((text, expires_at))
    }
}
