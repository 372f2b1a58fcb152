//! One client's life: it sends, reads with reconnects, answers, cancels, forks and deletes, and remembers what it saw.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    agent::Agent,
    id::{ProjectId, SessionKey},
    settings::Settings,
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    diary, invariants, pending,
    seen::{Session, Turn},
    vendors,
};
use crate::world::{
    World,
    chance::{chance, millis},
    client::{Client, Connection, Frame, Read},
    dynamo::Life,
    model::{MISCONFIGURED, OBJECTIONABLE},
};

/// How often a user does each of these to a turn.
#[derive(Clone, Copy)]
pub struct Habits {
    pub cancels: f64,
    pub forks_early: f64,
    pub attaches: f64,
    /// Of messages, and of answers: how many go to a `/stream` route.
    pub streams: f64,
    /// Sends more messages while it runs.
    pub interjects: f64,
}

pub struct User {
    habits: Habits,
    name: String,
    client: Client,
    world: Arc<World>,
    /// What some of its sessions are made from, and follow.
    agent: Option<Agent>,
    project: ProjectId,
    requests: usize,
    /// Whether other messages are being sent during the turn.
    has_company: bool,
}

pub fn name(number: usize) -> String {
    format!("u{number}")
}

impl User {
    pub fn new(
        number: usize,
        client: Client,
        world: &Arc<World>,
        project: ProjectId,
        habits: Habits,
    ) -> Self {
        Self {
            habits,
            name: name(number),
            client,
            agent: None,
            world: world.clone(),
            project,
            requests: 0,
            has_company: false,
        }
    }

    fn unique(&mut self) -> String {
        self.requests += 1;
        format!("{}-{}", self.name, self.requests)
    }

    pub async fn live(mut self, turns: usize) -> Vec<Session> {
        let mut past = Vec::new();
        let mut current = self.create().await;
        for _ in 0..turns {
            if chance(0.2) {
                self.revise_agent().await;
            }
            let early_fork = self
                .converse(&mut current, chance(self.habits.forks_early))
                .await;
            if let Some(mut fork) = early_fork {
                self.converse(&mut fork, false).await;
                past.push(fork);
            }
            let next = match fastrand::u8(..10) {
                0 | 1 => self.fork(&current).await,
                2 => Some(self.create().await),
                _ => None,
            };
            if let Some(next) = next {
                if fastrand::bool() {
                    self.delete(&mut current).await;
                }
                past.push(std::mem::replace(&mut current, next));
            }
        }
        past.push(current);
        past
    }

    /// The first try may be given up at any point, as when the function is killed; then two twins race.
    async fn idempotent(&mut self, path: &str, body: &Value) -> Value {
        let key = self.unique();
        if chance(0.2) {
            let _ = timeout(millis(0..60), self.client.once("POST", path, &key, body)).await;
        }
        let post = || self.client.call("POST", path, &key, body);
        let mut replies =
            futures::future::join_all((0..1 + usize::from(chance(0.2))).map(|_| post())).await;
        assert_eq!(
            (replies[0].0, replies.first()),
            (201, replies.last()),
            "POST {path}"
        );
        replies.remove(0).1
    }

    async fn revise_agent(&mut self) {
        let settings = Settings {
            instruction: Some(self.unique()),
            ..Settings::for_model("scripted")
        };
        let service = self.world.process(Life::Perfect);
        let principal = service.authenticate(&self.client.key).await.unwrap();
        let name = self.name.clone();
        let saved = match &self.agent {
            Some(seen) => {
                service
                    .revise_agent(&principal, seen, name, Default::default(), &settings)
                    .await
            }
            None => service
                .create_agent(&principal, name, Default::default(), &settings)
                .await
                .map(Some),
        };
        self.agent = Some(saved.unwrap().unwrap().0);
    }

