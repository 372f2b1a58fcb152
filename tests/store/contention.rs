//! One project under load, where transactions that overlap on an item conflict as they do on DynamoDB.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::world::{
    World,
    dynamo::{Faults, Life},
};

#[tokio::test(start_paused = true)]
async fn two_hundred_sends_a_second_all_succeed() {
    fastrand::seed(1);
    let world = World::new(Faults::default(), "");
    let (project, client) = world.project(1000).await;
    let user = async |number: u64| {
        let id = client
            .call("POST", "", "", &json!({"model_id": "scripted"}))
            .await
            .1["id"]
            .as_str()
            .unwrap()
            .to_owned();
        sleep(Duration::from_micros(fastrand::u64(..2_000_000))).await;
        let (status, body) = client
            .once(
                "POST",
                &format!("/{id}/messages"),
                "",
                &json!({"content": "hello"}),
            )
            .await;
        assert_eq!(status, 201, "send {number}: {body}");
        sleep(Duration::from_secs(1)).await;
        assert_eq!(client.get(&format!("/{id}")).await["status"], "COMPLETE");
    };
    join_all((0..400).map(user)).await;
    assert!(
        world.network.tally.lock().unwrap().faults["conflicts"] > 0,
        "nothing overlapped, so nothing was shown"
    );
    assert_eq!(
        world
            .store(Life::Perfect)
            .running_turns(project.id)
            .await
            .unwrap(),
        0
    );
}
