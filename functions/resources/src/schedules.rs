//! Schedules, and their runs.

use axum::{Json, http::StatusCode};
use garde::Validate;
use myelin_domain::{
    id::{AgentId, ScheduleId, SessionId},
    limits::SCHEDULE_BYTES,
    rules::{self, check},
    schedule::{Run, Schedule},
    text::quote,
    time::Time,
    user::User,
};
use myelin_http::{
    App, Caller, IdempotencyKey, Page, PageParams, Paging, Params, Path, Result, Valid, op,
};
use myelin_service::{DocCursor, NewSchedule, ScheduleEdit};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScheduleIn {
    /// Required without `session_id`.
    #[garde(length(max = 256))]
    agent_id: Option<String>,
    /// Each firing queues its message here. Without it, each makes a session.
    #[garde(length(max = 256))]
    session_id: Option<String>,
    #[garde(skip)]
    user: Option<User>,
    /// The message, of at most 65,536 bytes.
    #[garde(custom(sendable))]
    #[schema(min_length = 1)]
    content: String,
    /// Minute, hour, day of the month, month, and day of the week.
    #[garde(length(max = 256))]
    cron: String,
    /// An IANA zone. UTC by default.
    #[garde(length(max = 64))]
    timezone: Option<String>,
    #[serde(default)]
    #[garde(skip)]
    paused: bool,
}

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SchedulePatch {
    #[garde(inner(custom(sendable)))]
    #[schema(min_length = 1)]
    content: Option<String>,
    #[garde(length(max = 256))]
    cron: Option<String>,
    #[garde(length(max = 64))]
    timezone: Option<String>,
    #[garde(skip)]
    paused: Option<bool>,
}

fn sendable(content: &String, _: &()) -> garde::Result {
    check(content.len() <= SCHEDULE_BYTES, || {
        format!("must be at most {SCHEDULE_BYTES} bytes")
    })?;
    // It must fit in an item, together with the index's copy.
    check(quote(content).len() <= 2 * SCHEDULE_BYTES + 2, || {
        format!(
            "must be at most {} bytes once escaped as JSON",
            2 * SCHEDULE_BYTES
        )
    })?;
    rules::text(SCHEDULE_BYTES)(content, &())
}

#[derive(Serialize, ToSchema)]
#[schema(as = Schedule)]
pub(crate) struct ScheduleOut {
    id: ScheduleId,
    #[schema(required)]
    agent_id: Option<AgentId>,
    #[schema(required)]
    session_id: Option<SessionId>,
    #[schema(required)]
    user: Option<User>,
    content: String,
    cron: String,
    timezone: String,
    paused: bool,
    /// Null while it is paused. It is in the past while a firing waits for room.
    #[schema(required)]
    next_run_at: Option<Time>,
    created_at: Time,
    updated_at: Time,
}

fn show(schedule: Schedule) -> ScheduleOut {
    ScheduleOut {
        id: schedule.id,
        agent_id: schedule.agent_id,
        session_id: schedule.session_id,
        user: schedule.user,
        content: schedule.content,
        cron: schedule.cron,
        timezone: schedule.timezone,
        paused: schedule.next_run_at.is_none(),
        next_run_at: schedule.next_run_at,
        created_at: schedule.created_at,
        updated_at: schedule.updated_at,
    }
}

/// Create a schedule
///
/// It fires with the authority of this key, and pauses if the key is deleted.
#[utoipa::path(
    post, path = "/v1/schedules", tag = "schedules", request_body = ScheduleIn,
    responses((status = 201, body = ScheduleOut, description = "The new schedule")),
)]
pub(crate) async fn create_schedule(
    service: App,
    caller: Caller<op::CreateSchedule>,
    Valid(body): Valid<ScheduleIn>,
) -> Result<(StatusCode, Json<ScheduleOut>)> {
    let new = NewSchedule {
        agent_id: body.agent_id,
        session_id: body.session_id,
        user: body.user,
        content: body.content,
        cron: body.cron,
        timezone: body.timezone.unwrap_or_else(|| "UTC".to_owned()),
        is_paused: body.paused,
    };
    Ok((
        StatusCode::CREATED,
        Json(show(service.create_schedule(&caller, new).await?)),
    ))
}

