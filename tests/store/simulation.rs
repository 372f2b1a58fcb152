//! Many clients at once against a deployment in which everything fails now and then, and the invariants afterwards.
//!
//! `MYELIN_SIM_TURNS` sets how long it runs, and `MYELIN_SIM_SEED` the first seed. A seed fixes the faults and the
//! clients' choices; ids stay random.

mod diary;
mod invariants;
mod nothing_lost;
mod pending;
mod product;
mod seen;
mod user;
mod vendors;

use std::{collections::BTreeMap, panic::catch_unwind, time::Duration};

use myelin_domain::resource::{Webhook, WebhookEvent};

use self::user::Habits;
use crate::world::{
    World,
    dynamo::{Faults, Life},
    sabotage::Sabotage,
};

/// Enough for every kind of event and fault to come up.
const USUAL_TURNS: u64 = 200;
const USERS: usize = 5;
const TURNS_EACH: usize = 5;
const CAP: u32 = 3;
/// The window is never filled: the provider says when a prompt is too long.
const CONFIG: &str = "
[[models]]
id = 'scripted'
api = 'scripted'
context_window = 20_000_000

[limits]
wait_seconds = 120
";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn faults(sabotage: Option<Sabotage>) -> Faults {
    let up_to = |most: f64| fastrand::f64() * most;
    Faults {
        refusal: 0.001 + up_to(0.12),
        lost_reply: up_to(0.15),
        partial_batch: up_to(0.5),
        half_transaction: up_to(0.6),
        index_lag: up_to(0.5),
        death: up_to(0.006),
        model_trouble: up_to(0.15),
        pause: if sabotage == Some(Sabotage::Fence) {
            0.02
        } else {
            up_to(0.008)
        },
        queue_trouble: up_to(0.15),
        clock_skew_ms: fastrand::i64(0..3000),
        sabotage,
    }
}

/// A missing safeguard shows sooner to users who lean on it.
fn habits(sabotage: Option<Sabotage>) -> Habits {
    let usual = Habits {
        cancels: 0.2,
        forks_early: 0.15,
        attaches: 0.3,
        streams: 0.5,
        interjects: 0.3,
    };
    match sabotage {
        Some(Sabotage::OwedOutputs) => Habits {
            cancels: 1.0,
            forks_early: 0.0,
            ..usual
        },
        Some(Sabotage::ForkedInputs) => Habits {
            cancels: 0.0,
            forks_early: 1.0,
            attaches: 0.9,
            ..usual
        },
        Some(Sabotage::Fence | Sabotage::SlotRelease) | None => usual,
    }
}

/// Its clock moves only when every task waits.
fn seeded_runtime(seed: u64) -> tokio::runtime::Runtime {
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap()
}

/// Panics if an invariant is broken. Otherwise gives the counts of what happened.
fn run(seed: u64, sabotage: Option<Sabotage>) -> BTreeMap<String, usize> {
    seeded_runtime(seed).block_on(async {
        let hands_off = fastrand::bool() || sabotage == Some(Sabotage::OwedOutputs);
        let hand_offs = if hands_off {
            "handoff_after_seconds = 0"
        } else {
            ""
        };
        let world = World::new(faults(sabotage), &format!("{CONFIG}{hand_offs}"));
        let (project, client) = world.project(CAP).await;
        let observer = world.process(Life::Perfect);

        // The guard refuses this address, so each attempt is recorded and nothing is dialled.
        let url = "http://127.0.0.1:9/".to_owned();
        let events = vec![
            WebhookEvent::Completed,
            WebhookEvent::Cancelled,
            WebhookEvent::Failed,
            WebhookEvent::Waiting,
        ];
        let id = observer
            .create_webhook(project.id, url, events)
            .await
            .unwrap()
            .0
            .id;

        tokio::spawn(world.clone().sweep_every_minute());
        let users = (0..USERS).map(|number| {
            user::User::new(number, client.clone(), &world, project.id, habits(sabotage))
                .live(TURNS_EACH)
        });
        let lives = tokio::time::timeout(
            Duration::from_secs(3 * 3600),
            futures::future::join_all(users),
        )
        .await;
        let lives = lives.expect("a turn or a client is stuck");

        // Long enough for every paused worker to wake, and for the last pass of every purge.
        world.network.heal();
        tokio::time::sleep(Duration::from_secs(100)).await;
        invariants::check_webhooks(&world, (project.id, id), &lives).await;
        observer
            .remove::<Webhook>(project.id, "webhook", &id.to_string())
            .await
            .unwrap();
        tokio::time::sleep(Duration::from_secs(38 * 60)).await;
        let mut counts = invariants::check(&world, project.id, &client.key, &lives).await;
        for (number, life) in lives.iter().enumerate() {
            let noted = diary::check(&world, project.id, &user::name(number), life).await;
            *counts.entry("notes appended".to_owned()).or_default() += noted;
        }
        counts.extend(
            world
                .network
                .tally
                .lock()
                .unwrap()
                .faults
                .iter()
                .map(|(name, count)| (name.to_string(), *count)),
        );
        counts
    })
}

