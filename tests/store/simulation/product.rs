//! Schedules, notes and erasure under the same faults, with two sweepers that overlap and die.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use myelin_domain::{
    id::{ProjectId, ScheduleId, SessionKey},
    log::Body,
    schedule::{Run, Schedule},
    settings::Settings,
    time::Time,
    usage::Usage,
    user::{Note, User},
};
use myelin_service::{Error, NewSchedule, NewSession, Principal, Result, ScheduleEdit, Service};
use tokio::time::sleep;

use super::{CONFIG, faults, invariants, setting};
use crate::world::{World, chance::millis, dynamo::Life};

const USERS: [&str; 3] = ["ada-kept", "bob-kept", "eve-erased"];
const MINUTES: u64 = 6;

struct Product {
    world: Arc<World>,
    project: ProjectId,
    key: String,
}

fn user(name: &str) -> User {
    name.parse().unwrap()
}

/// Each firing leaves text of its user's in the log, a note, the workspace and a delivered file.
fn script(name: &str) -> String {
    let note = r#""action": "append", "name": "diary""#;
    format!("/tool memory {{{note}, \"text\": \"{name}\"}}\n/bash output {name}")
}

impl Product {
    /// In a new process for each try, until the store lets it through.
    async fn ask<T>(
        &self,
        life: Life,
        request: impl AsyncFn(&Arc<Service>, &Principal) -> Result<T>,
    ) -> Result<T> {
        loop {
            let service = self.world.process(life.clone());
            let asking = async { request(&service, &service.authenticate(&self.key).await?).await };
            match asking.await {
                Err(Error::Store(_)) => sleep(millis(100..1000)).await,
                answer => return answer,
            }
        }
    }

    /// For each user, one that makes sessions and one that queues on a session.
    async fn make_schedules(&self) -> Vec<Schedule> {
        let make = async |service: &Arc<Service>, principal: &Principal| {
            let settings = Settings {
                memory: true,
                ..Settings::for_model("scripted")
            };
            let (agent, _) = service
                .create_agent(principal, "agent".into(), Default::default(), &settings)
                .await?;
            let mut schedules = Vec::new();
            for name in USERS {
                let new = NewSession {
                    user: Some(user(name)),
                    ..NewSession::of(settings.clone())
                };
                let session = service
                    .create_session(principal, &new, None)
                    .await?
                    .key
                    .session;
                for (agent, session) in [(Some(agent.id), None), (None, Some(session))] {
                    let new = NewSchedule {
                        agent_id: agent.map(|id| id.to_string()),
                        session_id: session.map(|id| id.to_string()),
                        user: Some(user(name)),
                        content: script(name),
                        cron: "* * * * *".into(),
                        timezone: "UTC".into(),
                        is_paused: false,
                    };
                    schedules.push(service.create_schedule(principal, new).await?);
                }
            }
            Ok(schedules)
        };
        self.ask(Life::Perfect, make).await.unwrap()
    }

    /// Erases a user while a request that began earlier keeps trying to write for them.
    async fn erase(&self, name: &str) {
        sleep(millis(90_000..240_000)).await;
        let racer = self.world.process(Life::Api);
        let early = self
            .ask(Life::Perfect, async |_, principal| Ok(principal.clone()))
            .await
            .unwrap();
        // Longer than clocks differ.
        sleep(Duration::from_secs(7)).await;
        let key = user(name).key(self.project);
        let erasing = self.ask(Life::Api, async |service, _| {
            service.begin_erasure(key).await
        });
        let racing = async {
            let new = NewSession {
                user: Some(user(name)),
                ..NewSession::of(Settings::for_model("scripted"))
            };
            for _ in 0..20 {
                let write = |_: Option<&Note>| Ok(Some(name.to_owned()));
                racer
                    .edit_note(&early, &user(name), "raced", write)
                    .await
                    .ok();
                racer.create_session(&early, &new, None).await.ok();
                sleep(millis(0..2000)).await;
            }
        };
        tokio::join!(erasing, racing).0.unwrap();
    }

    async fn pause(&self, id: ScheduleId) {
        let edit = ScheduleEdit {
            content: None,
            cron: None,
            timezone: None,
            is_paused: Some(true),
        };
        let pausing = async |service: &Arc<Service>, principal: &Principal| {
            service
                .update_schedule(principal, &id.to_string(), &edit)
                .await
        };
        self.ask(Life::Perfect, pausing).await.unwrap();
    }