    async fn create(&mut self) -> Session {
        let tool = json!({"name": "ask", "description": "", "input_schema": {"type": "object"}, "sub_agents": true});
        let approval: &[&str] = if chance(0.3) { &["bash", "ask"] } else { &[] };
        let mut body = json!({"model_id": "scripted", "metadata": {"user": self.name}, "tools": [tool], "require_approval": approval});
        if chance(0.7) {
            body["user"] = self.name.as_str().into();
            body["memory"] = true.into();
        }
        if chance(0.4) {
            self.revise_agent().await;
            body["agent_id"] = json!(self.agent.as_ref().map(|agent| agent.id));
        }
        let id = self.idempotent("", &body).await["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let listed = self
            .client
            .get(&format!("?metadata.user={}&limit=100", self.name))
            .await;
        assert!(
            listed["items"]
                .as_array()
                .unwrap()
                .iter()
                .any(|item| item["id"] == id),
            "a new session is not listed"
        );
        Session {
            id,
            ..Session::default()
        }
    }

    fn command(&mut self) -> String {
        let kind = match fastrand::u8(..100) {
            0 => "outputs ",
            1..50 => "output ",
            _ => "",
        };
        format!("/bash {kind}{}", self.unique())
    }

    fn task(&mut self) -> String {
        let second = if chance(0.2) {
            "/tool ask {}".to_owned()
        } else {
            self.command()
        };
        format!(
            "tool task {}",
            json!({"prompt": format!("{}\n{second}", self.command())})
        )
    }

    /// Few names and distinct contents, so that names are often taken.
    async fn attachment(&mut self) -> String {
        let service = self.world.process(Life::Perfect);
        let principal = service.authenticate(&self.client.key).await.unwrap();
        let content = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&content, self.unique()).unwrap();
        let name = fastrand::choice(["a.txt", "b.txt"]).unwrap();
        let file = service
            .create_file(&principal, name, None, None, content.into_file())
            .await
            .unwrap();
        file.id.to_string()
    }

    async fn message(&mut self) -> Value {
        let mut files = Vec::new();
        while chance(self.habits.attaches) && files.len() < 3 {
            files.push(self.attachment().await);
        }
        let mut lines = vec![format!(
            "{} says some words, {}",
            self.unique(),
            "and more ".repeat(fastrand::usize(..8))
        )];
        for _ in 0..fastrand::usize(..3) {
            lines.push(match fastrand::u8(..7) {
                0 => "/tool ask {}".to_owned(),
                1 => {
                    let tasks: Vec<_> = (0..fastrand::usize(1..4)).map(|_| self.task()).collect();
                    format!("/{}", tasks.join("\n/also "))
                }
                2 => diary::append(&self.unique()),
                _ => self.command(),
            });
        }
        lines.extend(
            [OBJECTIONABLE, MISCONFIGURED]
                .into_iter()
                .filter(|_| chance(0.05))
                .map(str::to_owned),
        );
        // One in twenty is too large for an item.
        lines.push(if chance(0.05) {
            "x".repeat(70_000)
        } else {
            format!("/sleep {}", fastrand::u32(..80))
        });
        let max_steps = chance(0.1).then(|| fastrand::u32(1..4));
        let output_schema = chance(0.05).then(|| json!({"type": "object"}));
        if output_schema.is_some() && chance(0.7) {
            lines.push("/say {}".to_owned());
        }
        json!({"content": lines.join("\n"), "files": files, "max_steps": max_steps, "output_schema": output_schema})
    }

    /// Takes a turn, and any that come of messages sent during it. Gives the fork that was made while it ran.
    async fn converse(&mut self, seen: &mut Session, forks: bool) -> Option<Session> {
        let session = &seen.id.clone();
        let mut message = self.message().await;
        if let Some(last) = seen.turns.last().filter(|_| chance(0.1)) {
            message["replaces"] = last.id.as_str().into();
        }
        let mut more = Vec::new();
        while chance(if more.is_empty() {
            self.habits.interjects
        } else {
            0.5
        }) && more.len() < 4
        {
            let files = if chance(self.habits.attaches) {
                vec![self.attachment().await]
            } else {
                Vec::new()
            };
            let content = format!("{} adds\n{}", self.unique(), self.command());
            more.push((self.unique(), json!({"content": content, "files": files})));
        }
        self.has_company = !more.is_empty();
        let world = self.world.clone();
        let project = self.project;
        let watch_slots = async {
            loop {
                sleep(Duration::from_secs(5)).await;
                invariants::check_slots(&world, project).await;
            }
        };
        let (turn, live) = tokio::select! {
            biased;
            begun = self.begin(session, &message) => begun,
            never = watch_slots => never,
        };
        let early_fork = if forks {
            self.fork_at(session, None).await
        } else {
            None
        };
        let token = self
            .client
            .call(
                "POST",
                &format!("/{session}/tokens"),
                "",
                &json!({"access": "read", "ttl_seconds": 86_400}),
            )
            .await
            .1;

        let cancel = async {
            if chance(self.habits.cancels) || (self.has_company && chance(0.3)) {
                sleep(millis(0..1500)).await;
                assert_eq!(
                    self.client
                        .call("POST", &format!("/{session}/cancel"), "", &Value::Null)
                        .await
                        .0,
                    200
                );
            }
        };
        let second_reader = self.client.with_key(token["token"].as_str().unwrap());

        let (turn, interjections, ()) = tokio::join!(
            self.read_twice(&second_reader, session, turn, live),
            pending::interject(&self.client, session, more),
            cancel
        );
        if !self.has_company {
            self.check_is_final(session, &turn).await;
        }
        seen.turns.push(turn);
        seen.interjections.extend(interjections);
        while let Some(id) = self.turn_after(seen).await {
            let turn = Turn {
                id,
                ..Turn::default()
            };
            seen.turns
                .push(self.read_twice(&second_reader, session, turn, None).await);
        }
        early_fork
    }

