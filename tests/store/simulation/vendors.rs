//! Messages sent as other vendors' clients send them, and repeated until they are taken.

use std::sync::Arc;

use myelin_domain::{id::SessionKey, log::Body};
use serde_json::{Value, json};

use super::invariants::log_of;
use crate::world::{World, client::Client, dynamo::Life};

pub const PROTOCOLS: [&str; 3] = ["/ai-sdk", "/anthropic", "/openai"];

fn request(protocol: &str, session: &str, name: &str, text: &str) -> (String, Value) {
    let parts = json!([{"type": "text", "text": text}]);
    match protocol {
        "/ai-sdk" => (
            "/ai-sdk/chat".to_owned(),
            json!({"id": session, "message": {"id": name, "role": "user", "parts": parts}}),
        ),
        "/anthropic" => (
            format!("/anthropic/v1/sessions/{session}/events"),
            json!({"events": [{"type": "user.message", "content": parts}]}),
        ),
        _ => (
            "/openai/v1/responses".to_owned(),
            json!({"model": "scripted", "conversation": session.replace("ses_", "conv_"), "input": text, "stream": true}),
        ),
    }
}

/// Gives the id of the one turn that it began. `name` is unique, and `text` is too.
pub async fn send(
    world: &Arc<World>,
    client: &Client,
    protocol: &str,
    key: SessionKey,
    (name, text): (&str, &str),
) -> String {
    let (path, body) = request(protocol, &key.session.to_string(), name, text);
    // The second time is that of a client which never got the first reply.
    for _ in 0..fastrand::u8(1..3) {
        let sent = client.post_live(world, &path, name, &body).await;
        assert_eq!(sent.err(), None, "POST {path}");
    }
    let log = log_of(&world.store(Life::Perfect), key).await;
    let is_ours = |body: &Body| matches!(body, Body::Prompt(prompt) if prompt.content == text);
    let turns: Vec<_> = (log.iter())
        .filter(|entry| entry.records.iter().any(|record| is_ours(&record.body)))
        .map(|entry| entry.turn.to_string())
        .collect();
    assert_eq!(turns.len(), 1, "{path} lost a message, or took it twice");
    turns[0].clone()
}
