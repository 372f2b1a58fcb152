//! All of `/v1` that is not a session's or the admin's.

mod agents;
mod credentials;
mod files;
mod headers;
mod info;
mod mcp_servers;
mod multipart;
mod notes;
mod schedules;
mod skill_package;
mod skills;
mod uploads;
mod urls;
mod users;
mod webhooks;

use axum::extract::DefaultBodyLimit;
use myelin_http::Routes;
use utoipa_axum::routes;

pub use files::content_of;
pub use mcp_servers::register_mcp_server;
pub use multipart::{BODY_BYTES as FORM_BYTES, UploadForm};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(info::get_health))
        .routes(routes!(info::get_openapi))
        .routes(routes!(info::get_key))
        .routes(routes!(info::list_models))
        .routes(routes!(info::get_usage))
        .routes(routes!(files::upload_file, files::list_files))
        .routes(routes!(
            files::get_file,
            files::update_file,
            files::delete_file
        ))
        .routes(routes!(files::download_file))
        .routes(routes!(uploads::begin_upload))
        .routes(routes!(uploads::complete_upload))
        .routes(routes!(skills::create_skill, skills::list_skills))
        .routes(routes!(skills::get_skill, skills::delete_skill))
        .routes(routes!(
            mcp_servers::create_mcp_server,
            mcp_servers::list_mcp_servers
        ))
        .routes(routes!(
            mcp_servers::get_mcp_server,
            mcp_servers::update_mcp_server,
            mcp_servers::delete_mcp_server
        ))
        .routes(routes!(
            credentials::create_credential,
            credentials::list_credentials
        ))
        .routes(routes!(
            credentials::get_credential,
            credentials::update_credential,
            credentials::delete_credential
        ))
        .routes(routes!(webhooks::create_webhook, webhooks::list_webhooks))
        .routes(routes!(webhooks::get_webhook, webhooks::delete_webhook))
        .routes(routes!(webhooks::list_deliveries))
        .routes(routes!(agents::create_agent, agents::list_agents))
        .routes(routes!(
            agents::get_agent,
            agents::update_agent,
            agents::delete_agent
        ))
        .routes(routes!(agents::list_agent_versions))
        .routes(routes!(agents::get_agent_version))
        .routes(routes!(users::rank_users))
        .routes(routes!(users::get_user, users::erase_user))
        .routes(routes!(notes::list_notes))
        .routes(routes!(
            notes::get_note,
            notes::put_note,
            notes::delete_note
        ))
        .routes(routes!(
            schedules::create_schedule,
            schedules::list_schedules
        ))
        .routes(routes!(
            schedules::get_schedule,
            schedules::update_schedule,
            schedules::delete_schedule
        ))
        .routes(routes!(schedules::run_schedule, schedules::list_runs))
        .layer(DefaultBodyLimit::max(multipart::BODY_BYTES))
}
