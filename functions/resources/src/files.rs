//! Uploading, listing, reading and deleting files.

use axum::{Json, http::StatusCode, response::Response};
use garde::Validate;
use myelin_domain::{
    resource::{Delivered, File, UserFile},
    user::User,
};
use myelin_http::{
    App, Caller, Page, PageParams, Paging, Params, Path, Result, Valid,
    download::{self, Content},
    op,
};
use myelin_service::{Error, Principal, Service};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::multipart::UploadForm;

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
    UploadForm {
        file: spooled,
        user,
    }: UploadForm,
) -> Result<(StatusCode, Json<File>)> {
    let file = service
        .create_file(
            &caller,
            &spooled.name,
            spooled.declared_type.as_deref(),
            user,
            spooled.content,
        )
        .await?;
    Ok((StatusCode::CREATED, Json(file)))
}

/// List files
#[utoipa::path(
    get, path = "/v1/files", tag = "files",
    params(PageParams, ("session_id" = Option<String>, Query, description = "Only what this session delivered"), ("user" = Option<String>, Query, description = "Only this end user's; not with `session_id`")),
    responses((status = 200, body = Page<File>, description = "A page of files")),
)]
pub(crate) async fn list_files(
    service: App,
    caller: Caller<op::ReadFiles>,
    params: Params,
    page: Paging,
) -> Result<Paging> {
    service.require_own_session(&caller).await?;
    if let Some(user) = params.user()? {
        if caller.token.is_some() {
            return Err(Error::UserNotGranted.into());
        }
        if params.get("session_id").is_some() {
            return Err(Error::invalid("user", "cannot be given with session_id").into());
        }
        return page
            .docs(&service, user.key(caller.project.id), |file: UserFile| {
                file.0
            })
            .await;
    }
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
    Ok(Json(service.file(&caller, id).await?))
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
    content_of(&service, &caller, &service.file(&caller, id).await?).await
}

pub async fn content_of(service: &Service, caller: &Principal, file: &File) -> Result<Response> {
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
    let found = service
        .download(caller.project.id, file, &disposition)
        .await?;
    Ok(download::respond(found, &file.mime_type, &disposition))
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FilePatch {
    /// Only for a file that has none.
    #[garde(skip)]
    user: User,
}

/// Give a file a user
#[utoipa::path(
    patch, path = "/v1/files/{file_id}", tag = "files", request_body = FilePatch, params(("file_id" = String, Path)),
    responses((status = 200, body = File, description = "The file")),
)]
pub(crate) async fn update_file(
    service: App,
    caller: Caller<op::UpdateFile>,
    Path(id): Path<String>,
    Valid(body): Valid<FilePatch>,
) -> Result<Json<File>> {
    Ok(Json(service.adopt_file(&caller, &id, &body.user).await?))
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
    service.delete_file(&caller, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
