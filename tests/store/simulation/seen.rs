//! What a client remembers of its sessions.

use crate::world::client::Frame;

#[derive(Default)]
pub struct Turn {
    pub id: String,
    /// As its sender saw it, perhaps live.
    pub frames: Vec<Frame>,
    /// As a second reader did, from the store alone.
    pub polled: Vec<Frame>,
    pub denied: Vec<String>,
}

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub turns: Vec<Turn>,
    pub is_deleted: bool,
}

impl Turn {
    pub fn events(&self, kind: &str) -> impl Iterator<Item = &serde_json::Value> {
        self.frames
            .iter()
            .filter(move |frame| frame.is(kind))
            .map(|frame| &frame.event)
    }

    pub fn is_completed(&self) -> bool {
        self.events("turn.completed").next().is_some()
    }

    pub fn warns_of(&self, code: &str) -> bool {
        self.events("turn.warning")
            .any(|warning| warning["code"] == code)
    }

    pub fn message(&self) -> &str {
        self.frames[0].event["content"].as_str().unwrap()
    }
}
