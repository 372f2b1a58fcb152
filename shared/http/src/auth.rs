//! Authority as a handler's argument: `Caller<op::Send>` has a valid key with the right scope, within its rate.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use myelin_domain::{
    id::SessionKey,
    tenant::{Access, Scope},
};
use myelin_service::{Error, Principal, Service};

use crate::{ApiError, Params, Result, router::require_known_query};

/// Which session tokens may do an operation.
#[derive(PartialEq)]
pub enum Tokens {
    None,
    All,
    /// Also a read token in `?token=`, for `EventSource` and links, which cannot set a header.
    AllEvenInQuery,
    Chat,
    Approving,
}

pub trait Operation: Send {
    const NAME: &str;
    const SCOPE: Option<Scope>;
    const TOKENS: Tokens;
}

macro_rules! operations {
    ($($name:ident: $scope:expr, $tokens:ident;)*) => {$(
        pub struct $name;

        impl Operation for $name {
            const NAME: &str = stringify!($name);
            const SCOPE: Option<Scope> = $scope;
            const TOKENS: Tokens = Tokens::$tokens;
        }
    )*};
}

/// Every operation, with the scope that it needs. Each one that writes has a rate of its own.
pub mod op {
    use super::{Operation, Scope, Scope::*, Tokens};

    operations! {
        AnyKey: None, None;
        ListModels: None, All;
        ListSessions: Some(SessionsRead), None;
        ReadSession: Some(SessionsRead), All;
        Stream: Some(SessionsRead), AllEvenInQuery;
        CreateSession: Some(SessionsWrite), None;
        UpdateSession: Some(SessionsWrite), None;
        DeleteSession: Some(SessionsWrite), None;
        ForkSession: Some(SessionsWrite), None;
        Forward: Some(SessionsWrite), None;
        CreateToken: Some(SessionsWrite), None;
        SendMessage: Some(SessionsWrite), Chat;
        Cancel: Some(SessionsWrite), Chat;
        TakeBack: Some(SessionsWrite), Chat;
        PostResult: Some(SessionsWrite), Chat;
        Approve: Some(SessionsWrite), Approving;
        ReadFiles: Some(FilesRead), All;
        DownloadFile: Some(FilesRead), AllEvenInQuery;
        UploadFile: Some(FilesWrite), Chat;
        BeginUpload: Some(FilesWrite), Chat;
        CompleteUpload: Some(FilesWrite), Chat;
        DeleteFile: Some(FilesWrite), None;
        ReadSkills: Some(SkillsRead), None;
        CreateSkill: Some(SkillsWrite), None;
        DeleteSkill: Some(SkillsWrite), None;
        ReadMcpServers: Some(McpServersRead), None;
        CreateMcpServer: Some(McpServersWrite), None;
        DeleteMcpServer: Some(McpServersWrite), None;
        ReadCredentials: Some(CredentialsRead), None;
        CreateCredential: Some(CredentialsWrite), None;
        UpdateCredential: Some(CredentialsWrite), None;
        DeleteCredential: Some(CredentialsWrite), None;
        UpdateFile: Some(FilesWrite), None;
        UpdateMcpServer: Some(McpServersWrite), None;
        ReadWorkspace: Some(SessionsRead), None;
        ReadAgents: Some(AgentsRead), None;
        CreateAgent: Some(AgentsWrite), None;
        UpdateAgent: Some(AgentsWrite), None;
        DeleteAgent: Some(AgentsWrite), None;
        ReadUser: Some(UsersRead), None;
        EraseUser: Some(UsersWrite), None;
        ReadNotes: Some(NotesRead), None;
        PutNote: Some(NotesWrite), None;
        DeleteNote: Some(NotesWrite), None;
        ReadSchedules: Some(SchedulesRead), None;
        CreateSchedule: Some(SchedulesWrite), None;
        UpdateSchedule: Some(SchedulesWrite), None;
        DeleteSchedule: Some(SchedulesWrite), None;
        RunSchedule: Some(SchedulesWrite), None;
        ReadWebhooks: Some(WebhooksRead), None;
        CreateWebhook: Some(WebhooksWrite), None;
        DeleteWebhook: Some(WebhooksWrite), None;
    }
}

