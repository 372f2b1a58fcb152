//! What a turn may cost in calls, capacity units and round trips, as on Lambda. Counts do not flake.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::world::{
    World,
    client::{Client, Frame, Read},
    dynamo::{Faults, Life, ROUND_TRIP, Tally},
};

async fn session(config: &str) -> (Arc<World>, Client, String) {
    let world = World::new(Faults::default(), config);
    let (_, client) = world.project(20).await;
    let id = client
        .call(
            "POST",
            "",
            "",
            &json!({"model_id": "scripted", "thinking_enabled": false}),
        )
        .await
        .1["id"]
        .as_str()
        .unwrap()
        .to_owned();
    (world, client, id)
}

async fn send(client: &Client, session: &str, content: &str) -> String {
    let (status, event) = client
        .once(
            "POST",
            &format!("/{session}/messages"),
            "",
            &json!({"content": content}),
        )
        .await;
    assert_eq!(status, 201, "{event}");
    event["turn_id"].as_str().unwrap().to_owned()
}

/// Counts from the send until the turn's watchdog has come and gone.
async fn cost(
    world: &World,
    client: &Client,
    session: &str,
    content: &str,
    seconds: u64,
    watched: bool,
) -> Tally {
    *world.network.tally.lock().unwrap() = Tally::default();
    let turn = send(client, session, content).await;
    let until = Instant::now() + Duration::from_secs(seconds + 12);
    if watched {
        client
            .read(session, &turn, &mut Vec::new(), usize::MAX)
            .await;
    }
    tokio::time::sleep_until(until).await;
    let tally = world.network.tally.lock().unwrap().clone();
    assert_eq!(
        client.get(&format!("/{session}")).await["status"],
        "COMPLETE"
    );
    println!("{tally:?}");
    tally
}

fn one_minute_of_words() -> String {
    format!("{}\n/sleep 20", "word ".repeat(3000))
}

