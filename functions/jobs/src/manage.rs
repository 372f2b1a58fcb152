//! The seven jobs that manage sessions.

use futures::TryStreamExt;
use myelin_domain::{
    id::{EventId, SessionId, SessionKey},
    limits::{TAG_CHARS, TITLE_CHARS},
    session::Labels,
};
use myelin_http::sse;
use myelin_service::{Error, Fork, Principal, Result, Service, Session};
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use crate::{
    catalog::{Arguments, exact_uuid},
    envelope::JobResponse,
    spool::{List, Spool},
    transcript,
};

pub(crate) fn session_key(principal: &Principal, id: &str) -> Result<SessionKey> {
    principal.session(SessionId(exact_uuid(id).ok_or(Error::SessionNotFound)?))
}

fn summary(session: &Session, transcript_bytes: Option<usize>) -> Value {
    json!({
        "session_id": session.key.session.0,
        "summary": session.title().unwrap_or_default(),
        "last_modified": session.updated_at().millis(),
        "file_size": transcript_bytes,
        "custom_title": session.labels.title,
        "first_prompt": session.first_prompt,
        "git_branch": null,
        "cwd": null,
        "tag": session.labels.tag,
        "created_at": session.state.created_at.millis(),
        "backend": "myelin",
    })
}

pub(crate) struct Jobs<'a> {
    pub service: &'a Service,
    pub principal: &'a Principal,
    pub arguments: &'a Arguments,
}

fn value_error(problem: impl std::fmt::Display) -> Result<JobResponse> {
    Ok(JobResponse::failure(format!("ValueError: {problem}")))
}

