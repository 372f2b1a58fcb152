//! What must hold, whatever went wrong.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use myelin_agent::transcript::{self, Scope};
use myelin_domain::{
    id::{ProjectId, SessionKey, WebhookId},
    log::{Block, Body, Entry},
    resource::Delivery,
    time::Time,
};
use myelin_service::Service;
use myelin_store::object_keys;
use serde_json::json;

use super::user::{Session, Turn, log_of};
use crate::{
    properties::assert_valid_prompt,
    world::{World, client::Client, dynamo::Life},
};

pub async fn check_slots(observer: &Service, project: ProjectId) {
    let held = observer.store.running_turns(project).await.unwrap();
    let mut holders = 0;
    for id in observer
        .store
        .list_by_last_write(project, None)
        .await
        .unwrap()
    {
        let state = observer
            .state(SessionKey {
                project,
                session: id,
            })
            .await
            .unwrap();
        holders += i64::from(state.turn.is_some_and(|turn| turn.slot.is_some()));
    }
    assert!(
        held == holders,
        "a slot leaked, or was released twice: {held} are taken by {holders} turns"
    );
}

/// Every end and wait of a session that still exists is owed exactly once, and has been tried.
pub async fn check_webhooks(
    observer: &Service,
    owner: (ProjectId, WebhookId),
    lives: &[Vec<Session>],
) {
    let deliveries = observer
        .store
        .list::<Delivery>(owner, None, 10_000)
        .await
        .unwrap();
    let turns = lives
        .iter()
        .flatten()
        .filter(|session| !session.is_deleted)
        .flat_map(|session| &session.turns);
    for frame in turns
        .flat_map(|turn| &turn.frames)
        .filter(|frame| frame.is_terminal() || frame.is("turn.waiting"))
    {
        let owed: Vec<_> = deliveries
            .iter()
            .filter(|delivery| frame.event["id"] == delivery.event_id.to_string())
            .collect();
        assert!(
            owed.len() == 1 && !owed[0].attempts.is_empty(),
            "{} is owed as {owed:?}",
            frame.event
        );
    }
}

fn check_frames(turn: &Turn) {
    assert!(turn.frames[0].is("user.message"));
    assert_eq!(
        turn.frames
            .iter()
            .filter(|frame| frame.is_terminal())
            .count(),
        1
    );
    let mut fragments = HashMap::<&str, String>::new();
    for event in turn.frames.iter().map(|frame| &frame.event) {
        if let Some(of) = event["event_id"].as_str() {
            fragments
                .entry(of)
                .or_default()
                .push_str(event["delta"].as_str().unwrap());
        } else if event["type"] == "agent.message" || event["type"] == "agent.thinking" {
            let joined = fragments.remove(event["id"].as_str().unwrap());
            assert!(
                joined.as_deref() == event["content"].as_str(),
                "the log was rewritten, or deltas do not add up to {event}"
            );
        }
    }
}

fn check_log(log: &[Entry]) {
    for (earlier, later) in log.iter().zip(&log[1..]) {
        let follows = later.prev == earlier.seq
            && later.epoch >= earlier.epoch
            && (later.turn != earlier.turn) == earlier.ends_turn();
        assert!(
            follows,
            "the log was rewritten, or turns overlap: entry {} after {}",
            later.seq, earlier.seq
        );
    }
    assert!(log.last().is_none_or(Entry::ends_turn), "a turn has no end");
    let records: Vec<_> = log.iter().flat_map(|entry| entry.records.clone()).collect();
    assert_valid_prompt(&transcript::messages(&records, Scope::default()));
}

