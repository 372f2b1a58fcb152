//! `myelin verify --model`: what a real model must do for Myelin, each in a session of its own.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use futures::{FutureExt, TryStreamExt};
use myelin_domain::event::{Event, Kind};
use serde_json::{Value, json};

use super::verdict::{Verdict, in_time};
use crate::{
    api::{Api, field},
    events, transfer,
};

const READY: &str = "Reply with the one word: ready";
const ONE_CALL: &str =
    r#"Call lookup with the key "alpha", then reply with exactly what it returned."#;
const TWO_CALLS: &str = r#"Call lookup twice in one reply, with the keys "alpha" and "beta". Then reply with exactly what both returned."#;
const NO_TOOLS: Verdict = Verdict::Skipped("the model takes no tools");
/// A square of 64 pixels, all of them red.
const RED: &[u8] = include_bytes!("red.png");
/// A model that keeps calling is not followed further.
const MAX_STEPS: u32 = 6;

struct Checks<'a> {
    api: &'a Api,
    /// As `GET /v1/models` shows it.
    model: &'a Value,
    /// The collection and id of all that is to be deleted afterwards.
    made: Mutex<Vec<[String; 2]>>,
}

/// Each failure ends with the setting that is most likely its cause.
pub(super) async fn check_all(api: &Api, model: &Value) -> Vec<(&'static str, Result<Verdict>)> {
    let checks = Checks {
        api,
        model,
        made: Mutex::default(),
    };
    let all = [
        (
            "text",
            checks.text().boxed_local(),
            "check `base_url`, `api`, `upstream_model` and `api_key_env`",
        ),
        (
            "thinking",
            checks.thinking().boxed_local(),
            "check `dialect`, or set `profile.thinking_on`",
        ),
        (
            "a tool call and its result",
            checks.one_call().boxed_local(),
            "check `tools` and `dialect`, and that the server's chat template supports tools",
        ),
        (
            "two calls at once",
            checks.two_calls().boxed_local(),
            "check `dialect`, or set `profile.short_call_ids = true`",
        ),
        (
            "an image",
            checks.image().boxed_local(),
            "set `vision = false`",
        ),
        (
            "a typed answer",
            checks.typed_answer().boxed_local(),
            "check `dialect`, or set `profile.typed_answers`",
        ),
        (
            "a turn after a cancel",
            checks.after_a_cancel().boxed_local(),
            "set `profile.user_may_follow_tool = false`",
        ),
    ];
    let running = all.map(|(name, check, advice)| async move {
        (
            name,
            in_time(check)
                .await
                .map_err(|error| anyhow::anyhow!("{error:#}; {advice}")),
        )
    });
    let mut verdicts = futures::future::join_all(running).await;
    if let Err(error) = checks.clear_up().await {
        verdicts.push(("removing what the checks made", Err(error)));
    }
    verdicts
}

