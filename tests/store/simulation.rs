//! Many clients at once against a deployment in which everything fails now and then, and the invariants afterwards.
//!
//! `MYELIN_SIM_TURNS` sets how long it runs, and `MYELIN_SIM_SEED` the first seed. A seed fixes the faults and the
//! clients' choices; ids stay random.

mod invariants;
mod user;

use std::{collections::BTreeMap, panic::catch_unwind, time::Duration};

use myelin_domain::{
    id::WebhookId,
    resource::{Webhook, WebhookEvent},
};

use crate::world::{
    World,
    dynamo::{Faults, Life, Sabotage},
};

const USERS: usize = 5;
const TURNS_EACH: usize = 5;
const CAP: u32 = 3;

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
        pause: if sabotage.is_some() {
            0.02
        } else {
            up_to(0.008)
        },
        queue_trouble: up_to(0.15),
        clock_skew_ms: fastrand::i64(0..3000),
        sabotage,
    }
}

/// Panics if an invariant is broken. Otherwise gives the counts of what happened.
fn run(seed: u64, sabotage: Option<Sabotage>) -> BTreeMap<String, usize> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        let hand_offs = if fastrand::bool() {
            "handoff_after_seconds = 0"
        } else {
            ""
        };
        let world = World::new(
            faults(sabotage),
            &format!("[limits]\nwait_seconds = 120\n{hand_offs}"),
        );
        let (project, client) = world.project(CAP).await;
        let observer = world.process(Life::Perfect);

        // The guard refuses this address, so each attempt is recorded and nothing is dialled.
        let id = WebhookId::random();
        let url = "http://127.0.0.1:9/".to_owned();
        let secret = observer
            .vault
            .seal(
                &myelin_service::secret_context(project.id, id),
                "whsec_c2VjcmV0".into(),
            )
            .await
            .unwrap();
        let events = vec![
            WebhookEvent::Completed,
            WebhookEvent::Cancelled,
            WebhookEvent::Failed,
            WebhookEvent::Waiting,
        ];
        observer
            .store
            .put(
                project.id,
                &Webhook {
                    id,
                    url,
                    events,
                    secret,
                    created_at: observer.now(),
                },
            )
            .await
            .unwrap();

        tokio::spawn(world.clone().sweep_every_minute());
        let users = (0..USERS).map(|number| {
            user::User::new(number, client.clone(), &world, project.id).live(TURNS_EACH)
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
        invariants::check_webhooks(&observer, (project.id, id), &lives).await;
        observer
            .store
            .delete::<Webhook>(project.id, id)
            .await
            .unwrap();
        tokio::time::sleep(Duration::from_secs(38 * 60)).await;
        let mut counts = invariants::check(&world, project.id, &client.key, &lives).await;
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
    let (first, mut totals) = (
        setting("MYELIN_SIM_SEED", 1),
        BTreeMap::<String, usize>::new(),
    );
    let mut failed = Vec::new();
    for seed in
        first..first + setting("MYELIN_SIM_TURNS", 200).div_ceil((USERS * TURNS_EACH) as u64)
    {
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
    if std::env::var_os("MYELIN_SIM_SEED").is_none() {
        for name in [
            "turn.completed",
            "turn.cancelled",
            "turn.retrying",
            "turn.waiting",
            "deaths",
            "pauses",
            "conflicts",
            "lost replies",
        ] {
            assert!(totals[name] > 0, "the run had no {name}");
        }
    }
}

/// Damage spreads, so a run may trip over something else first.
fn is_noticed(sabotage: Sabotage, complaint: &str) -> bool {
    let mut panics = (1..=20).filter_map(|seed| catch_unwind(|| run(seed, Some(sabotage))).err());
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
