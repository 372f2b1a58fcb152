//! A user's note, which their sessions append to.

use std::{collections::HashSet, sync::Arc};

use myelin_domain::{
    id::ProjectId,
    user::{Note, User},
};
use serde_json::json;

use super::seen::Session;
use crate::world::{World, dynamo::Life};

pub fn append(text: &str) -> String {
    let arguments = json!({"action": "append", "name": "diary", "text": text});
    format!("/tool memory {arguments}")
}

/// Each append that the model was told of is there, and none is there twice. Gives how many there are.
pub async fn check(world: &Arc<World>, project: ProjectId, name: &str, life: &[Session]) -> usize {
    let owner = name.parse::<User>().unwrap().key(project);
    let store = world.store(Life::Perfect);
    let note = store.get::<Note>(owner, Note::id_of("diary").unwrap());
    let content = note.await.unwrap().map(|note| note.content);
    let mut lines = HashSet::new();
    for line in content.iter().flat_map(|content| content.lines()) {
        assert!(lines.insert(line), "{line} was noted twice");
    }
    for turn in life.iter().flat_map(|session| &session.turns) {
        let events = || turn.frames.iter().map(|frame| &frame.event);
        for call in events().filter(|event| event["input"]["name"] == "diary") {
            let is_done = events()
                .any(|result| result["call_id"] == call["call_id"] && result["content"] == "Done.");
            let text = call["input"]["text"].as_str().unwrap();
            assert!(!is_done || lines.contains(text), "the note {text} was lost");
        }
    }
    lines.len()
}