pub struct Caller<O>(Principal, PhantomData<O>);

impl<O> Deref for Caller<O> {
    type Target = Principal;
    fn deref(&self) -> &Principal {
        &self.0
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, credential) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| credential.trim())
}

impl<O: Operation> Caller<O> {
    /// Checks the scope, for a principal that was authenticated some other way.
    pub fn authorize(principal: Principal) -> myelin_service::Result<Self> {
        O::SCOPE.map_or(Ok(()), |scope| principal.require(scope))?;
        let token_may = principal
            .token
            .as_ref()
            .is_none_or(|token| match O::TOKENS {
                Tokens::None => false,
                Tokens::All | Tokens::AllEvenInQuery => true,
                Tokens::Chat => token.access == Access::Chat,
                Tokens::Approving => token.approve,
            });
        token_may
            .then_some(Self(principal, PhantomData))
            .ok_or(O::SCOPE.map_or(Error::Unauthorized, Error::InsufficientScope))
    }

    /// The same, and counts it against the rate.
    pub async fn admit(service: &Service, principal: &Principal) -> myelin_service::Result<Self> {
        let caller = Self::authorize(principal.clone())?;
        caller.charge(service).await?;
        Ok(caller)
    }

    /// The key and the scope, but not yet the rate: for a route that overlaps `charge` with a read of its own.
    pub async fn uncharged(parts: &Parts, service: &Service) -> Result<Self> {
        let in_query = (O::TOKENS == Tokens::AllEvenInQuery).then(|| Params::of(parts));
        let principal = match (
            bearer(&parts.headers),
            in_query.as_ref().and_then(|params| params.get("token")),
        ) {
            (Some(credential), _) => service.authenticate(credential).await?,
            // URLs end up in histories and logs, so only a credential that can change nothing is taken from one.
            (None, Some(token)) => Some(service.authenticate(token).await?)
                .filter(|principal| {
                    principal
                        .token
                        .as_ref()
                        .is_some_and(|token| token.access == Access::Read && !token.approve)
                })
                .ok_or(Error::Unauthorized)?,
            (None, None) => return Err(Error::Unauthorized.into()),
        };
        tracing::Span::current()
            .record("project_id", tracing::field::display(principal.project.id));
        let caller = Self::authorize(principal)?;
        require_known_query(parts)?;
        Ok(caller)
    }

    pub async fn charge(&self, service: &Service) -> myelin_service::Result<()> {
        let writes = O::SCOPE.is_some_and(|scope| scope.name().ends_with(":write"));
        if writes {
            service.charge(&self.0, O::NAME).await
        } else {
            Ok(())
        }
    }

    /// The session that a path names. A malformed id names none.
    pub fn session(&self, id: &str) -> myelin_service::Result<SessionKey> {
        let key = self
            .0
            .session(id.parse().map_err(|_| Error::SessionNotFound)?)?;
        tracing::Span::current().record("session_id", id);
        Ok(key)
    }
}

impl<O: Operation + Sync> FromRequestParts<Arc<Service>> for Caller<O> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let caller = Self::uncharged(parts, service).await?;
        caller.charge(service).await?;
        Ok(caller)
    }
}

/// The holder of the deployment's admin key.
pub struct Admin;

impl FromRequestParts<Arc<Service>> for Admin {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let presented = bearer(&parts.headers).ok_or(Error::Unauthorized)?;
        if !service.secrets.is_admin_key(presented).await? {
            return Err(Error::Unauthorized.into());
        }
        require_known_query(parts)?;
        Ok(Admin)
    }
}
