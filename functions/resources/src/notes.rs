//! The notes that agents keep on a user.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::user::Note;
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, Valid, op, user_named};
use myelin_service::{Error, require_version};
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoteIn {
    /// At most 16,384 bytes.
    #[garde(skip)]
    content: String,
    /// The write is refused unless the note is at this version. 0 means that it must not exist.
    #[garde(skip)]
    version: Option<u64>,
}

/// List a user's notes
#[utoipa::path(
    get, path = "/v1/users/{user}/notes", tag = "users", params(("user" = String, Path), PageParams),
    responses((status = 200, body = Page<Note>, description = "A page of notes, the last written first")),
)]
pub(crate) async fn list_notes(
    service: App,
    caller: Caller<op::ReadNotes>,
    Path(user): Path<String>,
    page: Paging,
) -> Result<Paging> {
    page.docs(
        &service,
        user_named(&user)?.key(caller.project.id),
        |note: Note| note,
    )
    .await
}

/// Get a note
#[utoipa::path(
    get, path = "/v1/users/{user}/notes/{name}", tag = "users", params(("user" = String, Path), ("name" = String, Path)),
    responses((status = 200, body = Note, description = "The note")),
)]
pub(crate) async fn get_note(
    service: App,
    caller: Caller<op::ReadNotes>,
    Path((user, name)): Path<(String, String)>,
) -> Result<Json<Note>> {
    Ok(Json(
        service
            .note(user_named(&user)?.key(caller.project.id), &name)
            .await?,
    ))
}

/// Write a note
#[utoipa::path(
    put, path = "/v1/users/{user}/notes/{name}", tag = "users", request_body = NoteIn,
    params(("user" = String, Path), ("name" = String, Path)),
    responses((status = 200, body = Note, description = "The note")),
)]
pub(crate) async fn put_note(
    service: App,
    caller: Caller<op::PutNote>,
    Path((user, name)): Path<(String, String)>,
    Valid(body): Valid<NoteIn>,
) -> Result<Json<Option<Note>>> {
    let write = |old: Option<&Note>| {
        require_version(old, body.version).map(|()| Some(body.content.clone()))
    };
    Ok(Json(
        service
            .edit_note(&caller, &user_named(&user)?, &name, write)
            .await?,
    ))
}

/// Delete a note
#[utoipa::path(
    delete, path = "/v1/users/{user}/notes/{name}", tag = "users", params(("user" = String, Path), ("name" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_note(
    service: App,
    caller: Caller<op::DeleteNote>,
    Path((user, name)): Path<(String, String)>,
) -> Result<StatusCode> {
    let delete = |old: Option<&Note>| {
        old.map(|_| None)
            .ok_or_else(|| Error::missing("note", &name))
    };
    service
        .edit_note(&caller, &user_named(&user)?, &name, delete)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