    fn key_of(&self, session: &str) -> SessionKey {
        SessionKey {
            project: self.project,
            session: session.parse().unwrap(),
        }
    }

    async fn turn_after(&self, seen: &Session) -> Option<String> {
        let key = self.key_of(&seen.id);
        let log = invariants::log_of(&self.world.store(Life::Perfect), key).await;
        let last = &seen.turns.last()?.id;
        let end = log
            .iter()
            .rposition(|entry| entry.turn.to_string() == *last)?;
        log.get(end + 1).map(|entry| entry.turn.to_string())
    }

    async fn read_twice(
        &self,
        second_reader: &Client,
        session: &str,
        turn: Turn,
        live: Option<Connection>,
    ) -> Turn {
        let unread = Turn {
            id: turn.id.clone(),
            ..Turn::default()
        };
        let (mut turn, other) = tokio::join!(
            self.read(&self.client, session, turn, live, true),
            self.read(second_reader, session, unread, None, false)
        );
        turn.polled = other.frames;
        invariants::check_readers(&turn);
        turn
    }

    /// Sends the message on `/v1`, or if it is only text, perhaps in another vendor's protocol.
    async fn begin(&mut self, session: &str, message: &Value) -> (Turn, Option<Connection>) {
        let options = ["max_steps", "output_schema", "replaces"];
        let is_text =
            message["files"] == json!([]) && options.iter().all(|name| message[name].is_null());
        let mut turn = Turn::default();
        if is_text && chance(0.3) {
            let protocol = fastrand::choice(vendors::PROTOCOLS).unwrap();
            let said = (&*self.unique(), message["content"].as_str().unwrap());
            turn.id = vendors::send(
                &self.world,
                &self.client,
                protocol,
                self.key_of(session),
                said,
            )
            .await;
            turn.protocol = Some(protocol);
            return (turn, None);
        }
        let (frames, live) = self.send(&format!("/{session}/messages"), message).await;
        turn.id = frames[0].event["turn_id"].as_str().unwrap().to_owned();
        if live.is_some() {
            turn.frames = frames;
        }
        (turn, live)
    }

    /// Gives the message's frame, and the stream that it came on if it was sent live.
    async fn send(&mut self, path: &str, message: &Value) -> (Vec<Frame>, Option<Connection>) {
        if !chance(self.habits.streams) {
            let event = self.idempotent(path, message).await;
            return (
                vec![Frame {
                    id: String::new(),
                    event,
                }],
                None,
            );
        }
        let key = self.unique();
        let post = || self.client.live(&self.world, path, &key, message);
        if chance(0.1) {
            let _ = timeout(millis(0..60), post()).await;
        }
        let twin = async {
            if chance(0.1) {
                assert_eq!(self.client.call("POST", path, &key, message).await.0, 201);
            }
        };
        let first_frame = async {
            let mut frames = Vec::new();
            loop {
                let mut connection = post().await.unwrap();
                if connection.read(&mut frames, 1).await == Read::Enough {
                    return (frames, Some(connection));
                }
            }
        };
        tokio::join!(biased; first_frame, twin).0
    }

    async fn read(
        &self,
        client: &Client,
        session: &str,
        mut turn: Turn,
        mut live: Option<Connection>,
        answers: bool,
    ) -> Turn {
        let id = &turn.id.clone();
        let mut answered = 0;
        while !turn.frames.last().is_some_and(Frame::is_terminal) {
            let longest = if live.is_some() { 12 } else { 4 };
            let most = if chance(0.5) {
                fastrand::usize(1..longest)
            } else {
                usize::MAX
            };
            let is_caught_up = match live.take() {
                Some(mut connection) => {
                    connection.read(&mut turn.frames, most).await == Read::NoMore
                }
                None => client.read(session, id, &mut turn.frames, most).await,
            };
            match turn.wait() {
                Some((position, waiting)) if answers && answered < position => {
                    answered = position;
                    live = self.answer(session, &waiting, &mut turn.denied).await;
                    // An answer's stream starts at its own event, and may skip others' or a second wait.
                    live.take_if(|_| {
                        self.has_company || waiting.event["calls"].as_array().unwrap().len() > 1
                    });
                }
                Some(_) if is_caught_up => sleep(millis(500..8000)).await,
                Some(_) => {}
                None => assert!(
                    !is_caught_up || turn.frames.last().is_some_and(Frame::is_terminal),
                    "the log was rewritten, or the stream closed in mid-turn"
                ),
            }
        }
        turn
    }

