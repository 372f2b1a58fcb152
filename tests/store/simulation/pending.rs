//! Messages that are sent during a turn, and that each is run once or given back once.

use serde_json::Value;
use tokio::time::sleep;

use super::seen::{Interjection, Session};
use crate::world::{
    chance::{chance, millis},
    client::Client,
};

/// Sends them one after another, each under its key, and takes some back.
pub async fn interject(
    client: &Client,
    session: &str,
    messages: Vec<(String, Value)>,
) -> Vec<Interjection> {
    let mut sent = Vec::new();
    for (key, mut message) in messages {
        sleep(millis(0..700)).await;
        let mode = fastrand::choice(["queue", "queue", "steer", "steer", "interrupt"]).unwrap();
        message["if_running"] = mode.into();
        let path = format!("/{session}/messages");
        let (status, reply) = client.call("POST", &path, &key, &message).await;
        assert!(matches!(status, 201 | 202), "{reply}");
        if chance(0.2) {
            assert_eq!(
                client.call("POST", &path, &key, &message).await,
                (status, reply.clone())
            );
        }
        let id = reply["id"].as_str().unwrap().to_owned();
        let mut was_taken_back = Some(false);
        if chance(0.2) {
            sleep(millis(0..300)).await;
            let path = format!("/{session}/pending_messages/{id}");
            let status = client.once("DELETE", &path, "", &Value::Null).await.0;
            was_taken_back = (status != 503).then_some(status == 204);
        }
        sent.push(Interjection {
            id,
            mode,
            was_taken_back,
        });
    }
    sent
}

pub fn check(session: &Session) {
    let events: Vec<_> = session
        .turns
        .iter()
        .flat_map(|turn| &turn.frames)
        .map(|frame| &frame.event)
        .collect();
    let withdrawn = events
        .iter()
        .filter_map(|event| event["withdrawn"].as_array())
        .flatten();
    let fates: Vec<_> = events.iter().copied().chain(withdrawn).collect();
    for message in &session.interjections {
        let seen = fates.iter().filter(|fate| fate["id"] == message.id).count();
        assert!(
            match message.was_taken_back {
                Some(was_taken_back) => seen == usize::from(!was_taken_back),
                None => seen <= 1,
            },
            "the log was rewritten, or {} was run or given back {seen} times",
            message.id
        );
    }
    for mode in ["queue", "steer", "interrupt"] {
        let of_mode = session
            .interjections
            .iter()
            .filter(|message| message.mode == mode);
        let positions =
            of_mode.filter_map(|message| events.iter().position(|event| event["id"] == message.id));
        assert!(positions.is_sorted(), "{mode} messages ran out of order");
    }
    for pair in session.turns.windows(2) {
        let next = &pair[0].frames.last().unwrap().event["next_turn_id"];
        assert!(
            next.is_null() || *next == pair[1].id,
            "{next} did not come next"
        );
    }
}
