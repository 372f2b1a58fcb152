//! The `file` field of a multipart upload, spooled to disk.

use axum::{
    extract::{
        FromRequest, Multipart, Request,
        multipart::{Field, MultipartError},
    },
    http::{StatusCode, header::CONTENT_DISPOSITION},
};
use myelin_domain::{limits::MULTIPART_BYTES, user::User};
use myelin_http::{ApiError, Result, user_named};
use myelin_service::Error;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use utoipa::ToSchema;

/// The file, and room for the form around it.
pub const BODY_BYTES: usize = MULTIPART_BYTES + 64 * 1024;

#[derive(ToSchema)]
pub struct UploadForm {
    /// Up to 4 MiB.
    #[schema(value_type = String, format = Binary, content_media_type = "application/octet-stream")]
    pub file: Spooled,
    /// The end user whose file it is. A skill has none.
    #[schema(nullable = false)]
    pub user: Option<User>,
}

pub struct Spooled {
    pub name: String,
    pub declared_type: Option<String>,
    /// It has no name, so a crash leaves no copy.
    pub content: std::fs::File,
}

fn too_large() -> Error {
    Error::PayloadTooLarge(MULTIPART_BYTES as u64)
}

fn broken(error: MultipartError) -> Error {
    match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        _ => Error::invalid(
            "body",
            format!("is not a valid multipart form: {}", error.body_text()),
        ),
    }
}

/// The form's parser gives no name that is not UTF-8.
fn file_name(field: &Field) -> Option<String> {
    if let Some(name) = field.file_name() {
        return Some(name.to_owned());
    }
    let disposition = String::from_utf8_lossy(field.headers().get(CONTENT_DISPOSITION)?.as_bytes());
    let (name, _) = disposition.split_once("filename=\"")?.1.split_once('"')?;
    Some(name.to_owned())
}

impl<S: Send + Sync> FromRequest<S> for UploadForm {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Self::read(request, state, &[]).await
    }
}

impl UploadForm {
    /// `ignored` are fields that another protocol's forms have.
    pub async fn read(
        request: Request,
        state: &(impl Send + Sync),
        ignored: &[&str],
    ) -> Result<Self> {
        let not_a_form = |_| {
            Error::invalid(
                "body",
                "must be multipart/form-data with a field `file`, as `curl -F file=@name` sends",
            )
        };
        let mut form = Multipart::from_request(request, state)
            .await
            .map_err(not_a_form)?;
        let (mut file, mut user) = (None, None);
        while let Some(mut field) = form.next_field().await.map_err(broken)? {
            if field.name().is_some_and(|name| ignored.contains(&name)) {
                continue;
            }
            if field.name() == Some("user") {
                user = Some(user_named(&field.text().await.map_err(broken)?)?);
                continue;
            }
            if field.name() != Some("file") {
                let name = field.name().unwrap_or("body");
                return Err(Error::invalid(
                    name,
                    "is not a field of this form, which takes only `file` and, for a file, `user`",
                )
                .into());
            }
            if file.is_some() {
                return Err(Error::invalid(
                    "file",
                    "is given twice; upload one file in each request",
                )
                .into());
            }
            let name = file_name(&field).unwrap_or_default();
            let declared_type = field.content_type().map(str::to_owned);
            let mut spool = tokio::fs::File::from_std(tempfile::tempfile()?);
            let mut size = 0;
            while let Some(chunk) = field.chunk().await.map_err(broken)? {
                size += chunk.len() as u64;
                if size > MULTIPART_BYTES as u64 {
                    return Err(too_large().into());
                }
                spool.write_all(&chunk).await?;
            }
            spool.flush().await?;
            spool.rewind().await?;
            file = Some(Spooled {
                name,
                declared_type,
                content: spool.into_std().await,
            });
        }
        Ok(Self {
            file: file.ok_or_else(|| Error::invalid("file", "is required"))?,
            user,
        })
    }
}
