//! The configuration of a deployed stack.

use axum::Json;
use garde::Validate;
use myelin_http::{Admin, App, Result, Valid};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConfigText {
    /// Empty until one is pushed.
    #[garde(skip)]
    toml: String,
}

/// Get the configuration that was pushed
#[utoipa::path(
    get, path = "/v1/admin/config", tag = "admin",
    responses((status = 200, body = ConfigText, description = "The configuration")),
)]
pub(crate) async fn get_config(service: App, _: Admin) -> Result<Json<ConfigText>> {
    Ok(Json(ConfigText {
        toml: service.pushed_config().await?,
    }))
}

/// Replace the configuration
///
/// Every function has it within 30 s. `myelin serve` reads a file instead, and answers 409.
#[utoipa::path(
    put, path = "/v1/admin/config", tag = "admin", request_body = ConfigText,
    responses((status = 200, body = ConfigText, description = "The configuration")),
)]
pub(crate) async fn put_config(
    service: App,
    _: Admin,
    Valid(body): Valid<ConfigText>,
) -> Result<Json<ConfigText>> {
    service.push_config(&body.toml).await?;
    Ok(Json(body))
}
