//! A project's keys.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    id::KeyId,
    limits::NAME_CHARS,
    tenant::{Key, Scope},
    time::Time,
};
use myelin_http::{Admin, App, Page, PageParams, Paging, Path, Result, Valid};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyIn {
    #[garde(length(chars, max = NAME_CHARS))]
    #[schema(max_length = 128)]
    name: Option<String>,
    /// Left out, the key has them all.
    #[garde(skip)]
    scopes: Option<Vec<Scope>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub(crate) struct KeyOut {
    id: KeyId,
    name: Option<String>,
    scopes: Vec<Scope>,
    created_at: Time,
    /// Only in the reply that creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl From<Key> for KeyOut {
    fn from(key: Key) -> Self {
        Self {
            id: key.id,
            scopes: key.scopes().to_vec(),
            name: key.name,
            created_at: key.created_at,
            key: None,
        }
    }
}

/// Create a key
#[utoipa::path(
    post, path = "/v1/admin/projects/{project_id}/keys", tag = "admin", request_body = KeyIn,
    params(("project_id" = String, Path)),
    responses((status = 201, body = KeyOut, description = "The key, shown once and stored as a hash")),
)]
pub(crate) async fn create_key(
    service: App,
    _: Admin,
    Path(id): Path<String>,
    Valid(body): Valid<KeyIn>,
) -> Result<(StatusCode, Json<KeyOut>)> {
    let scopes = Scope::ALL.iter().copied().filter(|scope| {
        body.scopes
            .as_ref()
            .is_none_or(|asked| asked.contains(scope))
    });
    let scopes = scopes.collect();
    let (key, text) = service
        .create_key(service.project(&id).await?.id, body.name, scopes)
        .await?;
    Ok((
        StatusCode::CREATED,
        Json(KeyOut {
            key: Some(text),
            ..key.into()
        }),
    ))
}

/// List a project's keys
#[utoipa::path(
    get, path = "/v1/admin/projects/{project_id}/keys", tag = "admin", params(("project_id" = String, Path), PageParams),
    responses((status = 200, body = Page<KeyOut>, description = "A page of keys")),
)]
pub(crate) async fn list_keys(
    service: App,
    _: Admin,
    Path(id): Path<String>,
    page: Paging,
) -> Result<Paging> {
    page.docs::<Key, _>(&service, service.project(&id).await?.id, KeyOut::from)
        .await
}

/// Delete a key
///
/// It stops working everywhere within 5 s, and so do its tokens.
#[utoipa::path(
    delete, path = "/v1/admin/projects/{project_id}/keys/{key_id}", tag = "admin",
    params(("project_id" = String, Path), ("key_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_key(
    service: App,
    _: Admin,
    Path((id, key_id)): Path<(String, String)>,
) -> Result<StatusCode> {
    service
        .delete_key(service.project(&id).await?.id, &key_id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