#[test]
fn no_turn_is_lost_stuck_or_run_twice() {
    let first = setting("MYELIN_SIM_SEED", 1);
    let mut totals = BTreeMap::<String, usize>::new();
    let turns = setting("MYELIN_SIM_TURNS", USUAL_TURNS);
    let mut failed = Vec::new();
    for seed in first..first + turns.div_ceil((USERS * TURNS_EACH) as u64) {
        let counts = catch_unwind(|| run(seed, None))
            .inspect_err(|_| failed.push(seed))
            .unwrap_or_default();
        counts
            .into_iter()
            .for_each(|(name, count)| *totals.entry(name).or_default() += count);
    }
    println!("{totals:#?}");
    assert!(
        failed.is_empty(),
        "the simulation failed with MYELIN_SIM_SEED in {failed:?}"
    );
    if turns >= USUAL_TURNS {
        for name in [
            "turn.completed",
            "turn.cancelled",
            "turn.retrying",
            "turn.waiting",
            "turn.failed: model_rejected",
            "turn.warning: text_withheld",
            "context.compacted",
            "agent.file",
            "attachments",
            "user.steer",
            "pending messages that began a turn",
            "pending messages withdrawn",
            "steps with sub-agents together",
            "turns shown from memory",
            "turns through /ai-sdk",
            "turns through /anthropic",
            "turns through /openai",
            "sub-agents' calls",
            "notes appended",
            "snapshots",
            "deaths",
            "pauses",
            "conflicts",
            "lost replies",
        ] {
            assert!(totals.get(name) > Some(&0), "the run had no {name}");
        }
    }
}

/// Damage spreads, so a run may trip over something else first.
fn is_noticed(sabotage: Sabotage, complaint: &str) -> bool {
    let mut panics = (1..=40).filter_map(|seed| catch_unwind(|| run(seed, Some(sabotage))).err());
    panics.any(|panic| {
        panic
            .downcast_ref::<String>()
            .is_some_and(|message| message.contains(complaint))
    })
}

#[test]
fn it_notices_when_the_fence_is_removed() {
    assert!(is_noticed(Sabotage::Fence, "the log was rewritten"));
}

#[test]
fn it_notices_when_slots_are_not_released() {
    assert!(is_noticed(Sabotage::SlotRelease, "a slot leaked"));
}

#[test]
fn it_notices_when_a_cancel_during_a_hand_off_forgets_the_outputs() {
    assert!(is_noticed(
        Sabotage::OwedOutputs,
        "neither delivered nor warned about"
    ));
}

#[test]
fn it_notices_when_a_fork_loses_its_attachment() {
    assert!(is_noticed(
        Sabotage::ForkedInputs,
        "neither placed nor warned about"
    ));
}
