//! Sessions, messages, cancel, answers and tokens.

mod answers;
mod create;
mod messages;
mod pending;
mod sessions;
mod tokens;
mod view;
mod workspace;

use myelin_http::Routes;
use utoipa_axum::routes;

pub use answers::{ApprovalIn, ToolResultIn};
pub use messages::{MessageIn, Sender};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create::create_session, sessions::list_sessions))
        .routes(routes!(
            sessions::get_session,
            sessions::update_session,
            sessions::delete_session
        ))
        .routes(routes!(messages::send_message))
        .routes(routes!(messages::cancel_turn))
        .routes(routes!(pending::list_pending_messages))
        .routes(routes!(pending::take_back_message))
        .routes(routes!(workspace::get_workspace))
        .routes(routes!(workspace::download_workspace_part))
        .routes(routes!(workspace::download_media))
        .routes(routes!(create::fork_session))
        .routes(routes!(answers::post_tool_result))
        .routes(routes!(answers::post_approval))
        .routes(routes!(tokens::create_token))
}