impl Jobs<'_> {
    pub fn id(&self) -> &str {
        self.arguments.text("session_id").unwrap_or_default()
    }

    fn offset(&self) -> usize {
        self.arguments.count("offset").unwrap_or(0)
    }

    fn done(&self) -> Result<JobResponse> {
        Ok(JobResponse::answer(json!({"session_id": self.id()})))
    }

    /// Runs `job` on the session. Each job has its own words for one that does not exist.
    async fn on_session(
        &self,
        missing: JobResponse,
        job: impl AsyncFnOnce(Session) -> Result<JobResponse>,
    ) -> Result<JobResponse> {
        let run = async {
            let session = self
                .service
                .session(session_key(self.principal, self.id())?)
                .await?;
            job(session).await
        };
        match run.await {
            Err(Error::SessionNotFound) => Ok(missing),
            other => other,
        }
    }

    async fn relabel(&self, session: &Session, edit: impl Fn(&mut Labels)) -> Result<JobResponse> {
        let infallible = |labels: &mut Labels| {
            edit(labels);
            Ok(())
        };
        self.service.relabel(session.key, infallible).await?;
        self.done()
    }

    pub async fn list(&self) -> Result<Spool> {
        let project = self.principal.project.id;
        let limit = self.arguments.count("limit");
        let mut batches = self
            .service
            .sessions_by_last_write(project, self.offset(), limit)
            .await?;
        let mut summaries = List::new();
        while let Some(sessions) = batches.try_next().await? {
            for session in &sessions {
                summaries.push(&summary(session, None))?;
            }
        }
        Ok(Spool::new().list(summaries)?)
    }

    pub async fn get(&self) -> Result<Spool> {
        let key = session_key(self.principal, self.id())?;
        let session = self.service.session(key).await?;
        let limit = self.arguments.count("limit");
        let page = transcript::read(self.service, &session, self.offset(), limit).await?;
        let info = sse::one_line(&summary(&session, page.whole_bytes));
        let mut answer = Spool::new()
            .text(format!(r#"{{"info":{info},"messages":"#))
            .list(page.messages)?
            .text(r#","blocks":"#)
            .list(page.blocks)?;
        if page.files.len() > 0 {
            answer = answer.text(r#","files":"#).list(page.files)?;
        }
        Ok(answer.text("}"))
    }

    pub async fn rename(&self) -> Result<JobResponse> {
        let rename = async |session: Session| match self
            .arguments
            .text("title")
            .unwrap_or_default()
            .trim()
        {
            "" => value_error("title must be non-empty"),
            title => {
                self.relabel(&session, |labels| labels.title = Some(title.to_owned()))
                    .await
            }
        };
        self.on_session(JobResponse::not_found(self.id()), rename)
            .await
    }

    pub async fn tag(&self) -> Result<JobResponse> {
        let tag = async |session: Session| match self.arguments.text("tag").map(clean_tag) {
            Some(tag) if tag.is_empty() => value_error("tag must be non-empty (use None to clear)"),
            Some(tag) if tag.chars().count() > TAG_CHARS => value_error(format!(
                "tag must be at most {TAG_CHARS} characters once normalised"
            )),
            tag => {
                self.relabel(&session, |labels| labels.tag.clone_from(&tag))
                    .await
            }
        };
        self.on_session(JobResponse::not_found(self.id()), tag)
            .await
    }

    pub async fn delete(&self) -> Result<JobResponse> {
        let delete = async |session: Session| match self.service.delete_session(session.key).await {
            Ok(()) => self.done(),
            Err(Error::SessionRunning) => Ok(JobResponse::failure(
                "RuntimeError: Cannot delete a running Agent session",
            )),
            Err(error) => Err(error),
        };
        self.on_session(JobResponse::not_found(self.id()), delete)
            .await
    }

    pub async fn cancel(&self) -> Result<JobResponse> {
        let id = self.id();
        let not_running =
            || JobResponse::failure(format!("KeyError: 'Agent session is not running: {id}'"));
        let cancel = async |session: Session| {
            if session.state.turn.is_none() {
                return Ok(not_running());
            }
            self.service
                .cancel(self.principal, session.key, session.state)
                .await?;
            self.done()
        };
        self.on_session(not_running(), cancel).await
    }

    pub async fn fork(&self) -> Result<JobResponse> {
        let missing = JobResponse::failure(format!(
            "FileNotFoundError: Session {} not found",
            self.id()
        ));
        self.on_session(missing, async |source| self.fork_of(&source).await)
            .await
    }

    async fn fork_of(&self, source: &Session) -> Result<JobResponse> {
        let id = source.key.session.0;
        if source.state.latest_turn == 0 {
            return value_error(format!("Session {id} has no messages to fork"));
        }
        let message = self.arguments.text("up_to_message_id");
        let no_such_message = || {
            value_error(format!(
                "Message {} not found in session {id}",
                message.unwrap_or_default()
            ))
        };
        let up_to = match message.map(exact_uuid) {
            Some(None) => return no_such_message(),
            given => given.flatten().map(EventId),
        };
        let base = source.title().unwrap_or("Forked session").chars();
        let base: String = base.take(TITLE_CHARS - " (fork)".len()).collect();
        let given = self
            .arguments
            .text("title")
            .map(str::trim)
            .filter(|title| !title.is_empty());
        let title = Some(given.map_or(format!("{base} (fork)"), str::to_owned));
        match self
            .service
            .fork(
                self.principal,
                source,
                Fork {
                    up_to,
                    title,
                    ..Fork::default()
                },
            )
            .await
        {
            Ok((fork, _)) => Ok(JobResponse::answer(
                json!({"session_id": fork.key.session.0}),
            )),
            Err(Error::Missing(..)) => no_such_message(),
            Err(error) => Err(error),
        }
    }
}

/// Removes what cannot be seen, which normalising can bring back, and the other way round.
fn clean_tag(tag: &str) -> String {
    let is_visible = |c: &char| {
        !matches!(
            c.general_category(),
            GeneralCategory::Format | GeneralCategory::PrivateUse | GeneralCategory::Unassigned
        )
    };
    let mut tag = tag.to_owned();
    for _ in 0..10 {
        let cleaned: String = tag.nfkc().filter(is_visible).collect();
        if std::mem::replace(&mut tag, cleaned) == tag {
            break;
        }
    }
    tag.trim().to_owned()
}
