//! What must hold, whatever went wrong.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures::TryStreamExt;
use myelin_agent::{Shown, transcript};
use myelin_domain::{
    content::Block,
    fold::Fold,
    id::{ProjectId, SessionKey, WebhookId},
    log::{Body, Entry},
    resource::Delivery,
    time::Time,
};
use myelin_store::{ListCursor, Store, object_keys};
use serde_json::Value;

use super::{
    nothing_lost, pending,
    seen::{Session, Turn},
};
use crate::{
    properties::assert_valid_prompt,
    world::{
        World,
        client::{Client, Frame},
        dynamo::Life,
        sandbox::{LEDGER, files_in},
    },
};

pub async fn log_of(store: &Store, key: SessionKey) -> Vec<Entry> {
    let entries = store.history(key, 1..=u64::MAX, false, None);
    entries
        .map_ok(|stored| stored.entry)
        .try_collect()
        .await
        .unwrap()
}

fn fold_of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Fold {
    let mut fold = Fold::default();
    entries
        .into_iter()
        .flat_map(|entry| &entry.records)
        .for_each(|record| fold.apply(record));
    fold
}

/// The conversation is then more than one pass over the log can give.
fn goes_back_past_a_summary(log: &[Entry]) -> bool {
    let mut fold = Fold::default();
    log.iter().flat_map(|entry| &entry.records).any(|record| {
        fold.apply(record);
        fold.conversation.lacks_before().is_some()
    })
}

pub async fn check_slots(world: &World, project: ProjectId) {
    let store = world.store(Life::Perfect);
    let held = store.running_turns(project).await.unwrap();
    let mut holders = 0;
    for ListCursor(_, id) in store.list_all_by_last_write(project).await.unwrap() {
        let state = store
            .state(SessionKey {
                project,
                session: id,
            })
            .await
            .unwrap()
            .unwrap();
        holders += i64::from(state.turn.is_some_and(|turn| turn.slot.is_some()));
    }
    assert!(
        held == holders,
        "a slot leaked, or was released twice: {held} are taken by {holders} turns"
    );
}