#[tokio::test(start_paused = true)]
async fn a_short_turn_with_a_reader() {
    let (world, client, id) = session("").await;
    let tally = cost(&world, &client, &id, "hello", 0, true).await;
    assert!(
        tally.calls <= 22 && tally.write_units <= 36.0 && tally.read_units <= 20.0,
        "{tally:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_minute_of_streaming_to_one_reader() {
    let (world, client, id) = session("").await;
    let tally = cost(&world, &client, &id, &one_minute_of_words(), 64, true).await;
    assert!(
        tally.write_units <= 800.0 && tally.read_units <= 1000.0,
        "{tally:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_minute_that_nobody_watches() {
    let (world, client, id) = session("").await;
    let tally = cost(&world, &client, &id, &one_minute_of_words(), 64, false).await;
    assert!(
        tally.write_units <= 210.0 && tally.read_units <= 330.0,
        "{tally:?}"
    );
}

/// The rate and the state together, the accepting transaction, the queue, the session, then the claim and the history
/// together. With a key that is not cached, one more comes first.
#[tokio::test(start_paused = true)]
async fn five_round_trips_lie_between_a_send_and_the_model() {
    let (world, client, id) = session("").await;
    for _ in 0..30 {
        client
            .once("POST", &format!("/{id}/messages"), "", &Value::Null)
            .await;
    }
    let observer = world.process(Life::Perfect);
    let key = observer
        .authenticate(&client.key)
        .await
        .unwrap()
        .session(id.parse().unwrap())
        .unwrap();
    let began = observer.now();
    send(&client, &id, "a b c\n/sleep 1").await;
    sleep(Duration::from_secs(1)).await;
    let first_delta = world
        .store(Life::Perfect)
        .read_from(key, 1, 10)
        .await
        .unwrap()
        .entries
        .into_iter()
        .find(|entry| !entry.is_permanent())
        .unwrap();
    assert_eq!(
        first_delta.at.since(began).as_millis() / ROUND_TRIP.as_millis(),
        5
    );
}

/// The rate, the state and the open streams together, then the transaction and the history together.
#[tokio::test(start_paused = true)]
async fn two_round_trips_lie_between_a_live_send_and_the_model() {
    let (world, client, id) = session("").await;
    let path = format!("/{id}/messages");
    let mut waited = Duration::ZERO;
    for key in ["to warm the function", "with a history"] {
        let began = Instant::now();
        let mut stream = client
            .live(&world, &path, key, &json!({"content": "a b c\n/sleep 1"}))
            .await
            .unwrap();
        let mut frames = Vec::new();
        stream.read(&mut frames, 3).await;
        waited = began.elapsed();
        assert!(frames[2].is_delta());
        stream.read(&mut frames, usize::MAX).await;
        sleep(Duration::from_millis(1500)).await;
    }
    assert_eq!(waited.as_millis() / ROUND_TRIP.as_millis(), 2);
}

async fn live_cost(content: &str) -> Tally {
    let (world, client, id) = session("").await;
    *world.network.tally.lock().unwrap() = Tally::default();
    let mut stream = client
        .live(
            &world,
            &format!("/{id}/messages"),
            "",
            &json!({"content": content}),
        )
        .await
        .unwrap();
    assert_eq!(stream.read(&mut Vec::new(), usize::MAX).await, Read::NoMore);
    sleep(Duration::from_secs(12)).await;
    let tally = world.network.tally.lock().unwrap().clone();
    println!("{tally:?}");
    tally
}

#[tokio::test(start_paused = true)]
async fn a_short_live_turn() {
    let tally = live_cost("hello").await;
    assert!(
        tally.calls <= 12 && tally.write_units <= 25.0 && tally.read_units <= 10.0,
        "{tally:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_live_minute_costs_little_more_than_one_that_nobody_watches() {
    let (world, client, id) = session("").await;
    let unwatched = cost(&world, &client, &id, &one_minute_of_words(), 64, false).await;
    let live = live_cost(&one_minute_of_words()).await;
    assert!(
        live.write_units <= 1.2 * unwatched.write_units
            && live.read_units <= 1.2 * unwatched.read_units,
        "{live:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_reader_of_a_live_turn_gets_fine_deltas_within_a_second() {
    for joins_after in [0, 500, 3000] {
        let (world, client, id) = session("").await;
        let message = json!({"content": one_minute_of_words()});
        let mut frames = Vec::new();
        let mut stream = client
            .live(&world, &format!("/{id}/messages"), "", &message)
            .await
            .unwrap();
        stream.read(&mut frames, 1).await;
        let turn = frames[0].event["turn_id"].as_str().unwrap();
        sleep(Duration::from_millis(joins_after)).await;
        let joined = Instant::now();
        let mut seen = Vec::new();
        client.read(&id, turn, &mut seen, 5).await;
        assert!(seen[2..].iter().all(Frame::is_delta) && joined.elapsed() < Duration::from_secs(1));
    }
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_a_long_sessions_reads_level() {
    let (world, client, id) =
        session("[[models]]\nid = 'scripted'\napi = 'scripted'\ncontext_window = 4096").await;
    let mut reads = Vec::new();
    for _ in 0..60 {
        reads.push(
            cost(&world, &client, &id, &"word ".repeat(60), 0, false)
                .await
                .read_units,
        );
    }
    let events = client.get(&format!("/{id}/events?limit=100")).await;
    let kinds = events["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| &event["type"]);
    let first_compaction = kinds
        .take_while(|kind| *kind != "context.compacted")
        .filter(|kind| *kind == "user.message")
        .count();
    assert!((3..20).contains(&first_compaction));
    assert!(
        reads
            .iter()
            .all(|units| *units <= 2.0 * reads[first_compaction - 2]),
        "{reads:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_turn_reads_no_more_for_the_sub_agents_before_it() {
    let (world, client, id) = session("").await;
    let delegating = "/tool task {\"prompt\": \"Count.\"}\n".repeat(20);
    let mut reads = Vec::new();
    for _ in 0..8 {
        cost(&world, &client, &id, &delegating, 0, false).await;
        // Any of three processes takes the send. Now none of them has the key in its cache.
        sleep(Duration::from_secs(120)).await;
        reads.push(
            cost(&world, &client, &id, "hello", 0, false)
                .await
                .read_units,
        );
    }
    assert!(
        reads.iter().all(|units| *units <= 1.2 * reads[0]),
        "{reads:?}"
    );
}
