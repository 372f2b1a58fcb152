//! Large files, which go straight to the object store.

use axum::{
    Json,
    http::{HeaderMap, StatusCode, header},
};
use garde::Validate;
use myelin_domain::{
    id::FileId,
    limits::FILE_BYTES,
    resource::{File, Upload},
    time::Time,
};
use myelin_http::{App, Caller, Path, Result, Valid, op, rules};
use myelin_service::Error;
use myelin_store::{object_keys, objects::UPLOAD_URL_LIFETIME};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::{new_file, require_own_session};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UploadIn {
    #[garde(custom(rules::text(4096)))]
    #[schema(min_length = 1)]
    filename: String,
    /// Exactly what will be sent: up to 100 MiB.
    #[garde(skip)]
    size_bytes: u64,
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
    if body.size_bytes > FILE_BYTES {
        return Err(Error::PayloadTooLarge(FILE_BYTES).into());
    }
    let file = new_file(&service, &caller, &body.filename, None, body.size_bytes)?;
    let project = caller.project.id;
    require_own_session(&service, &caller).await?;
    let mut upload_url = service
        .store
        .objects
        .upload_url(&object_keys::upload(project, file.id), file.size_bytes)
        .await?;
    if upload_url.starts_with('/') {
        let said = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = said("x-forwarded-proto").unwrap_or("http");
        let host = said(header::HOST.as_str()).unwrap_or_default();
        upload_url = format!("{scheme}://{host}{upload_url}");
    }
    let reply = UploadOut {
        id: file.id,
        upload_url,
        expires_at: file.created_at + UPLOAD_URL_LIFETIME,
    };
    service.store.put(project, &Upload(file)).await?;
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
    let store = &service.store;
    let project = caller.project.id;
    let (file, is_pending) = match service.require::<File>(project, "file", &id).await {
        Err(Error::Missing(..)) => (
            service.require::<Upload>(project, "file", &id).await?.0,
            true,
        ),
        done => (done?, false),
    };
    if caller
        .token
        .as_ref()
        .is_some_and(|token| file.session_id != Some(token.session))
    {
        return Err(Error::missing("file", id).into());
    }
    if is_pending {
        // The bytes move out of reach of the upload's URL, which stays valid for a while.
        let staged = object_keys::upload(project, file.id);
        if store.objects.size(&staged).await? != Some(file.size_bytes)
            || !store
                .objects
                .copy(&staged, &object_keys::file(project, file.id))
                .await?
        {
            let message = format!(
                "The {} bytes have not arrived. PUT them to upload_url first.",
                file.size_bytes
            );
            return Err(Error::Conflict("upload_incomplete", message).into());
        }
        store.put(project, &file).await?;
        tokio::try_join!(
            store.delete::<Upload>(project, file.id),
            store.objects.delete(&staged)
        )?;
    }
    Ok((StatusCode::CREATED, Json(file)))
}
