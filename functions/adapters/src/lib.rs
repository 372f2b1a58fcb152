//! Other people's protocols, as views of the same sessions and log.
//!
//! Requests map to the service's calls, and the narration to frames. The routes that stream are
//! served by the live function, and the rest by this crate's own.

mod ai_sdk;
mod anthropic;
mod content;
mod errors;
mod files;
mod listing;
mod openai;
mod relay;
mod request;
mod tools;

use std::sync::Arc;

use axum::Router;
use myelin_service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .merge(errors::shaped("/ai-sdk", ai_sdk::routes(), errors::plain))
        .merge(errors::shaped("/openai", openai::routes(), errors::openai))
        .merge(errors::shaped(
            "/anthropic",
            anthropic::routes(),
            errors::anthropic,
        ))
}
