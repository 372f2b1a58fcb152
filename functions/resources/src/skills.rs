//! Skills in the Agent Skills format.

use std::io::Read;

use axum::{Json, http::StatusCode};
use myelin_domain::resource::Skill;
use myelin_http::{App, Caller, Page, PageParams, Paging, Path, Result, op};
use myelin_service::Error;

use crate::{multipart::UploadForm, skill_package};

/// Upload a skill
///
/// A zip of the skill's folder, or a bare `SKILL.md`.
#[utoipa::path(
    post, path = "/v1/skills", tag = "skills", request_body(content = UploadForm, content_type = "multipart/form-data"),
    responses((status = 201, body = Skill, description = "The new skill")),
)]
pub(crate) async fn create_skill(
    service: App,
    caller: Caller<op::CreateSkill>,
    form: UploadForm,
) -> Result<(StatusCode, Json<Skill>)> {
    if form.user.is_some() {
        return Err(myelin_service::Error::invalid("user", "is not a field of a skill").into());
    }
    let mut upload = Vec::new();
    (&form.file.content).read_to_end(&mut upload)?;
    let read = tokio::task::spawn_blocking(move || skill_package::read(&upload))
        .await
        .map_err(std::io::Error::other)?;
    let package = read.map_err(|problem| Error::invalid("file", problem))?;
    let skill = service
        .create_skill(
            caller.project.id,
            package.name,
            package.description,
            package.archive,
        )
        .await?;
    Ok((StatusCode::CREATED, Json(skill)))
}

/// List skills
#[utoipa::path(
    get, path = "/v1/skills", tag = "skills", params(PageParams),
    responses((status = 200, body = Page<Skill>, description = "A page of skills")),
)]
pub(crate) async fn list_skills(
    service: App,
    caller: Caller<op::ReadSkills>,
    page: Paging,
) -> Result<Paging> {
    page.docs(&service, caller.project.id, |skill: Skill| skill)
        .await
}

/// Get a skill
#[utoipa::path(
    get, path = "/v1/skills/{skill_id}", tag = "skills", params(("skill_id" = String, Path)),
    responses((status = 200, body = Skill, description = "The skill")),
)]
pub(crate) async fn get_skill(
    service: App,
    caller: Caller<op::ReadSkills>,
    Path(id): Path<String>,
) -> Result<Json<Skill>> {
    Ok(Json(
        service.require(caller.project.id, "skill", &id).await?,
    ))
}

/// Delete a skill
#[utoipa::path(
    delete, path = "/v1/skills/{skill_id}", tag = "skills", params(("skill_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_skill(
    service: App,
    caller: Caller<op::DeleteSkill>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service.delete_skill(caller.project.id, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
