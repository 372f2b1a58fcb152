//! What the deployment says of itself and of the caller's key, and what a project has used.

use std::time::Duration;

use axum::{Json, http::header, response::IntoResponse};
use myelin_domain::{
    id::{KeyId, ProjectId},
    tenant::Scope,
};
use myelin_http::{
    App, Caller, Page, PageParams, Paging, Params, Result, op,
    usage::{Days, DaysParams, UsageOut},
};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    status: &'static str,
}

/// Check that the API answers
#[utoipa::path(get, path = "/v1/health", tag = "deployment", security(()), responses((status = 200, body = Health, description = "It does")))]
pub(crate) async fn get_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Get this document
#[utoipa::path(
    get, path = "/v1/openapi.json", tag = "deployment", security(()),
    responses((status = 200, body = Object, description = "The OpenAPI document")),
)]
pub(crate) async fn get_openapi() -> impl IntoResponse {
    // No one function holds every route, so `myelin openapi` writes the document and a test keeps it current.
    (
        [(header::CONTENT_TYPE, "application/json")],
        include_str!("../../../docs/openapi.json"),
    )
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OwnKey {
    id: KeyId,
    name: Option<String>,
    scopes: Vec<Scope>,
    project: OwnProject,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OwnProject {
    id: ProjectId,
    name: String,
}

/// Get the key that makes this request
#[utoipa::path(
    get, path = "/v1/key", tag = "deployment",
    responses((status = 200, body = OwnKey, description = "Its name, scopes and project")),
)]
pub(crate) async fn get_key(caller: Caller<op::AnyKey>) -> Json<OwnKey> {
    Json(OwnKey {
        id: caller.key.id,
        name: caller.key.name.clone(),
        scopes: caller.key.scopes().to_vec(),
        project: OwnProject {
            id: caller.project.id,
            name: caller.project.name.clone(),
        },
    })
}

#[derive(Serialize, ToSchema)]
#[schema(as = Model)]
pub(crate) struct ModelOut {
    id: String,
    context_window: u32,
    /// Whether it is shown images.
    vision: bool,
    /// Whether it is shown PDFs.
    pdf: bool,
    /// Whether it is offered tools.
    tools: bool,
    /// Whether the Jobs API and `myelin chat` use it.
    default: bool,
}

/// List the models that this project may use
#[utoipa::path(
    get, path = "/v1/models", tag = "deployment", params(PageParams),
    responses((status = 200, body = Page<ModelOut>, description = "A page of models")),
)]
pub(crate) async fn list_models(
    service: App,
    caller: Caller<op::ListModels>,
    mut page: Paging,
) -> Result<Paging> {
    let config = service.config_no_older_than(Duration::ZERO).await?;
    let allowed = config
        .models
        .iter()
        .filter(|model| caller.project.allows_model(&model.id));
    for (count, model) in (1..).zip(allowed).skip(page.after::<usize>()?.unwrap_or(0)) {
        let id = model.id.clone();
        let default = model.id == config.default_model();
        if !page.push(
            count,
            &ModelOut {
                id,
                context_window: model.context_window,
                vision: model.profile.vision,
                pdf: model.profile.pdf,
                tools: model.takes_tools(),
                default,
            },
        ) {
            break;
        }
    }
    Ok(page)
}

/// Get the project's usage
///
/// A turn counts once, on the day that it ends.
#[utoipa::path(
    get, path = "/v1/usage", tag = "deployment", params(DaysParams, ("user" = Option<String>, Query, description = "Only this end user's")),
    responses((status = 200, body = UsageOut, description = "Turns and tokens by day and model")),
)]
pub(crate) async fn get_usage(
    service: App,
    caller: Caller<op::ListSessions>,
    days: Days,
    params: Params,
) -> Result<Json<UsageOut>> {
    days.usage(&service, caller.project.id, params.user()?.as_ref())
        .await
        .map(Json)
}
