//! Who is calling, and with what body.

use std::{ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use myelin_domain::{id::SessionKey, limits::MULTIPART_BYTES, rules};
use myelin_http::{ApiError, Caller, Operation, Result, bearer, read_object_within};
use myelin_service::{Error, Principal, Service};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

/// A valid key or token. One request can do several things here, so each is admitted as it comes.
#[derive(Clone)]
pub struct Client {
    pub service: Arc<Service>,
    principal: Principal,
}

impl Deref for Client {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

impl FromRequestParts<Arc<Service>> for Client {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let in_own_header = || parts.headers.get("x-api-key")?.to_str().ok();
        let credential = bearer(&parts.headers).or_else(in_own_header);
        let principal = service
            .authenticate(credential.ok_or(Error::Unauthorized)?)
            .await?;
        tracing::Span::current()
            .record("project_id", tracing::field::display(principal.project.id));
        Ok(Self {
            service: service.clone(),
            principal,
        })
    }
}

impl Client {
    /// Checks the operation's scope, and counts a write against its rate.
    pub async fn may<O: Operation + Sync>(&self) -> myelin_service::Result<Caller<O>> {
        Box::pin(Caller::admit(&self.service, self)).await
    }

    /// A malformed id names no session.
    pub fn session_named(&self, id: &str) -> myelin_service::Result<SessionKey> {
        self.session(id.parse().map_err(|_| Error::SessionNotFound)?)
    }

    /// For what a token may not give.
    pub fn require_key_for(&self, what: &str) -> myelin_service::Result<()> {
        match self.token {
            Some(_) => Err(Error::NotForTokens(what.to_owned())),
            None => Ok(()),
        }
    }
}

/// A JSON object. It may be as large as an upload, since files come inside it.
pub struct Body(pub Fields);

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read_object_within(request, MULTIPART_BYTES).await.map(Self)
    }
}

/// Reads a body in which null is the same as absent, and unknown fields are ignored.
pub fn parse<T: DeserializeOwned>(mut fields: Fields) -> myelin_service::Result<T> {
    fields.retain(|_, value| !value.is_null());
    rules::parsed(Value::Object(fields)).map_err(Error::Validation)
}

/// The same for a part of one.
pub fn parse_at<T: DeserializeOwned>(path: &str, value: Value) -> myelin_service::Result<T> {
    rules::parsed(value).map_err(|problems| {
        let below = |(inner, problem): (String, String)| match inner.as_str() {
            "." => (path.to_owned(), problem),
            _ => (format!("{path}.{inner}"), problem),
        };
        Error::Validation(problems.into_iter().map(below).collect())
    })
}

/// Turns the breach of a rule into an error about `path`.
pub fn require(path: &str, checked: garde::Result) -> myelin_service::Result<()> {
    checked.map_err(|problem| Error::invalid(path, problem.to_string()))
}

pub fn session_header(key: SessionKey) -> [(&'static str, String); 1] {
    [("myelin-session-id", key.session.to_string())]
}