pub async fn check_session(world: &Arc<World>, project: ProjectId, key: &str, session: &Session) {
    let observer = world.process(Life::Perfect);
    let client = Client::new(vec![observer.clone()], key.to_owned());
    for turn in &session.turns {
        let mut replay = Vec::new();
        client
            .read(&session.id, &turn.id, &mut replay, usize::MAX)
            .await;
        assert!(
            replay == turn.frames,
            "the log was rewritten, or a reader had a gap or a repeat, in {}",
            turn.id
        );
        check_frames(turn);
    }
    let key = SessionKey {
        project,
        session: session.id.parse().unwrap(),
    };
    let log = log_of(&observer, key).await;
    let state = observer.state(key).await.unwrap();
    if !log.is_empty() {
        check_log(&log);
    }

    let archive = state
        .workspace
        .map(|name| world.objects.0.lock().unwrap()[&object_keys::workspace(key, &name)].clone());
    let workspace = String::from_utf8(archive.unwrap_or_default().to_vec()).unwrap();
    let ran = world.sandboxes.0.lock().unwrap().clone();
    for turn in &session.turns {
        let mut commands = HashMap::new();
        let mut answers = HashSet::new();
        for record in log
            .iter()
            .filter(|entry| entry.turn.to_string() == turn.id)
            .flat_map(|entry| &entry.records)
        {
            match &record.body {
                Body::Block {
                    block: Block::Call(call),
                    ..
                } if call.name == "bash" => {
                    let command = call.input().unwrap()["command"]
                        .as_str()
                        .unwrap()
                        .to_owned();
                    assert!(
                        !(turn.denied.contains(&call.id) && ran.contains(&command)),
                        "a denied command ran"
                    );
                    assert!(
                        !commands.values().any(|earlier| *earlier == command),
                        "a stored reply was asked for again"
                    );
                    commands.insert(&call.id, command);
                }
                Body::Block {
                    block: Block::Text { .. },
                    ..
                } => {
                    assert!(
                        answers.insert(&record.parent),
                        "a stored answer was asked for again"
                    )
                }
                Body::ToolResult(result)
                    if !result.is_error && commands.contains_key(&result.call_id) =>
                {
                    let copies = workspace
                        .lines()
                        .filter(|line| *line == commands[&result.call_id])
                        .count();
                    assert_eq!(
                        copies, 1,
                        "the workspace disagrees with the history of {}",
                        turn.id
                    );
                }
                _ => {}
            }
        }
    }
}

pub async fn check(
    world: &Arc<World>,
    project: ProjectId,
    key: &str,
    lives: &[Vec<Session>],
) -> BTreeMap<String, usize> {
    let observer = world.process(Life::Perfect);
    assert_eq!(*world.panics.lock().unwrap(), 0, "a function panicked");
    for session in lives.iter().flatten().filter(|session| !session.is_deleted) {
        check_session(world, project, key, session).await;
    }
    let ran = world.sandboxes.0.lock().unwrap().clone();
    assert_eq!(
        ran.iter().collect::<HashSet<_>>().len(),
        ran.len(),
        "a tool ran twice"
    );
    check_slots(&observer, project).await;

    // Also forks whose reply was lost, which no client knows of.
    let visible = observer
        .store
        .list_by_last_write(project, None)
        .await
        .unwrap();
    for &session in &visible {
        let key = SessionKey { project, session };
        let log = log_of(&observer, key).await;
        let state = observer.state(key).await.unwrap();
        assert!(
            state.turn.is_none() && log.last().map_or(0, |entry| entry.seq) == state.tail,
            "{session} is half made, or stuck"
        );
    }
    let visible: Vec<_> = visible.iter().map(ToString::to_string).collect();
    // A token's stream permit names its session, holds nothing else, and expires by itself.
    let is_orphan = |name: &str| {
        !name.contains("#STREAMS")
            && name
                .find("ses_")
                .is_some_and(|at| !visible.iter().any(|id| name[at..].starts_with(id)))
    };
    let mut scan = json!({"TableName": "myelin"});
    let mut names = world
        .objects
        .0
        .lock()
        .unwrap()
        .keys()
        .cloned()
        .collect::<Vec<_>>();
    loop {
        let mut page = world.network.direct("Scan", &scan).1;
        names.extend(
            page["Items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| format!("{} {}", item["pk"]["S"], item["sk"]["S"])),
        );
        scan["ExclusiveStartKey"] = page["LastEvaluatedKey"].take();
        if scan["ExclusiveStartKey"].is_null() {
            break;
        }
    }
    assert_eq!(
        names.iter().find(|name| is_orphan(name)),
        None,
        "something of a deleted or half-made session is left"
    );

    let turns: Vec<_> = lives
        .iter()
        .flatten()
        .flat_map(|session| &session.turns)
        .collect();
    let days = observer
        .store
        .usage(project, Time(0).date(), observer.now().date())
        .await
        .unwrap();
    let tokens = turns.iter().map(|turn| {
        turn.frames.last().unwrap().event["usage"]["output_tokens"]
            .as_u64()
            .unwrap_or(0)
    });
    let counted = days.iter().fold((0, 0), |sum, day| {
        (sum.0 + day.turns, sum.1 + day.usage.output_tokens)
    });
    assert_eq!(
        counted,
        (turns.len() as u64, tokens.sum()),
        "usage counts a turn twice, or not at all"
    );

    let mut counts = BTreeMap::from([
        ("turns".to_owned(), turns.len()),
        ("commands run".to_owned(), ran.len()),
    ]);
    for event in turns
        .iter()
        .flat_map(|turn| &turn.frames)
        .map(|frame| &frame.event)
    {
        let kind = event["type"].as_str().unwrap();
        let name = event["error"]["type"]
            .as_str()
            .map_or(kind.to_owned(), |error| format!("{kind}: {error}"));
        *counts.entry(name).or_default() += 1;
    }
    counts
}
