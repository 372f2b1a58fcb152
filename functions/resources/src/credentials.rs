//! Headers that are added to a session's requests, outside its sandbox.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    hosts::Target,
    id::CredentialId,
    limits::{HEADER_BYTES, NAME_CHARS},
    resource::Credential,
    rules::{self, check},
    time::Time,
};
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, Valid, op};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::headers::{check_name, is_value};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CredentialIn {
    #[garde(custom(rules::text(NAME_CHARS)))]
    #[schema(min_length = 1, max_length = 128)]
    name: String,
    /// `host` or `host:port`. The header is sent to it alone, and only over HTTPS.
    #[garde(skip)]
    #[schema(value_type = String)]
    host: Target,
    /// Such as `Authorization`.
    #[garde(custom(|name: &str, _| check_name(name, &["accept-encoding", "upgrade"])))]
    header: String,
    /// It is encrypted, and never returned.
    #[garde(custom(sendable))]
    #[schema(min_length = 1, max_length = 8192)]
    value: String,
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CredentialPatch {
    #[garde(custom(sendable))]
    #[schema(min_length = 1, max_length = 8192)]
    value: String,
}

fn sendable(value: &str, _: &()) -> garde::Result {
    check(!value.trim().is_empty() && is_value(value), || {
        format!("must be one line of 1 to {HEADER_BYTES} bytes")
    })
}

#[derive(Serialize, ToSchema)]
#[schema(as = Credential)]
pub(crate) struct CredentialOut {
    id: CredentialId,
    name: String,
    host: String,
    header: String,
    created_at: Time,
    updated_at: Time,
}

fn show(credential: Credential) -> CredentialOut {
    CredentialOut {
        id: credential.id,
        name: credential.name,
        host: credential.host.to_string(),
        header: credential.header,
        created_at: credential.created_at,
        updated_at: credential.updated_at,
    }
}

/// Create a credential
#[utoipa::path(
    post, path = "/v1/credentials", tag = "credentials", request_body = CredentialIn,
    responses((status = 201, body = CredentialOut, description = "The new credential")),
)]
pub(crate) async fn create_credential(
    service: App,
    caller: Caller<op::CreateCredential>,
    Valid(body): Valid<CredentialIn>,
) -> Result<(StatusCode, Json<CredentialOut>)> {
    let name = body.name.trim().to_owned();
    let credential =
        service.create_credential(caller.project.id, name, body.host, body.header, body.value);
    Ok((StatusCode::CREATED, Json(show(credential.await?))))
}

/// List credentials
#[utoipa::path(
    get, path = "/v1/credentials", tag = "credentials", params(PageParams),
    responses((status = 200, body = Page<CredentialOut>, description = "A page of credentials")),
)]
pub(crate) async fn list_credentials(
    service: App,
    caller: Caller<op::ReadCredentials>,
    page: Paging,
) -> Result<Paging> {
    page.docs(&service, caller.project.id, show).await
}

/// Get a credential
#[utoipa::path(
    get, path = "/v1/credentials/{credential_id}", tag = "credentials", params(("credential_id" = String, Path)),
    responses((status = 200, body = CredentialOut, description = "The credential")),
)]
pub(crate) async fn get_credential(
    service: App,
    caller: Caller<op::ReadCredentials>,
    Path(id): Path<String>,
) -> Result<Json<CredentialOut>> {
    let credential = service.require(caller.project.id, "credential", &id);
    Ok(Json(show(credential.await?)))
}

/// Change a credential's value
///
/// A running turn gets it at its next wait or hand-off.
#[utoipa::path(
    patch, path = "/v1/credentials/{credential_id}", tag = "credentials", request_body = CredentialPatch,
    params(("credential_id" = String, Path)),
    responses((status = 200, body = CredentialOut, description = "The credential")),
)]
pub(crate) async fn update_credential(
    service: App,
    caller: Caller<op::UpdateCredential>,
    Path(id): Path<String>,
    Valid(body): Valid<CredentialPatch>,
) -> Result<Json<CredentialOut>> {
    let credential = service.rotate_credential(caller.project.id, &id, body.value);
    Ok(Json(show(credential.await?)))
}

/// Delete a credential
///
/// Sessions that name it go on without it, with a `turn.warning`.
#[utoipa::path(
    delete, path = "/v1/credentials/{credential_id}", tag = "credentials", params(("credential_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_credential(
    service: App,
    caller: Caller<op::DeleteCredential>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service
        .remove::<Credential>(caller.project.id, "credential", &id)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
