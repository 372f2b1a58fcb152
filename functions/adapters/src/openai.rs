//! OpenAI's Responses and Conversations. A conversation is a session, and a response is a turn up
//! to its next wait or its end.

mod answers;
mod catalog;
mod conversations;
mod create;
mod events;
mod ids;
mod import;
mod input;
mod items;
mod locate;
mod options;
mod output;
mod reply;
mod responses;
mod stored;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
};
use myelin_service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/openai/v1/responses", post(create::create))
        .route(
            "/openai/v1/responses/{id}",
            get(responses::get).delete(responses::delete),
        )
        .route("/openai/v1/responses/{id}/cancel", post(responses::cancel))
        .route(
            "/openai/v1/responses/{id}/input_items",
            get(responses::input_items),
        )
        .route("/openai/v1/conversations", post(conversations::create))
        .route(
            "/openai/v1/conversations/{id}",
            get(conversations::get)
                .post(conversations::update)
                .delete(conversations::delete),
        )
        .route(
            "/openai/v1/conversations/{id}/items",
            get(conversations::list_items).post(conversations::add_items),
        )
        .route(
            "/openai/v1/conversations/{id}/items/{item}",
            get(conversations::get_item).delete(conversations::delete_item),
        )
        .route("/openai/v1/models", get(catalog::list_models))
        .route("/openai/v1/models/{*id}", get(catalog::get_model))
        .route(
            "/openai/v1/files",
            get(catalog::list_files).post(catalog::upload_file),
        )
        .route(
            "/openai/v1/files/{id}",
            get(catalog::get_file).delete(catalog::delete_file),
        )
        .route("/openai/v1/files/{id}/content", get(crate::files::content))
        .layer(DefaultBodyLimit::max(myelin_resources::FORM_BYTES))
}
