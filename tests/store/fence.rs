//! The fence outlasts its session for as long as the worker that it stops could.

use std::time::Duration;

use myelin_domain::{
    id::SessionKey,
    log::{Body, Head, Record},
    turn::Outcome,
};
use myelin_store::{Appended, Commit};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::world::{
    World,
    dynamo::{Faults, Life},
};

#[tokio::test(start_paused = true)]
async fn a_lost_worker_cannot_append_even_after_its_session_was_purged() {
    let world = World::new(Faults::default(), "");
    let (project, client) = world.project(1).await;
    let service = world.process(Life::Perfect);
    let id = client
        .call(
            "POST",
            "",
            "",
            &json!({"model_id": "scripted", "thinking_enabled": false}),
        )
        .await
        .1["id"]
        .take();
    let id = id.as_str().unwrap();
    client
        .call(
            "POST",
            &format!("/{id}/messages"),
            "",
            &json!({"content": "hello\n/sleep 60000"}),
        )
        .await;
    sleep(Duration::from_secs(1)).await;

    let key = SessionKey {
        project: project.id,
        session: id.parse().unwrap(),
    };
    let held = service.state(key).await.unwrap();
    let started = vec![Record::new(Body::ToolStarted {
        call_id: "call".into(),
    })];
    let next = Head::after_permanent(held.tail).entry(
        held.epoch,
        held.turn.as_ref().unwrap().id,
        service.now(),
        started,
    );
    assert_eq!(
        service
            .end_unheld(key, &held, Outcome::Cancelled)
            .await
            .unwrap(),
        Commit::Done
    );
    assert_eq!(
        client
            .call("DELETE", &format!("/{id}"), "", &Value::Null)
            .await
            .0,
        204
    );
    sleep(Duration::from_secs(1)).await;

    assert_eq!(
        world.store(Life::Perfect).entry(key, 1).await.unwrap(),
        None,
        "the message was not purged"
    );
    assert_eq!(
        world.store(Life::Perfect).append(key, &next).await.unwrap(),
        Appended::Fenced
    );
}
