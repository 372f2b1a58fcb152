//! A session's own objects: its saved workspace, in the parts that it is stored in, and its media.

use axum::{Json, response::Response};
use myelin_domain::{tenant::Scope, workspace::Workspace};
use myelin_http::{
    App, Caller, Path, Result,
    download::{self, Content},
    op,
};
use serde::Serialize;
use utoipa::ToSchema;

const MIME_TYPE: &str = "application/octet-stream";
const DISPOSITION: &str = "attachment";

#[derive(Serialize, ToSchema)]
#[schema(as = Workspace)]
pub(crate) struct WorkspaceOut {
    /// `layers`, or `tar.gz` for one that 0.1.0 saved. Null if none has been saved.
    #[schema(required)]
    format: Option<&'static str>,
    /// Oldest first.
    parts: Vec<WorkspacePart>,
}

#[derive(Serialize, ToSchema)]
struct WorkspacePart {
    name: String,
    /// Where a layer's index begins.
    #[schema(required)]
    index_at: Option<u64>,
}

/// List the parts of a session's workspace
///
/// `myelin sessions workspace` makes a folder of them.
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/workspace", tag = "sessions", params(("session_id" = String, Path)),
    responses((status = 200, body = WorkspaceOut, description = "The workspace as last saved")),
)]
pub(crate) async fn get_workspace(
    service: App,
    caller: Caller<op::ReadWorkspace>,
    Path(id): Path<String>,
) -> Result<Json<WorkspaceOut>> {
    caller.require(Scope::FilesRead)?;
    let part = |name, index_at| WorkspacePart { name, index_at };
    let (format, parts) = match service.state(caller.session(&id)?).await?.workspace {
        None => (None, Vec::new()),
        Some(Workspace::Layers(chain)) => {
            let parts = chain
                .layers
                .iter()
                .map(|layer| part(layer.object(), Some(layer.index_at)));
            (Some("layers"), parts.collect())
        }
        Some(tarball) => {
            let parts = tarball.objects().into_iter().map(|name| part(name, None));
            (Some("tar.gz"), parts.collect())
        }
    };
    Ok(Json(WorkspaceOut { format, parts }))
}

/// Download a part of a session's workspace
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/workspace/{name}", tag = "sessions",
    params(("session_id" = String, Path), ("name" = String, Path)),
    responses(
        (status = 200, content((Content = "application/octet-stream")), description = "The bytes"),
        (status = 302, description = "A short-lived URL of the bytes"),
    ),
)]
pub(crate) async fn download_workspace_part(
    service: App,
    caller: Caller<op::ReadWorkspace>,
    Path((id, name)): Path<(String, String)>,
) -> Result<Response> {
    caller.require(Scope::FilesRead)?;
    let found =
        service.download_workspace_object(caller.session(&id)?, &name, MIME_TYPE, DISPOSITION);
    Ok(download::respond(found.await?, MIME_TYPE, DISPOSITION))
}

/// Download an image or a PDF that a tool showed the model
#[utoipa::path(
    get, path = "/v1/sessions/{session_id}/media/{name}", tag = "sessions",
    params(("session_id" = String, Path), ("name" = String, Path, description = "From the `media` of an `agent.tool_result`")),
    responses(
        (status = 200, content((Content = "application/octet-stream")), description = "The bytes"),
        (status = 302, description = "A short-lived URL of the bytes"),
    ),
)]
pub(crate) async fn download_media(
    service: App,
    caller: Caller<op::ReadSession>,
    Path((id, name)): Path<(String, String)>,
) -> Result<Response> {
    let found = service.download_media(caller.session(&id)?, &name, MIME_TYPE, DISPOSITION);
    Ok(download::respond(found.await?, MIME_TYPE, DISPOSITION))
}
