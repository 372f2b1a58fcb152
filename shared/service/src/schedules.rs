//! Making, changing and removing schedules.

use myelin_domain::{
    id::{ProjectId, ScheduleId, SessionKey, UserKey},
    schedule::{Schedule, next_time},
    tenant::Scope,
    time::Time,
    user::{SessionSchedule, User, UserSchedule},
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

/// Begins a batch that puts it where its user's erasure, or its session's adoption, will find it.
fn listed(principal: &Principal, schedule: &Schedule) -> Batch {
    let project = principal.project.id;
    let entry = UserSchedule {
        id: schedule.id,
        created_at: schedule.created_at,
    };
    match (&schedule.user, schedule.session_id) {
        (Some(user), _) => {
            Batch::on_behalf(Some(principal.on_behalf_of(user))).put(user.key(project), &entry)
        }
        (None, Some(session)) => {
            Batch::default().put(SessionKey { project, session }, &SessionSchedule(entry))
        }
        (None, None) => Batch::default(),
    }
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
            None => self
                .session_to_make(principal, &schedule)
                .await?
                .require_user()?,
        }

        self.try_commit(listed(principal, &schedule).put(project, &schedule))
            .await?;
        Ok(schedule)
    }

    /// Gives the schedules on a session the user that it has been given.
    pub(crate) async fn adopt_schedules(
        &self,
        principal: &Principal,
        key: SessionKey,
        user: &User,
    ) -> Result<()> {
        while let Some(SessionSchedule(entry)) = self.list(key, None, 1).await?.pop() {
            let mut batch = Batch::default();
            if let Some(mut stored) = self
                .store
                .get_versioned::<Schedule>(key.project, entry.id)
                .await?
            {
                stored.doc.user = Some(user.clone());
                batch = listed(principal, &stored.doc).update(key.project, &stored);
            }
            self.try_commit(batch.delete::<SessionSchedule>(key, entry.id))
                .await?;
        }
        Ok(())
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
            match new.session_id {
                _ if is_paused => {}
                Some(session) => drop(self.state(principal.session(session)?).await?),
                None => drop(self.session_to_make(principal, new).await?),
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
        if let Some(session) = schedule.session_id {
            self.store
                .delete::<SessionSchedule>(SessionKey { project, session }, schedule.id)
                .await?;
        }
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
            updated_at: self.now(),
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
