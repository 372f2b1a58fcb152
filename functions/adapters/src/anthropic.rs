//! Anthropic's Managed Agents. Its agents, sessions and files are ours.

mod agents;
mod environments;
mod events;
mod files;
mod history;
mod input;
mod page;
mod send;
mod servers;
mod sessions;
mod settings;
mod stream;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
};
use myelin_service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route(
            "/anthropic/v1/agents",
            get(agents::list).post(agents::create),
        )
        .route(
            "/anthropic/v1/agents/{id}",
            get(agents::get).post(agents::update),
        )
        .route("/anthropic/v1/agents/{id}/versions", get(agents::versions))
        .route("/anthropic/v1/agents/{id}/archive", post(agents::archive))
        .route(
            "/anthropic/v1/environments",
            get(environments::list).post(environments::create),
        )
        .route(
            "/anthropic/v1/environments/{id}",
            get(environments::get)
                .post(environments::update)
                .delete(environments::delete),
        )
        .route(
            "/anthropic/v1/environments/{id}/archive",
            post(environments::archive),
        )
        .route(
            "/anthropic/v1/sessions",
            get(sessions::list).post(sessions::create),
        )
        .route(
            "/anthropic/v1/sessions/{id}",
            get(sessions::get)
                .post(sessions::update)
                .delete(sessions::delete),
        )
        .route(
            "/anthropic/v1/sessions/{id}/archive",
            post(sessions::archive),
        )
        .route(
            "/anthropic/v1/sessions/{id}/resources",
            get(files::list_mounts).post(files::add_mount),
        )
        .route(
            "/anthropic/v1/sessions/{id}/events",
            get(history::list).post(send::send),
        )
        .route(
            "/anthropic/v1/sessions/{id}/events/stream",
            get(stream::stream),
        )
        .route("/anthropic/v1/files", get(files::list).post(files::upload))
        .route(
            "/anthropic/v1/files/{id}",
            get(files::get).delete(files::delete),
        )
        .route(
            "/anthropic/v1/files/{id}/content",
            get(crate::files::content),
        )
        .layer(DefaultBodyLimit::max(myelin_resources::FORM_BYTES))
}
