//! Extractors that hand a handler only valid input, and otherwise say which part is wrong.

use std::{str::FromStr, sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Request},
    http::{header, request::Parts},
};
use http_body_util::LengthLimitError;
use myelin_domain::user::User;
use myelin_domain::{config::seconds, limits::BODY_BYTES, to_json};
use myelin_domain::{
    json,
    limits::{JSON_DEPTH, JSON_VALUES},
    rules,
};
use myelin_service::{Error, Here, Idempotency, Principal, Runner, Service};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::{ApiError, Result};

/// The whole body, without a byte order mark.
pub async fn read_body(request: Request) -> myelin_service::Result<Bytes> {
    read_body_within(request, BODY_BYTES).await
}

async fn read_body_within(request: Request, limit: usize) -> myelin_service::Result<Bytes> {
    let too_large = || Error::PayloadTooLarge(limit as u64);
    let declared = request
        .headers()
        .get(header::CONTENT_LENGTH)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: usize| length > limit) {
        return Err(too_large());
    }
    let body = axum::body::to_bytes(request.into_body(), limit)
        .await
        .map_err(|error| match error.into_inner().is::<LengthLimitError>() {
            true => too_large(),
            false => Error::invalid("body", "stopped arriving before its end"),
        })?;
    if json::exceeds(&body, JSON_VALUES) {
        return Err(Error::invalid(
            "body",
            format!("may hold at most {JSON_VALUES} JSON values"),
        ));
    }
    Ok(body
        .strip_prefix(b"\xef\xbb\xbf")
        .map_or_else(|| body.clone(), |rest| body.slice_ref(rest)))
}

/// The body's fields. No body at all counts as `{}`.
pub async fn read_object(request: Request) -> Result<Map<String, Value>> {
    read_object_within(request, BODY_BYTES).await
}

pub async fn read_object_within(request: Request, limit: usize) -> Result<Map<String, Value>> {
    let body = read_body_within(request, limit).await?;
    let parsed: Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
        .map_err(|error| Error::invalid("body", format!("is not valid JSON: {error}")))?;
    match (json::depth(&parsed), parsed) {
        (..=JSON_DEPTH, Value::Object(fields)) => Ok(fields),
        _ => Err(Error::invalid(
            "body",
            format!("must be a JSON object, nested at most {JSON_DEPTH} deep"),
        )
        .into()),
    }
}

/// The fields as a `T` that has passed its rules, or an error with the path of what is wrong.
pub fn validated<T: DeserializeOwned + garde::Validate<Context = ()>>(
    fields: Map<String, Value>,
) -> Result<T> {
    Ok(rules::validated(fields).map_err(Error::Validation)?)
}

/// Parses some of a body's fields apart from the rest, since serde's `flatten` loses the path of a bad one.
pub fn take_fields<T: DeserializeOwned + garde::Validate<Context = ()>>(
    fields: &mut Map<String, Value>,
    names: &[&str],
) -> Result<T> {
    validated(
        names
            .iter()
            .filter_map(|name| fields.shift_remove_entry(*name))
            .collect(),
    )
}

/// The user that a path, a query or a form names.
pub fn user_named(text: &str) -> Result<User> {
    Ok(text
        .parse()
        .map_err(|problem| Error::invalid("user", problem))?)
}

/// A JSON body that has passed its rules.
pub struct Valid<T>(pub T);

impl<T: DeserializeOwned + garde::Validate<Context = ()>, S: Sync> FromRequest<S> for Valid<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        validated(read_object(request).await?).map(Self)
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        axum::extract::Path::from_request_parts(parts, state)
            .await
            .map(|path| Self(path.0))
            .map_err(|_| ApiError::NoRoute)
    }
}

/// The query's pairs.
pub struct Params(pub Vec<(String, String)>);

impl Params {
    pub(crate) fn of(parts: &Parts) -> Self {
        Self(
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .rfind(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn user(&self) -> Result<Option<User>> {
        self.get("user").map(user_named).transpose()
    }

    /// `expected` completes "must be …".
    pub fn parse<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        Ok(self
            .get(name)
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::invalid(name, format!("must be {expected}")))?)
    }
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self::of(parts))
    }
}

pub struct IdempotencyKey(pub Option<String>);

impl IdempotencyKey {
    /// The request is compared as parsed, so its layout may differ.
    pub fn of(
        self,
        caller: &Principal,
        operation: &str,
        request: &impl Serialize,
    ) -> Option<Idempotency> {
        self.0
            .map(|key| Idempotency::new(caller, operation, &key, &to_json(request)))
    }
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(value) = parts.headers.get("idempotency-key") else {
            return Ok(Self(None));
        };
        let key = value
            .to_str()
            .ok()
            .filter(|key| (1..=255).contains(&key.len()));
        Ok(Self(Some(
            key.ok_or_else(|| {
                Error::invalid("Idempotency-Key", "must be 1 to 255 ASCII characters")
            })?
            .to_owned(),
        )))
    }
}

/// When a long reply must end: at the configured limit, and in good time before Lambda would end it.
pub struct Deadline(pub Instant);

impl FromRequestParts<Arc<Service>> for Deadline {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let configured = Instant::now() + seconds(service.config().await?.limits.stream_seconds);
        Ok(Self(
            lambda_deadline(parts).map_or(configured, |deadline| {
                configured.min(deadline - Duration::from_secs(5))
            }),
        ))
    }
}

fn lambda_deadline(parts: &Parts) -> Option<Instant> {
    let context = parts.extensions.get::<lambda_http::Context>()?;
    Some(myelin_service::lambda::deadline(context))
}

/// `Some` in a process that can run turns, which says so with a `Runner` among the request's extensions.
pub struct Live(pub Option<Here>);

impl<S: Sync> FromRequestParts<S> for Live {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let here = |runner: &Arc<Runner>| Here {
            runner: runner.clone(),
            deadline: lambda_deadline(parts),
        };
        Ok(Self(parts.extensions.get().map(here)))
    }
}
