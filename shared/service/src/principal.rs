//! An authenticated caller, and what it may name.

use std::sync::Arc;

use myelin_domain::{
    id::{SessionId, SessionKey},
    settings::Settings,
    tenant::{Access, Key, Project, Scope, Token},
    time::Time,
    user::User,
};
use myelin_store::OnBehalf;

use crate::{Error, Result};

#[derive(Clone)]
pub struct Principal {
    pub project: Arc<Project>,
    pub key: Arc<Key>,
    /// Set when the caller holds a session's token, and not the key itself.
    pub token: Option<Arc<Token>>,
    /// When the request began.
    pub began: Time,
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

    pub(crate) fn require_scopes_of(&self, settings: &Settings) -> Result<()> {
        let named = [
            (!settings.mcp_servers.is_empty(), Scope::McpServersRead),
            (
                !settings.sandbox().credentials.is_empty(),
                Scope::CredentialsRead,
            ),
            (!settings.skills.is_empty(), Scope::SkillsRead),
            (settings.memory, Scope::NotesRead),
        ];
        let mut needed = named.into_iter().filter(|(is_named, _)| *is_named);
        needed.try_for_each(|(_, scope)| self.require(scope))
    }

    pub fn on_behalf_of(&self, user: &User) -> OnBehalf {
        OnBehalf {
            user: user.key(self.project.id),
            began: self.began,
        }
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
