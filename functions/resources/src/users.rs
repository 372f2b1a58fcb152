//! End users: who used most, and erasing one.

use axum::{Json, http::StatusCode};
use myelin_domain::{usage::Usage, user::User};
use myelin_http::{App, Caller, Page, PageParams, Paging, Params, Path, Result, op, user_named};
use myelin_service::Error;
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub(crate) struct UserUsage {
    user: String,
    turns: u64,
    #[serde(flatten)]
    #[schema(inline)]
    usage: Usage,
}

/// Rank a month's users
///
/// The most tokens first. Sessions that have no user, and users that were erased, are only in the project's usage.
#[utoipa::path(
    get, path = "/v1/usage/users", tag = "users",
    params(PageParams, ("month" = Option<String>, Query, pattern = "^[0-9]{4}-(0[1-9]|1[0-2])$", description = "In UTC; this month by default")),
    responses((status = 200, body = Page<UserUsage>, description = "A page of users")),
)]
pub(crate) async fn rank_users(
    service: App,
    caller: Caller<op::ListSessions>,
    params: Params,
    page: Paging,
) -> Result<Paging> {
    let date = match params.get("month") {
        Some(month) => format!("{month}-01")
            .parse()
            .ok()
            .filter(|_| month.len() == "2027-01".len()),
        None => Some(service.now().date()),
    };
    let date = date.ok_or_else(|| Error::invalid("month", "must be a month such as 2027-01"))?;
    let rows = service
        .ranking(caller.project.id, date, page.after()?, page.limit + 1)
        .await?;
    Ok(page.filled(rows.into_iter().map(|row| {
        (
            row.rank,
            UserUsage {
                user: row.user,
                turns: row.turns,
                usage: row.usage,
            },
        )
    })))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct UserStatus {
    user: User,
    /// Whether an erasure is under way.
    erasing: bool,
}

/// See whether a user is being erased
#[utoipa::path(
    get, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 200, body = UserStatus, description = "The user")),
)]
pub(crate) async fn get_user(
    service: App,
    caller: Caller<op::ReadUser>,
    Path(user): Path<String>,
) -> Result<Json<UserStatus>> {
    let user = user_named(&user)?;
    let erasing = service.is_erasing(user.key(caller.project.id)).await?;
    Ok(Json(UserStatus { user, erasing }))
}

/// Erase a user
///
/// Their turns are stopped, and their sessions, files, notes and schedules are removed for good.
#[utoipa::path(
    delete, path = "/v1/users/{user}", tag = "users", params(("user" = String, Path)),
    responses((status = 202, body = UserStatus, description = "The erasure has begun")),
)]
pub(crate) async fn erase_user(
    service: App,
    caller: Caller<op::EraseUser>,
    Path(user): Path<String>,
) -> Result<(StatusCode, Json<UserStatus>)> {
    let user = user_named(&user)?;
    service.begin_erasure(user.key(caller.project.id)).await?;
    Ok((
        StatusCode::ACCEPTED,
        Json(UserStatus {
            user,
            erasing: true,
        }),
    ))
}
