//! Whatever the user said or attached, and whatever the agent made, is kept or warned about. These
//! checks go by events and by the saved workspace, and not by the fold that they judge.

use std::collections::HashMap;

use myelin_domain::{
    id::ProjectId,
    log::{Body, Entry},
};
use myelin_store::object_keys;

use super::seen::{Session, Turn};
use crate::world::{
    World,
    model::{MISCONFIGURED, OBJECTIONABLE},
    sandbox::{Files, outputs_of},
};

fn content_of(world: &World, project: ProjectId, file: &str) -> String {
    let key = object_keys::file(project, file.parse().unwrap());
    String::from_utf8(world.objects.0.lock().unwrap()[&key].to_vec()).unwrap()
}

/// Once a turn has completed, the workspace holds every attachment up to its own, a fork's included.
pub fn check_inputs(
    world: &World,
    project: ProjectId,
    session: &Session,
    log: &[Entry],
    workspace: &Files,
) {
    let Some(completed) = session.turns.iter().rfind(|turn| turn.is_completed()) else {
        return;
    };
    let end = log
        .iter()
        .rposition(|entry| entry.turn.to_string() == completed.id)
        .unwrap();
    for record in log[..end].iter().flat_map(|entry| &entry.records) {
        let (Body::Prompt(prompt) | Body::Steer(prompt)) = &record.body else {
            continue;
        };
        for file in &prompt.files {
            let content = content_of(world, project, &file.id.to_string());
            let copies = workspace
                .iter()
                .filter(|(path, held)| path.starts_with("inputs/") && **held == content)
                .count();
            assert!(copies <= 1, "{} was placed twice", file.id);
            assert!(
                copies == 1
                    || session
                        .turns
                        .iter()
                        .any(|turn| turn.warns_of("input_missing")),
                "{} was neither placed nor warned about in {}",
                file.id,
                session.id
            );
        }
    }
}

/// The outputs of the turn's commands, where the saved workspace has them.
fn made_by(turn: &Turn, workspace: &Files) -> Vec<String> {
    let commands = turn
        .events("agent.tool_call")
        .filter_map(|call| call["input"]["command"].as_str());
    commands
        .flat_map(outputs_of)
        .filter(|path| workspace.contains_key(&format!("outputs/{path}")))
        .collect()
}

/// A turn delivers what it made or warns, and one that completes also catches up with earlier ones.
pub fn check_outputs(world: &World, project: ProjectId, session: &Session, workspace: &Files) {
    let mut delivered = Vec::new();
    let mut owed = Vec::new();
    for turn in &session.turns {
        for file in turn.events("agent.file").map(|event| &event["file"]) {
            let path = file["path"].as_str().unwrap();
            assert_eq!(
                content_of(world, project, file["id"].as_str().unwrap()),
                path
            );
            assert!(!delivered.contains(&path), "{path} was delivered twice");
            delivered.push(path);
        }
        let made = made_by(turn, workspace);
        owed.extend(made.clone());
        owed.retain(|path| !delivered.contains(&path.as_str()));
        let is_answerable = turn.is_completed() || made.iter().any(|path| owed.contains(path));
        assert!(
            owed.is_empty() || !is_answerable || turn.warns_of("file_not_delivered"),
            "{owed:?} was neither delivered nor warned about in {}",
            turn.id
        );
        let is_at_limit = turn.events("agent.file").count() == 100;
        assert!(
            owed.is_empty() || !turn.is_completed() || is_at_limit,
            "{} left {owed:?} for later",
            turn.id
        );
    }
}

/// Only a message that the provider objects to causes any to be left out, and it blocks no later turn.
pub fn check_messages(session: &Session, log: &[Entry]) {
    let mut messages = HashMap::new();
    for record in log.iter().flat_map(|entry| &entry.records) {
        if let Body::Prompt(prompt) = &record.body {
            messages.insert(record.id, &prompt.content);
        } else if let Body::Withheld(withheld) = &record.body {
            let mut left_out = withheld.whole.iter().filter_map(|id| messages.get(id));
            assert!(
                left_out.any(|text| text.contains(OBJECTIONABLE)),
                "only harmless text was withheld"
            );
        }
    }
    let is_refused = |turn: &Turn| {
        turn.events("turn.failed")
            .any(|end| end["error"]["type"] == "model_rejected")
    };
    for pair in session.turns.windows(2) {
        let is_harmless = !pair[1].message().contains(OBJECTIONABLE)
            && !pair[1].message().contains(MISCONFIGURED)
// It may bring back text that the turn which it replaces had left out.
&& pair[1].frames[0].event["replaces"].is_null();
        assert!(
            !(is_refused(&pair[0]) && is_harmless && is_refused(&pair[1])),
            "{} is poisoned",
            session.id
        );
    }
}
