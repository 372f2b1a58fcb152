//! The AI SDK's `useChat`. A chat is a session, and an assistant's message is a turn.

mod chat;
mod chunk;
mod chunker;
mod input;
mod links;
mod messages;
mod send;

use std::sync::Arc;

use axum::{
    Router,
    routing::{delete, get, post},
};
use myelin_service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/ai-sdk/chat", post(send::send))
        .route("/ai-sdk/chat/{id}", delete(chat::delete))
        .route("/ai-sdk/chat/{id}/stream", get(chat::resume))
        .route("/ai-sdk/chat/{id}/messages", get(chat::load))
        .route("/ai-sdk/chat/{id}/stop", post(chat::stop))
        .route("/ai-sdk/files/{link}", get(chat::download))
}
