//! The seven jobs that manage sessions.

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    id::{EventId, SessionId, SessionKey},
    limits::{TAG_CHARS, TITLE_CHARS},
    session::Labels,
};
use myelin_service::{Error, Fork, Principal, Result, Service};
use myelin_store::Session;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use crate::{
    catalog::{Arguments, exact_uuid},
    envelope::JobResponse,
    history,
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

pub(crate) async fn run(
    service: &Service,
    principal: &Principal,
    job: &str,
    arguments: &Arguments,
) -> Result<JobResponse> {
    let offset = arguments.count("offset").unwrap_or(0);
    let limit = arguments.count("limit");
    let Some(id) = arguments.text("session_id") else {
        return list(service, principal, offset, limit).await;
    };
    let not_running =
        || JobResponse::failure(format!("KeyError: 'Agent session is not running: {id}'"));
    let done = async {
        let session = service.session(session_key(principal, id)?).await?;
        match job {
            "get_agent_session" => {
                let page = history::read(service, &session, offset, limit).await?;
                let answer = [
                    ("info", summary(&session, page.whole_bytes)),
                    ("messages", page.messages.into()),
                    ("blocks", page.blocks.into()),
                ];
                return Ok(JobResponse::answer(Value::from_iter(answer)));
            }
            "fork_agent_session" => return fork(service, principal, &session, arguments).await,
            "rename_agent_session" => match arguments.text("title").unwrap_or_default().trim() {
                "" => return Ok(JobResponse::failure("ValueError: title must be non-empty")),
                title => {
                    relabel(service, &session, |labels| {
                        labels.title = Some(title.to_owned())
                    })
                    .await?
                }
            },
            "tag_agent_session" => match arguments.text("tag").map(clean_tag) {
                Some(tag) if tag.is_empty() => {
                    return Ok(JobResponse::failure(
                        "ValueError: tag must be non-empty (use None to clear)",
                    ));
                }
                Some(tag) if tag.chars().count() > TAG_CHARS => {
                    return Ok(JobResponse::failure(format!(
                        "ValueError: tag must be at most {TAG_CHARS} characters once normalised"
                    )));
                }
                tag => relabel(service, &session, |labels| labels.tag.clone_from(&tag)).await?,
            },
            "delete_agent_session" => service.delete_session(session.key).await?,
            _ if session.state.turn.is_none() => return Ok(not_running()),
            _ => drop(service.cancel(session.key, session.state).await?),
        }
        Ok(JobResponse::answer(json!({"session_id": id})))
    };
    match (done.await, job) {
        (Err(Error::SessionNotFound), "cancel_agent_turn") => Ok(not_running()),
        (Err(Error::SessionNotFound), "fork_agent_session") => Ok(JobResponse::failure(format!(
            "FileNotFoundError: Session {id} not found"
        ))),
        (Err(Error::SessionNotFound), _) => Ok(JobResponse::not_found(id)),
        (Err(Error::SessionRunning), _) => Ok(JobResponse::failure(
            "RuntimeError: Cannot delete a running Agent session",
        )),
        (other, _) => other,
    }
}

async fn relabel(service: &Service, session: &Session, edit: impl Fn(&mut Labels)) -> Result<()> {
    let infallible = |labels: &mut Labels| {
        edit(labels);
        Ok(())
    };
    service.relabel(session.key, infallible).await.map(drop)
}

async fn list(
    service: &Service,
    principal: &Principal,
    offset: usize,
    limit: Option<usize>,
) -> Result<JobResponse> {
    let project = principal.project.id;
    let ids = service
        .store
        .list_by_last_write(project, limit.map(|limit| offset.saturating_add(limit)))
        .await?;
    let batches = futures::stream::iter(ids.into_iter().skip(offset))
        .chunks(50)
        .map(async |ids| {
            let sessions = service.store.sessions(project, &ids).await?;
            Ok::<Vec<_>, Error>(
                sessions
                    .iter()
                    .map(|session| summary(session, None))
                    .collect(),
            )
        });
    Ok(JobResponse::answer(
        batches.buffered(4).try_concat().await?.into(),
    ))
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

async fn fork(
    service: &Service,
    principal: &Principal,
    source: &Session,
    arguments: &Arguments,
) -> Result<JobResponse> {
    let id = source.key.session.0;
    let message = arguments.text("up_to_message_id");
    let no_such_message = || {
        JobResponse::failure(format!(
            "ValueError: Message {} not found in session {id}",
            message.unwrap_or_default()
        ))
    };
    if source.state.latest_turn == 0 {
        return Ok(JobResponse::failure(format!(
            "ValueError: Session {id} has no messages to fork"
        )));
    }
    let up_to = match message.map(exact_uuid) {
        Some(None) => return Ok(no_such_message()),
        given => given.flatten().map(EventId),
    };
    let base: String = source
        .title()
        .unwrap_or("Forked session")
        .chars()
        .take(TITLE_CHARS - " (fork)".len())
        .collect();
    let title = arguments
        .text("title")
        .map(str::trim)
        .filter(|title| !title.is_empty())
        .map_or(format!("{base} (fork)"), str::to_owned);
    match service
        .fork(
            &principal.project,
            source,
            Fork {
                up_to,
                model_id: None,
                title: Some(title),
            },
        )
        .await
    {
        Ok((fork, _)) => Ok(JobResponse::answer(
            json!({"session_id": fork.key.session.0}),
        )),
        Err(Error::Missing(..)) => Ok(no_such_message()),
        Err(error) => Err(error),
    }
}