/// List schedules
#[utoipa::path(
    get, path = "/v1/schedules", tag = "schedules", params(PageParams, ("user" = Option<String>, Query, description = "Only this end user's")),
    responses((status = 200, body = Page<ScheduleOut>, description = "A page of schedules")),
)]
pub(crate) async fn list_schedules(
    service: App,
    caller: Caller<op::ReadSchedules>,
    params: Params,
    page: Paging,
) -> Result<Paging> {
    let project = caller.project.id;
    let Some(user) = params.user()? else {
        return page.docs(&service, project, show).await;
    };
    let schedules = service
        .schedules_of(user.key(project), page.after()?, page.limit + 1)
        .await?;
    Ok(page.filled(
        schedules
            .into_iter()
            .map(|schedule| (DocCursor::at(&schedule), show(schedule))),
    ))
}

/// Get a schedule
#[utoipa::path(
    get, path = "/v1/schedules/{schedule_id}", tag = "schedules", params(("schedule_id" = String, Path)),
    responses((status = 200, body = ScheduleOut, description = "The schedule")),
)]
pub(crate) async fn get_schedule(
    service: App,
    caller: Caller<op::ReadSchedules>,
    Path(id): Path<String>,
) -> Result<Json<ScheduleOut>> {
    Ok(Json(show(
        service.require(caller.project.id, "schedule", &id).await?,
    )))
}

/// Change, pause or resume a schedule
///
/// It fires with the authority of this key from then on.
#[utoipa::path(
    patch, path = "/v1/schedules/{schedule_id}", tag = "schedules", request_body = SchedulePatch,
    params(("schedule_id" = String, Path)),
    responses((status = 200, body = ScheduleOut, description = "The schedule")),
)]
pub(crate) async fn update_schedule(
    service: App,
    caller: Caller<op::UpdateSchedule>,
    Path(id): Path<String>,
    Valid(body): Valid<SchedulePatch>,
) -> Result<Json<ScheduleOut>> {
    let edit = ScheduleEdit {
        content: body.content,
        cron: body.cron,
        timezone: body.timezone,
        is_paused: body.paused,
    };
    Ok(Json(show(
        service.update_schedule(&caller, &id, &edit).await?,
    )))
}

/// Delete a schedule
#[utoipa::path(
    delete, path = "/v1/schedules/{schedule_id}", tag = "schedules", params(("schedule_id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
pub(crate) async fn delete_schedule(
    service: App,
    caller: Caller<op::DeleteSchedule>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    service.delete_schedule(caller.project.id, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Fire a schedule now
///
/// It works while the schedule is paused, and leaves `next_run_at` as it is.
#[utoipa::path(
    post, path = "/v1/schedules/{schedule_id}/runs", tag = "schedules",
    params(("schedule_id" = String, Path), ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "Makes a retry safe")),
    responses((status = 201, body = Run, description = "The run")),
)]
pub(crate) async fn run_schedule(
    service: App,
    caller: Caller<op::RunSchedule>,
    key: IdempotencyKey,
    Path(id): Path<String>,
) -> Result<(StatusCode, Json<Run>)> {
    Ok((
        StatusCode::CREATED,
        Json(service.fire_now(&caller, &id, key.0.as_deref()).await?),
    ))
}

/// List a schedule's runs
#[utoipa::path(
    get, path = "/v1/schedules/{schedule_id}/runs", tag = "schedules", params(("schedule_id" = String, Path), PageParams),
    responses((status = 200, body = Page<Run>, description = "A page of the last 30 days' runs")),
)]
pub(crate) async fn list_runs(
    service: App,
    caller: Caller<op::ReadSchedules>,
    Path(id): Path<String>,
    page: Paging,
) -> Result<Paging> {
    let project = caller.project.id;
    let schedule: Schedule = service.require(project, "schedule", &id).await?;
    page.docs(&service, (project, schedule.id), |run: Run| run)
        .await
}
