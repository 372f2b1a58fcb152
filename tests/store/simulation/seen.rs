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
    /// The other vendor's protocol that it was sent in.
    pub protocol: Option<&'static str>,
}

/// A message that was sent while a turn may have been open.
pub struct Interjection {
    pub id: String,
    pub mode: &'static str,
    /// `None` if the answer to taking it back was lost.
    pub was_taken_back: Option<bool>,
}

#[derive(Default)]
pub struct Session {
    pub id: String,
    pub turns: Vec<Turn>,
    pub interjections: Vec<Interjection>,
    pub is_deleted: bool,
}

impl Turn {
    pub fn events(&self, kind: &str) -> impl Iterator<Item = &serde_json::Value> {
        self.frames
            .iter()
            .filter(move |frame| frame.is(kind))
            .map(|frame| &frame.event)
    }

    /// The frame of the wait that the turn is in, as far as it has been read, and its position.
    pub fn wait(&self) -> Option<(usize, Frame)> {
        let position = self
            .frames
            .iter()
            .rposition(|frame| !frame.is("user.answer"))?;
        Some((position, self.frames[position].clone()))
            .filter(|(_, frame)| frame.is("turn.waiting"))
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
