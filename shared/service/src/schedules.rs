//! Making, changing and removing schedules.

use myelin_domain::{
    id::{ProjectId, ScheduleId, UserKey},
    schedule::{Schedule, next_time},
    tenant::Scope,
    time::Time,
    user::{User, UserSchedule},
};
use myelin_store::{Batch, DocCursor};

use crate::{Error, Principal, Result, Service};

const PAGE: usize = 100;

pub struct NewSchedule {
    pub agent_id: Option<String>,
    pub session_id: Option<String>,
    pub user: Option<User>,
    pub content: String,
    pub cron: String,
    pub timezone: String,
    pub is_paused: bool,
}

pub struct ScheduleEdit {
    pub content: Option<String>,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub is_paused: Option<bool>,
}

pub(crate) fn next_run(schedule: &Schedule, now: Time) -> Result<Time> {
    next_time(&schedule.cron, &schedule.timezone, now)
        .map_err(|(field, problem)| Error::invalid(field, problem))
}

impl Service {
    pub async fn create_schedule(
        &self,
        principal: &Principal,
        new: NewSchedule,
    ) -> Result<Schedule> {
        principal.require(Scope::SessionsWrite)?;
        let project = principal.project.id;
        let now = self.now();
        let mut schedule = Schedule {
            id: ScheduleId::random(),
            key: principal.key.id,
            agent_id: None,
            session_id: None,
            user: new.user,
            content: new.content,
            cron: new.cron,
            timezone: new.timezone,
            next_run_at: None,
            created_at: now,
            updated_at: now,
        };
        schedule.next_run_at = Some(next_run(&schedule, now)?).filter(|_| !new.is_paused);
        if let Some(id) = &new.agent_id {
            principal.require(Scope::AgentsRead)?;
            schedule.agent_id = Some(self.agent(project, id).await?.id);
        }
        match new.session_id {
            Some(id) => self.aim_at_session(principal, &mut schedule, &id).await?,
            None => drop(self.session_to_make(principal, &schedule).await?),
        }

        let on_behalf = schedule
            .user
            .as_ref()
            .map(|user| principal.on_behalf_of(user));
        let mut batch = Batch::on_behalf(on_behalf).put(project, &schedule);
        if let Some(on_behalf) = on_behalf {
            batch = batch.put(
                on_behalf.user,
                &UserSchedule {
                    id: schedule.id,
                    created_at: now,
                },
            );
        }
        self.try_commit(batch).await?;
        Ok(schedule)
    }

    async fn aim_at_session(
        &self,
        principal: &Principal,
        schedule: &mut Schedule,
        id: &str,
    ) -> Result<()> {
        let key = principal.session(id.parse().map_err(|_| Error::SessionNotFound)?)?;
        let state = self.state(key).await?;
        let agent_id = state.agent.map(|link| link.id);
        if schedule.agent_id.is_some() && schedule.agent_id != agent_id {
            return Err(Error::invalid(
                "agent_id",
                "must be the session's agent, or be left out",
            ));
        }
        if schedule.user.is_some() && schedule.user != state.user {
            return Err(Error::invalid(
                "user",
                "must be the session's user, or be left out",
            ));
        }
        schedule.session_id = Some(key.session);
        schedule.agent_id = agent_id;
        schedule.user = state.user;
        Ok(())
    }

    /// It fires under the caller's key from then on.
    pub async fn update_schedule(
        &self,
        principal: &Principal,
        id: &str,
        edit: &ScheduleEdit,
    ) -> Result<Schedule> {
        principal.require(Scope::SessionsWrite)?;
        let project = principal.project.id;
        loop {
            let mut stored = self
                .require_versioned::<Schedule>(project, "schedule", id)
                .await?;
            let old = stored.doc.clone();
            let new = &mut stored.doc;
            new.key = principal.key.id;
            new.updated_at = self.now();
            for (field, given) in [
                (&mut new.content, &edit.content),
                (&mut new.cron, &edit.cron),
                (&mut new.timezone, &edit.timezone),
            ] {
                if let Some(given) = given {
                    field.clone_from(given);
                }
            }
            let is_paused = edit.is_paused.unwrap_or(old.next_run_at.is_none());
            let has_same_times = new.cron == old.cron && new.timezone == old.timezone;
            let from_now = next_run(new, new.updated_at)?;
            let next = old
                .next_run_at
                .filter(|_| has_same_times)
                .unwrap_or(from_now);
            new.next_run_at = (!is_paused).then_some(next);
            if !is_paused && new.session_id.is_none() {
                self.session_to_make(principal, new).await?;
            }
            if self.store.update(project, &stored).await? {
                return Ok(stored.doc);
            }
        }
    }

    pub async fn schedules_of(
        &self,
        user: UserKey,
        after: Option<DocCursor<ScheduleId>>,
        count: usize,
    ) -> Result<Vec<Schedule>> {
        let listed = self.list::<UserSchedule>(user, after, count).await?;
        let ids: Vec<_> = listed.iter().map(|schedule| schedule.id).collect();
        Ok(self
            .store
            .get_many(user.project, &ids)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    pub async fn delete_schedule(&self, project: ProjectId, id: &str) -> Result<()> {
        let schedule: Schedule = self.require(project, "schedule", id).await?;
        self.remove_schedule(
            project,
            schedule.id,
            schedule.user.map(|user| user.key(project)),
        )
        .await
    }

    /// Its runs hold only ids, and expire.
    pub(crate) async fn remove_schedule(
        &self,
        project: ProjectId,
        id: ScheduleId,
        user: Option<UserKey>,
    ) -> Result<()> {
        let mut batch = Batch::default().delete::<Schedule>(project, id);
        if let Some(user) = user {
            batch = batch.delete::<UserSchedule>(user, id);
        }
        self.try_commit(batch).await.map(drop)
    }

    /// One that this misses pauses itself when it is next due.
    pub(crate) async fn pause_schedules_of(&self, project: ProjectId, key: &str) -> Result<()> {
        let is_its = |schedule: &Schedule| schedule.key.to_string() == key;
        let pause = |schedule: Schedule| Schedule {
            next_run_at: schedule.next_run_at.filter(|_| !is_its(&schedule)),
            ..schedule
        };
        let mut after = None;
        loop {
            let page = self.list::<Schedule>(project, after, PAGE).await?;
            for schedule in page.iter().filter(|schedule| is_its(schedule)) {
                match self
                    .edit(project, "schedule", &schedule.id.to_string(), pause)
                    .await
                {
                    Ok(_) | Err(Error::Missing(..)) => {}
                    Err(error) => return Err(error),
                }
            }
            after = page.last().map(DocCursor::at);
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }
}
