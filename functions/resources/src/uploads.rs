//! Large files, which go straight to the object store.

use axum::{
    Json,
    http::{HeaderMap, StatusCode, header},
};
use garde::Validate;
use myelin_domain::{id::FileId, resource::File, rules, time::Time, user::User};
use myelin_http::{App, Caller, Path, Result, Valid, op};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UploadIn {
    #[garde(custom(rules::text(4096)))]
    #[schema(min_length = 1)]
    filename: String,
    /// Exactly what will be sent: up to 100 MiB.
    #[garde(skip)]
    size_bytes: u64,
    /// The end user whose file it is.
    #[garde(skip)]
    user: Option<User>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct UploadOut {
    id: FileId,
    /// PUT the bytes here, without a key.
    upload_url: String,
    expires_at: Time,
}

/// Begin a large upload
#[utoipa::path(
    post, path = "/v1/files/uploads", tag = "files", request_body = UploadIn,
    responses((status = 201, body = UploadOut, description = "Where to send the bytes")),
)]
pub(crate) async fn begin_upload(
    service: App,
    caller: Caller<op::BeginUpload>,
    headers: HeaderMap,
    Valid(body): Valid<UploadIn>,
) -> Result<(StatusCode, Json<UploadOut>)> {
    let upload = service
        .begin_upload(&caller, &body.filename, body.user, body.size_bytes)
        .await?;
    let mut upload_url = upload.url;
    if upload_url.starts_with('/') {
        let said = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = said("x-forwarded-proto").unwrap_or("http");
        let host = said(header::HOST.as_str()).unwrap_or_default();
        upload_url = format!("{scheme}://{host}{upload_url}");
    }
    let reply = UploadOut {
        id: upload.id,
        upload_url,
        expires_at: upload.expires_at,
    };
    Ok((StatusCode::CREATED, Json(reply)))
}

/// Complete a large upload
///
/// Safe to repeat.
#[utoipa::path(
    post, path = "/v1/files/{file_id}/complete", tag = "files", params(("file_id" = String, Path)),
    responses((status = 201, body = File, description = "The new file")),
)]
pub(crate) async fn complete_upload(
    service: App,
    caller: Caller<op::CompleteUpload>,
    Path(id): Path<String>,
) -> Result<(StatusCode, Json<File>)> {
    let file = service.complete_upload(&caller, &id).await?;
    Ok((StatusCode::CREATED, Json(file)))
}