fn lookup() -> Value {
    let schema =
        json!({"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]});
    json!({"tools": [{"name": "lookup", "description": "Gives the value of a key.", "input_schema": schema}]})
}

/// What `lookup` gives, which no model could guess.
fn value_of(key: &str, session: &str) -> String {
    myelin_domain::sha256_hex([key, session].concat())[..6].to_owned()
}

fn answer_in(events: &[Event]) -> String {
    let last = events.iter().rev().find_map(|event| match &event.kind {
        Kind::Message { content, .. } => Some(content.to_lowercase()),
        _ => None,
    });
    last.unwrap_or_default()
}

impl Checks<'_> {
    fn remember(&self, collection: &str, made: &Value) -> String {
        let id = field(made, "id");
        let mut all = self.made.lock().expect("nothing panics under this lock");
        all.push([collection.to_owned(), id.clone()]);
        id
    }

    async fn session(&self, mut settings: Value) -> Result<String> {
        settings["model_id"] = self.model["id"].clone();
        Ok(self.remember(
            "sessions",
            &self.api.post_once(&["sessions"], &settings).await?,
        ))
    }

    async fn send(&self, session: &str, mut message: Value) -> Result<()> {
        message["max_steps"] = MAX_STEPS.into();
        self.api
            .post_once(&["sessions", session, "messages"], &message)
            .await
            .map(drop)
    }

    /// The latest turn's events, to its end. Each call of `lookup` is answered, or ends in a cancel.
    async fn follow(&self, session: &str, cancels: bool) -> Result<Vec<Event>> {
        let mut seen: Vec<Event> = Vec::new();
        let mut cursor = None;
        loop {
            // A stream closes when the turn waits.
            let stream = events::stream(self.api, session, None, cursor.take(), None);
            let more: Vec<_> = stream.try_collect().await?;
            let (last_cursor, last) = more
                .last()
                .cloned()
                .context("the stream closed before the turn ended")?;
            seen.extend(more.into_iter().map(|(_, event)| event));
            cursor = Some(last_cursor);
            match &last.kind {
                Kind::Waiting { .. } if cancels => self.cancel(session).await?,
                Kind::Waiting { calls } => {
                    for call in calls {
                        self.answer(session, &call.call_id, &seen).await?;
                    }
                }
                Kind::Cancelled { .. } if cancels => return Ok(seen),
                _ => return events::outcome(&last).map(|()| seen),
            }
        }
    }

    async fn answer(&self, session: &str, id: &str, seen: &[Event]) -> Result<()> {
        let key = seen.iter().find_map(|event| match &event.kind {
            Kind::ToolCall { call_id, input, .. } if call_id == id => {
                input.parsed()["key"].as_str().map(str::to_owned)
            }
            _ => None,
        });
        let result = json!({"call_id": id, "content": value_of(&key.unwrap_or_default(), session)});
        self.api
            .post(&["sessions", session, "tool_results"], &result)
            .await
            .map(drop)
    }

    async fn cancel(&self, session: &str) -> Result<()> {
        self.api
            .post(&["sessions", session, "cancel"], &json!({}))
            .await
            .map(drop)
    }

    /// A new session, and the events of its one turn.
    async fn turn(&self, settings: Value, message: Value) -> Result<(String, Vec<Event>)> {
        let session = self.session(settings).await?;
        self.send(&session, message).await?;
        let events = self.follow(&session, false).await?;
        Ok((session, events))
    }

    async fn text(&self) -> Result<Verdict> {
        let (_, events) = self
            .turn(
                json!({"thinking_enabled": false}),
                json!({"content": READY}),
            )
            .await?;
        ensure!(!answer_in(&events).is_empty(), "the model said nothing");
        Ok(Verdict::Passed)
    }

    async fn thinking(&self) -> Result<Verdict> {
        let message = json!({"content": "What is 17 times 23? Think it through, without tools."});
        let (_, events) = self
            .turn(json!({"reasoning_effort": "high"}), message)
            .await?;
        let has_thought = events
            .iter()
            .any(|event| matches!(event.kind, Kind::Thinking { .. }));
        Ok(if has_thought {
            Verdict::Passed
        } else {
            Verdict::Skipped("the request was accepted, but the model showed no thinking")
        })
    }

    /// Gives the most calls that came in one reply.
    async fn looks_up(&self, content: &str, keys: &[&str]) -> Result<usize> {
        let (session, events) = self.turn(lookup(), json!({"content": content})).await?;
        let waits = events.iter().filter_map(|event| match &event.kind {
            Kind::Waiting { calls } => Some(calls.len()),
            _ => None,
        });
        let most = waits.max().context("the model did not call the tool")?;
        let is_repeated = |key: &&str| answer_in(&events).contains(&value_of(key, &session));
        ensure!(
            keys.iter().all(is_repeated),
            "the model's answer lacks what the tool returned"
        );
        Ok(most)
    }

    async fn one_call(&self) -> Result<Verdict> {
        ensure!(
            self.model["tools"] != false,
            "the model takes no tools, as its entry or its server says, so the agent has no shell"
        );
        self.looks_up(ONE_CALL, &["alpha"])
            .await
            .map(|_| Verdict::Passed)
    }

    async fn two_calls(&self) -> Result<Verdict> {
        if self.model["tools"] == false {
            return Ok(NO_TOOLS);
        }
        Ok(match self.looks_up(TWO_CALLS, &["alpha", "beta"]).await? {
            1 => Verdict::Skipped("the model made its calls one after the other"),
            _ => Verdict::Passed,
        })
    }

    async fn image(&self) -> Result<Verdict> {
        if self.model["vision"] != true {
            return Ok(Verdict::Skipped("set `vision = true` if the model sees"));
        }
        let file = tempfile::Builder::new().suffix(".png").tempfile()?;
        std::fs::write(&file, RED)?;
        let id = self.remember(
            "files",
            &transfer::upload(self.api, file.path(), None).await?,
        );
        let message = json!({"content": "What colour is this image? Reply with one word, without tools.", "files": [id]});
        let (_, events) = self.turn(json!({}), message).await?;
        let answer = answer_in(&events);
        ensure!(
            answer
                .split(|c: char| !c.is_alphabetic())
                .any(|word| word == "red"),
            "the model did not name its colour"
        );
        Ok(Verdict::Passed)
    }

    async fn typed_answer(&self) -> Result<Verdict> {
        let schema = json!({
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
            "additionalProperties": false,
        });
        let message = json!({"content": "What is the capital of France?", "output_schema": schema});
        let (_, events) = self.turn(json!({}), message).await?;
        let has_output = |event: &Event| {
            matches!(
                event.kind,
                Kind::Completed {
                    output: Some(_),
                    ..
                }
            )
        };
        ensure!(
            events.iter().any(has_output),
            "the turn ended with no output"
        );
        Ok(Verdict::Passed)
    }

    async fn after_a_cancel(&self) -> Result<Verdict> {
        if self.model["tools"] == false {
            return Ok(NO_TOOLS);
        }
        let session = self.session(lookup()).await?;
        self.send(&session, json!({"content": ONE_CALL})).await?;
        let events = self.follow(&session, true).await?;
        if !events
            .iter()
            .any(|event| matches!(event.kind, Kind::Cancelled { .. }))
        {
            return Ok(Verdict::Skipped("the model made no call to cancel"));
        }
        self.send(&session, json!({"content": READY})).await?;
        ensure!(
            !answer_in(&self.follow(&session, false).await?).is_empty(),
            "the model said nothing"
        );
        Ok(Verdict::Passed)
    }

    async fn clear_up(&self) -> Result<()> {
        let made = std::mem::take(&mut *self.made.lock().expect("nothing panics under this lock"));
        for [collection, id] in &made {
            if collection == "sessions" {
                self.stop(id).await?;
            }
            self.api.delete(&[collection, id]).await?;
        }
        Ok(())
    }

    /// A check that ran out of time has left its turn running.
    async fn stop(&self, session: &str) -> Result<()> {
        self.cancel(session).await?;
        events::stream(self.api, session, None, None, None)
            .try_for_each(async |_| Ok(()))
            .await
    }
}