    /// Gives how many firings there were.
    async fn check_kept(&self, name: &str, schedules: &[Schedule]) -> usize {
        let store = self.world.store(Life::Perfect);
        let mut firings = 0;
        for schedule in schedules
            .iter()
            .filter(|schedule| schedule.user == Some(user(name)))
        {
            let runs: Vec<Run> = store
                .list((self.project, schedule.id), None, 100)
                .await
                .unwrap();
            let times: BTreeSet<_> = runs.iter().map(|run| run.scheduled_for).collect();
            assert!(
                times.len() == runs.len() && times.contains(&schedule.next_run_at),
                "a firing was lost or repeated"
            );
            let sessions: BTreeSet<_> = runs.iter().map(|run| run.session_id.unwrap()).collect();
            let mut messages = 0;
            for session in sessions {
                let log = invariants::log_of(
                    &store,
                    SessionKey {
                        project: self.project,
                        session,
                    },
                )
                .await;
                assert!(log.last().unwrap().ends_turn(), "a scheduled turn is stuck");
                let records = log.iter().flat_map(|entry| &entry.records);
                messages += records
                    .filter(|record| matches!(record.body, Body::Prompt(_)))
                    .count();
            }
            assert_eq!(messages, runs.len(), "a message was lost or sent twice");
            firings += runs.len();
        }
        let key = user(name).key(self.project);
        let today = self.world.process(Life::Perfect).now().date();
        let days = store
            .usage(self.project, Some(key.user), Time(0).date(), today)
            .await
            .unwrap();
        assert_eq!(
            days.iter().map(|day| day.turns).sum::<u64>(),
            firings as u64,
            "a user's turns are miscounted"
        );
        let mut used = Usage::default();
        days.iter().for_each(|day| used += day.usage);
        assert_eq!(
            store.tokens_of_user(key, today).await.unwrap(),
            used.total()
        );
        self.check_diary(name, firings).await;
        firings
    }

    /// Each append that the model was told of is there, and none is there twice.
    async fn check_diary(&self, name: &str, firings: usize) {
        let store = self.world.store(Life::Perfect);
        let key = user(name).key(self.project);
        let mut confirmed = 0;
        let listing = myelin_store::Listing::User(key.user);
        for position in store
            .list_by_creation(self.project, listing, None, 100)
            .await
            .unwrap()
        {
            let log = invariants::log_of(
                &store,
                SessionKey {
                    project: self.project,
                    session: position.1,
                },
            )
            .await;
            let records = log.iter().flat_map(|entry| &entry.records);
            confirmed += records.filter(|record| matches!(&record.body, Body::ToolResult(result) if result.text() == "Done.")).count();
        }
        let diary = store
            .get::<Note>(key, Note::id_of("diary").unwrap())
            .await
            .unwrap();
        let lines = diary.map_or(0, |note| note.content.lines().count());
        assert!(
            (confirmed..=firings).contains(&lines),
            "{lines} lines of {confirmed} to {firings}"
        );
    }

    fn check_erased(&self, name: &str) {
        let objects = self.world.objects.0.lock().unwrap();
        let objects = objects
            .values()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        let mut stored = self
            .world
            .items()
            .into_iter()
            .map(|item| item.to_string())
            .chain(objects);
        assert_eq!(
            stored.find(|text| text.contains(name)),
            None,
            "an erased user's text is left"
        );
    }
}

async fn run() -> usize {
    let world = World::new(faults(None), CONFIG);
    let (project, client) = world.project(fastrand::u32(2..8)).await;
    let product = Product {
        world: world.clone(),
        project: project.id,
        key: client.key,
    };
    let schedules = product.make_schedules().await;
    tokio::spawn(world.clone().sweep_every_minute());
    sleep(millis(0..100)).await;
    tokio::spawn(world.clone().sweep_every_minute());

    let [kept @ .., erased] = USERS;
    tokio::join!(
        product.erase(erased),
        sleep(Duration::from_secs(MINUTES * 60))
    );
    world.network.heal();
    // Until the cap has let each one through at least once.
    let store = world.store(Life::Perfect);
    for schedule in schedules
        .iter()
        .filter(|schedule| schedule.user != Some(user(erased)))
    {
        while store
            .list::<Run>((project.id, schedule.id), None, 1)
            .await
            .unwrap()
            .is_empty()
        {
            sleep(Duration::from_secs(60)).await;
        }
        product.pause(schedule.id).await;
    }
    // Long enough for every paused worker to wake, and for the last pass of every purge.
    sleep(Duration::from_secs(45 * 60)).await;

    assert_eq!(*world.panics.lock().unwrap(), 0);
    invariants::check_slots(&world, project.id).await;
    product.check_erased(erased);
    let mut firings = 0;
    for name in kept {
        firings += product.check_kept(name, &schedules).await;
    }
    firings
}

#[test]
fn each_firing_happens_once_and_an_erased_user_leaves_nothing() {
    let first = setting("MYELIN_SIM_SEED", 1);
    let mut firings = 0;
    for seed in first..first + setting("MYELIN_SIM_TURNS", super::USUAL_TURNS).div_ceil(100) {
        println!("MYELIN_SIM_SEED={seed}");
        firings += super::seeded_runtime(seed).block_on(run());
    }
    println!("{firings} firings");
}
