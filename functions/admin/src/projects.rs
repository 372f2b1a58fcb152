//! Projects, their limits, and what they have used.

use axum::{Json, http::StatusCode};
use garde::Validate;
use ipnet::IpNet;
use myelin_domain::{
    hosts::HostRule,
    id::ProjectId,
    limits::{ALLOWED_HOSTS, NAME_CHARS},
    rules,
    tenant::Project,
};
use myelin_http::{
    Admin, App, Page, PageParams, Paging, Path, Result, Valid,
    usage::{Days, DaysParams, UsageOut, UsageRow},
};
use myelin_service::{Deployment, DocCursor, Error};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What is left out keeps its value, or gets its default. Creating needs `name`.
#[derive(Clone, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectIn {
    #[garde(inner(custom(rules::text(NAME_CHARS))))]
    #[schema(min_length = 1, max_length = 128)]
    name: Option<String>,
    #[garde(range(min = 1, max = 1_000_000))]
    #[schema(minimum = 1, maximum = 1_000_000)]
    max_running_turns: Option<u32>,
    #[garde(range(min = 1))]
    #[schema(minimum = 1)]
    writes_per_minute: Option<u32>,
    #[garde(range(min = 1))]
    #[schema(minimum = 1)]
    max_open_streams: Option<u32>,
    /// Null allows every model.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(inner(custom(rules::distinct(100)))))]
    allowed_models: Option<Option<Vec<String>>>,
    /// Input and output tokens in a calendar month, in UTC. Null is no limit.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(skip)]
    monthly_token_limit: Option<Option<u64>>,
    /// The same for each end user.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(skip)]
    monthly_token_limit_per_user: Option<Option<u64>>,
    /// Sessions, files and notes are deleted once they are this old. Null keeps them.
    #[serde(default, deserialize_with = "rules::given")]
    #[garde(inner(range(min = 1, max = 36_500)))]
    #[schema(minimum = 1, maximum = 36_500)]
    retention_days: Option<Option<u32>>,
    #[garde(length(max = 100))]
    #[schema(value_type = Option<Vec<String>>)]
    outbound_allow: Option<Vec<IpNet>>,
    /// The hosts from which its sessions may choose, besides the configuration's.
    #[garde(length(max = ALLOWED_HOSTS))]
    #[schema(value_type = Option<Vec<String>>)]
    allow_hosts: Option<Vec<HostRule>>,
    #[garde(skip)]
    disabled: Option<bool>,
}

impl ProjectIn {
    fn applied_to(self, old: Project) -> Project {
        Project {
            name: self.name.map_or(old.name, |name| name.trim().to_owned()),
            max_running_turns: self.max_running_turns.unwrap_or(old.max_running_turns),
            writes_per_minute: self.writes_per_minute.unwrap_or(old.writes_per_minute),
            max_open_streams: self.max_open_streams.unwrap_or(old.max_open_streams),
            allowed_models: self.allowed_models.unwrap_or(old.allowed_models),
            monthly_token_limit: self.monthly_token_limit.unwrap_or(old.monthly_token_limit),
            outbound_allow: self.outbound_allow.unwrap_or(old.outbound_allow),
            allow_hosts: self.allow_hosts.unwrap_or(old.allow_hosts),
            monthly_token_limit_per_user: self
                .monthly_token_limit_per_user
                .unwrap_or(old.monthly_token_limit_per_user),
            retention_days: self.retention_days.unwrap_or(old.retention_days),
            disabled: self.disabled.unwrap_or(old.disabled),
            ..old
        }
    }
}

/// Create a project
#[utoipa::path(
    post, path = "/v1/admin/projects", tag = "admin", request_body = ProjectIn,
    responses((status = 201, body = Project, description = "The new project")),
)]
pub(crate) async fn create_project(
    service: App,
    _: Admin,
    Valid(body): Valid<ProjectIn>,
) -> Result<(StatusCode, Json<Project>)> {
    if body.name.is_none() {
        return Err(Error::invalid("name", "is required").into());
    }
    let project = body.applied_to(Project::new(String::new(), service.now()));
    service.create_project(&project).await?;
    Ok((StatusCode::CREATED, Json(project)))
}

/// List projects
#[utoipa::path(
    get, path = "/v1/admin/projects", tag = "admin", params(PageParams),
    responses((status = 200, body = Page<Project>, description = "A page of projects")),
)]
pub(crate) async fn list_projects(service: App, _: Admin, page: Paging) -> Result<Paging> {
    page.docs(&service, Deployment, |project: Project| project)
        .await
}

/// Get a project
#[utoipa::path(
    get, path = "/v1/admin/projects/{project_id}", tag = "admin", params(("project_id" = String, Path)),
    responses((status = 200, body = Project, description = "The project")),
)]
pub(crate) async fn get_project(
    service: App,
    _: Admin,
    Path(id): Path<String>,
) -> Result<Json<Project>> {
    Ok(Json(service.project(&id).await?))
}

/// Update a project
#[utoipa::path(
    patch, path = "/v1/admin/projects/{project_id}", tag = "admin", request_body = ProjectIn,
    params(("project_id" = String, Path)),
    responses((status = 200, body = Project, description = "The updated project")),
)]
pub(crate) async fn update_project(
    service: App,
    _: Admin,
    Path(id): Path<String>,
    Valid(body): Valid<ProjectIn>,
) -> Result<Json<Project>> {
    Ok(Json(
        service
            .update_project(&id, |old| body.clone().applied_to(old))
            .await?,
    ))
}

/// Get a project's usage
#[utoipa::path(
    get, path = "/v1/admin/projects/{project_id}/usage", tag = "admin", params(("project_id" = String, Path), DaysParams),
    responses((status = 200, body = UsageOut, description = "Turns and tokens by day and model")),
)]
pub(crate) async fn get_project_usage(
    service: App,
    _: Admin,
    Path(id): Path<String>,
    days: Days,
) -> Result<Json<UsageOut>> {
    Ok(Json(
        days.usage(&service, service.project(&id).await?.id, None)
            .await?,
    ))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ProjectUsage {
    project_id: ProjectId,
    name: String,
    usage: Vec<UsageRow>,
}

/// List every project's usage
#[utoipa::path(
    get, path = "/v1/admin/usage", tag = "admin", params(PageParams, DaysParams),
    responses((status = 200, body = Page<ProjectUsage>, description = "A page of projects")),
)]
pub(crate) async fn list_usage(
    service: App,
    _: Admin,
    days: Days,
    mut page: Paging,
) -> Result<Paging> {
    let projects = service
        .list::<Project>(Deployment, page.after()?, page.limit + 1)
        .await?;
    let usages = futures::future::try_join_all(
        projects
            .iter()
            .map(|project| days.usage(&service, project.id, None)),
    )
    .await?;
    for (project, usage) in projects.into_iter().zip(usages) {
        let position = DocCursor::at(&project);
        if !page.push(
            position,
            &ProjectUsage {
                project_id: project.id,
                name: project.name,
                usage: usage.items,
            },
        ) {
            break;
        }
    }
    Ok(page)
}
