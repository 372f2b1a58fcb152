//! Firing a schedule. The message, the run and the schedule's next time commit together, so whatever
//! dies or overlaps, each firing happens once.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    id::{ProjectId, RunId, ScheduleId, SessionId, SessionKey},
    logged::Logged,
    pending::IfRunning,
    schedule::{Run, RunError, Schedule},
    session::Metadata,
    tenant::Scope,
    text::clip,
};
use myelin_store::Batch;

use crate::{
    Error, Message, NewSession, Principal, Result, Service, StoreError, resources::has_committed,
    schedules::next_run,
};

/// Sweeps are about a minute apart. A firing that is no later than this stands for no others.
const USUAL_DELAY: Duration = Duration::from_secs(75);

/// Whether no later firing could fare better without somebody's changing the schedule.
fn is_for_good(refusal: &Error) -> bool {
    matches!(
        refusal,
        Error::Unauthorized | Error::SessionNotFound | Error::Missing("agent", _)
    )
}

impl Service {
    /// What each firing of a schedule that names no session makes, if the key may.
    pub(crate) async fn session_to_make(
        &self,
        principal: &Principal,
        schedule: &Schedule,
    ) -> Result<NewSession> {
        let agent = schedule
            .agent_id
            .ok_or_else(|| Error::invalid("agent_id", "is required without a session_id"))?;
        let (agent, fields) = self
            .choose_agent(principal, &agent.to_string(), None, Default::default())
            .await?;
        let mut new = NewSession {
            agent: Some(agent),
            user: schedule.user.clone(),
            ..NewSession::of(serde_json::from_value(fields.into()).map_err(StoreError::from)?)
        };
        new.labels.metadata = Metadata::from([("schedule_id".to_owned(), schedule.id.to_string())]);
        principal.require_scopes_of(&new.settings)?;
        self.check_new_session(principal, &new).await?;
        Ok(new)
    }

    /// A repeat with the same `idempotency_key` gives the same run, for as long as that is kept.
    pub async fn fire_now(
        self: &Arc<Self>,
        principal: &Principal,
        id: &str,
        idempotency_key: Option<&str>,
    ) -> Result<Run> {
        principal.require(Scope::SessionsWrite)?;
        let project = principal.project.id;
        let schedule: Schedule = self.require(project, "schedule", id).await?;
        let runs = (project, schedule.id);
        let session = schedule.session_id.unwrap_or_else(SessionId::random);
        let mut run = self.new_run(session);
        if let Some(key) = idempotency_key {
            run.id = RunId::derived(format!("{id}#{key}"));
        }
        let along = Batch::default().put_new(runs, &run);
        loop {
            if let Some(earlier) = self.store.get(runs, run.id).await? {
                self.discard_unused(&schedule, SessionKey { project, session })
                    .await;
                return Ok(earlier);
            }
            match self.fire(principal, &schedule, session, &along).await {
                Ok(true) => return Ok(run),
                Ok(false) => {}
                Err(refusal) => {
                    self.discard_unused(&schedule, SessionKey { project, session })
                        .await;
                    return Err(refusal);
                }
            }
        }
    }

    fn new_run(&self, session: SessionId) -> Run {
        Run {
            id: RunId::random(),
            scheduled_for: None,
            session_id: Some(session),
            error: None,
            created_at: self.now(),
        }
    }

    pub(crate) async fn fire_if_due(
        self: &Arc<Self>,
        project: ProjectId,
        id: ScheduleId,
    ) -> Result<()> {
        while let Some(mut stored) = self.store.get_versioned::<Schedule>(project, id).await?
            && let Some(due) = stored.doc.next_run_at.filter(|at| *at <= self.now())
        {
            // Whoever tries this firing next finds the same session.
            let made = || SessionId::derived(format!("{id}#{due}"));
            let session = stored.doc.session_id.unwrap_or_else(made);
            let mut run = Run {
                scheduled_for: Some(due),
                ..self.new_run(session)
            };
            let from = if self.now().since(due) < USUAL_DELAY {
                due
            } else {
                self.now()
            };
            stored.doc.next_run_at = next_run(&stored.doc, from).ok();
            let fired = async {
                let principal = self.holder_of(project, stored.doc.key).await?;
                let along = Batch::default()
                    .update(project, &stored)
                    .put((project, id), &run);
                self.fire(&principal, &stored.doc, session, &along).await
            };
            let refusal = match fired.await {
                Ok(true) | Err(Error::TooManyRunningTurns(_) | Error::UserBeingErased) => break,
                Ok(false) => continue,
                Err(error @ Error::Store(_)) => return Err(error),
                Err(refusal) => refusal,
            };
            stored.doc.next_run_at.take_if(|_| is_for_good(&refusal));
            run.session_id = None;
            run.error = Some(RunError {
                kind: refusal.kind(),
                message: clip(&refusal.to_string(), 1000),
            });
            let batch = Batch::default()
                .update(project, &stored)
                .put((project, id), &run);
            if self.try_commit(batch).await? {
                tracing::warn!(project_id = %project, schedule_id = %id, error = refusal.kind(), "a schedule's message was refused");
                self.discard_unused(&stored.doc, SessionKey { project, session })
                    .await;
            }
        }
        Ok(())
    }

    /// False if the session, or what `along` depends on, changed meanwhile.
    async fn fire(
        self: &Arc<Self>,
        principal: &Principal,
        schedule: &Schedule,
        session: SessionId,
        along: &Batch,
    ) -> Result<bool> {
        if principal.project.disabled {
            return Err(Error::ProjectDisabled);
        }
        let key = principal.session(session)?;
        if schedule.session_id.is_none() {
            self.free_slot(&principal.project).await?;
            let new = self.session_to_make(principal, schedule).await?;
            has_committed(self.try_create(principal, key, &new, None).await?.1)?;
        }
        let message = Message {
            content: Some(schedule.content.clone()),
            if_running: IfRunning::Queue,
            ..Message::default()
        };
        let standing = match self.standing(principal, key).await {
            // Its own session was deleted before it had a message, which is no reason to pause.
            Err(Error::SessionNotFound) if schedule.session_id.is_none() => {
                return Err(Error::Conflict(
                    "session_not_found",
                    "Its new session was deleted.".to_owned(),
                ));
            }
            standing => standing?,
        };
        Ok(self
            .send_once(principal, &standing, &message, None, along)
            .await?
            .is_some())
    }

    async fn discard_unused(&self, schedule: &Schedule, key: SessionKey) {
        let discard = async {
            match self.store.session(key).await? {
                Some(session) if session.state.latest_turn == 0 => {
                    self.try_to_delete(session).await
                }
                _ => Ok(false),
            }
        };
        if schedule.session_id.is_none() {
            discard
                .await
                .or_log("a refused firing left an empty session");
        }
    }
}
