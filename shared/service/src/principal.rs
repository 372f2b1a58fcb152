//! An authenticated caller, and what it may name.

use std::sync::Arc;

use myelin_domain::{
    id::{SessionId, SessionKey},
    tenant::{Access, Key, Project, Scope, Token},
};

use crate::{Error, Result};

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
        let granted =
            self.key.scopes().contains(&scope) && self.token.as_ref().is_none_or(token_has);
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