/// Every end and wait of a session that still exists is owed exactly once, and has been tried.
pub async fn check_webhooks(world: &World, owner: (ProjectId, WebhookId), lives: &[Vec<Session>]) {
    let deliveries = world
        .store(Life::Perfect)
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

/// Both readers got the same whole events and the same text, however its deltas were cut.
pub fn check_readers(turn: &Turn) {
    let whole = |frames: &[Frame]| -> Vec<Value> {
        let whole = frames.iter().filter(|frame| !frame.is_delta());
        whole.map(|frame| frame.event.clone()).collect()
    };
    assert!(
        whole(&turn.frames) == whole(&turn.polled),
        "the log was rewritten, or a reader has a gap or a repeat: two readers of {} differ",
        turn.id
    );
    check_frames(&turn.frames);
    check_frames(&turn.polled);
}

fn check_frames(frames: &[Frame]) {
    assert!(frames[0].is("user.message"));
    assert_eq!(frames.iter().filter(|frame| frame.is_terminal()).count(), 1);
    let mut fragments = HashMap::<&str, String>::new();
    for event in frames.iter().map(|frame| &frame.event) {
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
        } else if event["type"] == "turn.retrying" {
            fragments.clear();
        } else if event["type"] == "turn.completed" {
            assert!(
                fragments.is_empty(),
                "the log was rewritten, or text was neither stored nor declared void"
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
    assert_valid_prompt(&transcript::messages(
        &fold_of(log).conversation,
        &Shown::default(),
        true,
    ));
}

pub async fn check_session(world: &Arc<World>, project: ProjectId, key: &str, session: &Session) {
    let observer = world.process(Life::Perfect);
    let store = world.store(Life::Perfect);
    let client = Client::new(vec![observer.clone()], key.to_owned());
    for turn in &session.turns {
        let mut replay = Vec::new();
        client
            .read(&session.id, &turn.id, &mut replay, usize::MAX)
            .await;
        assert!(
            replay == turn.polled,
            "the log was rewritten, or a reader had a gap or a repeat, in {}",
            turn.id
        );
    }
    let key = SessionKey {
        project,
        session: session.id.parse().unwrap(),
    };
    let log = log_of(&store, key).await;
    let state = observer.state(key).await.unwrap();
    if !log.is_empty() {
        check_log(&log);
    }

    let layers = state.workspace.iter().flat_map(|saved| saved.objects());
    let layer =
        |name: String| world.objects.0.lock().unwrap()[&object_keys::workspace(key, &name)].clone();
    let workspace = files_in(layers.flat_map(layer).collect());
    nothing_lost::check_inputs(world, project, session, &log, &workspace);
    nothing_lost::check_outputs(world, project, session, &workspace);
    nothing_lost::check_messages(session, &log);
    pending::check(session);
    if let Some(snapshot) = store.snapshot(key).await.unwrap() {
        let fold = fold_of(log.iter().take_while(|entry| entry.seq <= snapshot.seq));
        assert!(
            snapshot.fold == fold || goes_back_past_a_summary(&log),
            "the log was rewritten, or a snapshot disagrees with it"
        );
    }
    let ledger = workspace.get(LEDGER).cloned().unwrap_or_default();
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
                Body::Repair { .. } => {
                    answers.remove(&record.parent);
                }
                Body::ToolResult(result)
                    if !result.is_error() && commands.contains_key(&result.call_id) =>
                {
                    let copies = ledger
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
    let store = world.store(Life::Perfect);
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
    check_slots(world, project).await;

    // Also forks whose reply was lost, which no client knows of.
    let listed = store.list_all_by_last_write(project).await.unwrap();
    let visible: Vec<_> = listed.iter().map(|position| position.1).collect();
    for &session in &visible {
        let key = SessionKey { project, session };
        let log = log_of(&store, key).await;
        let state = observer.state(key).await.unwrap();
        assert!(
            state.turn.is_none()
                && state.pending.is_empty()
                && log.last().map_or(0, |entry| entry.seq) == state.tail,
            "{session} is half made, or stuck"
        );
    }
    let visible: Vec<_> = visible.iter().map(ToString::to_string).collect();
    // A token's stream permit names its session, holds nothing else, and expires by itself.
    // Delivered files outlive their session.
    let is_orphan = |name: &str| {
        !name.contains("#STREAMS")
            && !name.contains("#DELIVERED")
            && name
                .find("ses_")
                .is_some_and(|at| !visible.iter().any(|id| name[at..].starts_with(id)))
    };
    let mut names = world
        .objects
        .0
        .lock()
        .unwrap()
        .keys()
        .cloned()
        .collect::<Vec<_>>();
    let name_of = |item: &serde_json::Value| format!("{} {}", item["pk"]["S"], item["sk"]["S"]);
    names.extend(world.items().iter().map(name_of));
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
    let days = store
        .usage(project, None, Time(0).date(), observer.now().date())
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

    assert!(
        !names.iter().any(|name| name.contains("BACKLOG#")),
        "a pending message is left behind"
    );
    let snapshots = names
        .iter()
        .filter(|name| name.ends_with("/snapshot"))
        .count();
    let mut counts = BTreeMap::from([
        ("snapshots".to_owned(), snapshots),
        ("turns".to_owned(), turns.len()),
        (
            "turns shown from memory".to_owned(),
            turns
                .iter()
                .filter(|turn| turn.frames.iter().any(Frame::is_from_memory))
                .count(),
        ),
        (
            "live text voided".to_owned(),
            turns
                .iter()
                .flat_map(|turn| &turn.frames)
                .filter(|frame| frame.is("turn.retrying") && frame.is_from_memory())
                .count(),
        ),
        ("commands run".to_owned(), ran.len()),
        (
            "steps with sub-agents together".to_owned(),
            turns
                .iter()
                .flat_map(|turn| turn.frames.windows(2))
                .filter(|pair| {
                    pair.iter()
                        .all(|frame| frame.is("agent.tool_call") && frame.event["name"] == "task")
                })
                .count(),
        ),
    ]);
    for protocol in turns.iter().filter_map(|turn| turn.protocol) {
        *counts
            .entry(format!("turns through {protocol}"))
            .or_default() += 1;
    }
    for event in turns
        .iter()
        .flat_map(|turn| &turn.frames)
        .map(|frame| &frame.event)
    {
        let kind = event["type"].as_str().unwrap();
        let detail = event["error"]["type"].as_str().or(event["code"].as_str());
        let mut count =
            |name: &str, count: usize| *counts.entry(name.to_owned()).or_default() += count;
        count(
            &detail.map_or(kind.to_owned(), |detail| format!("{kind}: {detail}")),
            1,
        );
        count(
            "pending messages that began a turn",
            usize::from(event["next_turn_id"].is_string()),
        );
        count(
            "pending messages withdrawn",
            event["withdrawn"].as_array().map_or(0, Vec::len),
        );
        count("turns replaced", usize::from(event["replaces"].is_string()));
        count("attachments", event["files"].as_array().map_or(0, Vec::len));
        count(
            "sub-agents' calls",
            usize::from(kind == "agent.tool_call" && event["parent_call_id"].is_string()),
        );
    }
    counts
}
