//! Uploading, listing, reading and deleting files.

use axum::{
    Json,
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use myelin_domain::{
    id::FileId,
    resource::{Delivered, File},
    text::file_name,
};
use myelin_http::{App, Caller, Page, PageParams, Paging, Params, Path, Result, op};
use myelin_service::{Error, Principal, Service, mime_type_of};
use myelin_store::object_keys;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::multipart::UploadForm;

const FILENAME_CHARS: usize = 255;

/// A file's bytes, for the document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Content(#[expect(dead_code, reason = "only its schema is used")] Vec<u8>);

/// The name decides the type where it can: clients often declare a wrong one, or none.
pub(crate) fn new_file(
    service: &Service,
    caller: &Principal,
    name: &str,
    declared_type: Option<&str>,
    size_bytes: u64,
) -> Result<File> {
    let filename = file_name(name);
    if filename.chars().count() > FILENAME_CHARS {
        return Err(Error::invalid(
            "filename",
            format!("must be at most {FILENAME_CHARS} characters"),
        )
        .into());
    }
    let declared = declared_type
        .and_then(|text| text.split(';').next())
        .filter(|text| text.len() < 128 && text.is_ascii());
    let guessed = mime_type_of(&filename);
    let mime_type = declared
        .filter(|_| guessed == "application/octet-stream")
        .map_or(guessed, str::to_owned);
    let session_id = caller.token.as_ref().map(|token| token.session);
    Ok(File {
        id: FileId::random(),
        filename,
        mime_type,
        size_bytes,
        session_id,
        created_at: service.now(),
    })
}

/// A token outlasts its session by a while, and must not go on storing files for it.
pub(crate) async fn require_own_session(service: &Service, caller: &Principal) -> Result<()> {
    if let Some(token) = &caller.token {
        service.state(caller.session(token.session)?).await?;
    }
    Ok(())
}

async fn visible(service: &Service, caller: &Principal, id: String) -> Result<File> {
    Ok(service.require_files(caller, &[id]).await?.remove(0))
}

/// Upload a file
///
/// For more than 4 MiB, use `POST /v1/files/uploads`.
#[utoipa::path(
    post, path = "/v1/files", tag = "files", request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 201, body = File, description = "The new file")),
)]
pub(crate) async fn upload_file(
    service: App,
    caller: Caller<op::UploadFile>,
    UploadForm { file: spooled }: UploadForm,
) -> Result<(StatusCode, Json<File>)> {
    let file = new_file(
        &service,
        &caller,
        &spooled.name,
        spooled.declared_type.as_deref(),
        spooled.size,
    )?;
    require_own_session(&service, &caller).await?;
    service
        .store
        .objects
        .put_file(
            &object_keys::file(caller.project.id, file.id),
            &spooled.path,
        )
        .await?;
    service.store.put(caller.project.id, &file).await?;
    Ok((StatusCode::CREATED, Json(file)))
}

/// List files
#[utoipa::path(
    get, path = "/v1/files", tag = "files",
    params(PageParams, ("session_id" = Option<String>, Query, description = "Only what this session delivered")),
    responses((status = 200, body = Page<File>, description = "A page of files")),
)]
pub(crate) async fn list_files(
    service: App,
    caller: Caller<op::ReadFiles>,
    params: Params,
    page: Paging,
) -> Result<Paging> {
    require_own_session(&service, &caller).await?;
    match params
        .parse("session_id", "a session's id")?
        .or(caller.token.as_ref().map(|token| token.session))
    {
        Some(session) => {
            page.docs(
                &service,
                Principal::session(&caller, session)?,
                |file: Delivered| file.0,
            )
            .await
        }
        None => {
            page.docs(&service, caller.project.id, |file: File| file)
                .await
        }
    }
}

/// Get a file's details
#[utoipa::path(
    get, path = "/v1/files/{file_id}", tag = "files", params(("file_id" = String, Path)),
    responses((status = 200, body = File, description = "The file")),
)]
pub(crate) async fn get_file(
    service: App,
    caller: Caller<op::ReadFiles>,
    Path(id): Path<String>,
) -> Result<Json<File>> {
    visible(&service, &caller, id).await.map(Json)
}

/// Download a file
#[utoipa::path(
    get, path = "/v1/files/{file_id}/content", tag = "files",
    params(("file_id" = String, Path), ("token" = Option<String>, Query, description = "A `read` token, in place of the Authorization header")),
    responses(
        (status = 200, content((Content = "application/octet-stream"), (Content = "*/*")), description = "The bytes"),
        (status = 302, description = "A short-lived URL of the bytes"),
    ),
)]
pub(crate) async fn download_file(
    service: App,
    caller: Caller<op::DownloadFile>,
    Path(id): Path<String>,
) -> Result<Response> {
    let file = visible(&service, &caller, id).await?;
    let objects = &service.store.objects;
    let key = object_keys::file(caller.project.id, file.id);
    // Always an attachment: a page that the agent wrote must not run on this origin.
    let plain: String = file
        .filename
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || ".-_".contains(c) {
                c
            } else {
                '_'
            }
        })
        .collect();
    let disposition = format!(
        "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
        utf8_percent_encode(&file.filename, NON_ALPHANUMERIC)
    );
    if let Some(url) = objects
        .download_url(&key, &file.mime_type, &disposition)
        .await?
    {
        return Ok((StatusCode::FOUND, [(header::LOCATION, url)]).into_response());
    }
    let object = objects
        .get(&key)
        .await?
        .ok_or_else(|| Error::missing("file", file.id))?;
    let headers = [
        (header::CONTENT_TYPE, file.mime_type),
        (header::CONTENT_LENGTH, object.size.to_string()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::CONTENT_SECURITY_POLICY, "sandbox".to_owned()),
    ];
    Ok((headers, Body::from_stream(object.chunks)).into_response())
}

/// Delete a file
#[utoipa::path(
    delete, path = "/v1/files/{file_id}", tag = "files", params(("file_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_file(
    service: App,
    caller: Caller<op::DeleteFile>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    let file = visible(&service, &caller, id).await?;
    let project = caller.project.id;
    // The record goes last, so that a delete that fails half way can be repeated.
    service
        .store
        .objects
        .delete(&object_keys::file(project, file.id))
        .await?;
    if let Some(session) = file.session_id {
        service
            .store
            .delete::<Delivered>(Principal::session(&caller, session)?, file.id)
            .await?;
    }
    service.store.delete::<File>(project, file.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