    /// Whoever has seen the end finds the status final and the end listed, with no pause.
    async fn check_is_final(&self, session: &str, turn: &Turn) {
        let (client, id) = (&self.client, &turn.id);
        let last = &turn.frames.last().unwrap().event;
        let status = client.get(&format!("/{session}")).await;
        let listed = client
            .get(&format!("/{session}/events?order=desc&limit=1"))
            .await;
        let expected = [
            ("turn.completed", "COMPLETE"),
            ("turn.cancelled", "CANCELLED"),
            ("turn.failed", "FAILED"),
        ];
        assert!(
            expected
                .iter()
                .any(|(kind, word)| last["type"] == *kind && status["status"] == *word),
            "{last} but {}",
            status["status"]
        );
        assert!(
            listed["items"][0] == *last,
            "the log was rewritten, or the end of {id} is not listed"
        );
    }

    /// One wait in twenty is left to expire. A 404 means that the wait was ended first.
    /// Gives the last answer's stream, if it has one.
    async fn answer(
        &self,
        session: &str,
        waiting: &Frame,
        denied: &mut Vec<String>,
    ) -> Option<Connection> {
        let mut live = None;
        for call in waiting.event["calls"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|_| !chance(0.05))
        {
            let approve = chance(0.8);
            let (route, body) = match call["needs"].as_str() {
                Some("approval") => (
                    "approvals",
                    json!({"call_id": call["call_id"], "approve": approve}),
                ),
                _ => (
                    "tool_results",
                    json!({"call_id": call["call_id"], "content": "answered"}),
                ),
            };

            let path = format!("/{session}/{route}");
            live = None;
            let first = if chance(self.habits.streams) {
                let posted = self.client.live(&self.world, &path, "", &body).await;
                let status = posted.as_ref().err().copied().unwrap_or(201);
                live = posted.ok();
                status
            } else {
                self.client.call("POST", &path, "", &body).await.0
            };
            let repeat = self.client.call("POST", &path, "", &body).await.0;
            if route == "approvals" && !approve && repeat == 201 {
                denied.push(call["call_id"].as_str().unwrap().to_owned());
            }
            // A wait begins again if the steer that ended it is taken back.
            assert!(
                matches!((first, repeat), (201, 201) | (404, 404 | 201)),
                "an answer gave {first}, and its repeat {repeat}"
            );
        }
        live
    }

    /// A fork that is given up half way must never show, and must be cleared away.
    async fn fork(&self, source: &Session) -> Option<Session> {
        let whole = source
            .turns
            .iter()
            .flat_map(|turn| &turn.frames)
            .filter(|frame| {
                frame
                    .event
                    .get("delta")
                    .or(frame.event.get("parent_call_id"))
                    .is_none()
            });
        let up_to = fastrand::choice(whole.collect::<Vec<_>>())
            .filter(|_| fastrand::bool())
            .map(|frame| &frame.event["id"]);
        self.fork_at(&source.id, up_to).await
    }

    async fn fork_at(&self, source: &str, up_to: Option<&Value>) -> Option<Session> {
        let path = format!("/{source}/fork");
        let body = json!({"up_to_event_id": up_to});
        let (status, fork) = timeout(millis(0..600), self.client.call("POST", &path, "", &body))
            .await
            .ok()?;
        assert_eq!(status, 201, "{fork}");
        Some(Session {
            id: fork["id"].as_str().unwrap().to_owned(),
            ..Session::default()
        })
    }

    async fn delete(&self, session: &mut Session) {
        invariants::check_session(&self.world, self.project, &self.client.key, session).await;
        let path = format!("/{}", session.id);
        assert!(matches!(
            self.client.call("DELETE", &path, "", &Value::Null).await.0,
            204 | 404
        ));
        assert_eq!(
            self.client.call("GET", &path, "", &Value::Null).await.0,
            404
        );
        session.is_deleted = true;
    }
}
