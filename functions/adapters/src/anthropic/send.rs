//! Acting on the events that a client sends.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use futures::FutureExt;
use myelin_domain::{
    id::{SessionKey, TurnId},
    log::Body as Logged,
    narration::{KnownCall, Narrator},
    pending::IfRunning,
    session::{Labels, Mount},
    turn::Answer,
};
use myelin_http::{ApiError, IdempotencyKey, Live, Path, Result, op};
use myelin_service::{Accepted, Error, Here, Idempotency, Message, Resumption};
use serde_json::json;

use super::{
    events::Event,
    input::{Sent, read},
};
use crate::{
    content::{Attachment, Content, Intake},
    request::{Body, Client, parse_at, session_header},
    tools::is_ours,
};

pub async fn send(
    client: Client,
    Path(id): Path<String>,
    Live(here): Live,
    key: IdempotencyKey,
    Body(mut fields): Body,
) -> Result<Response> {
    let session = client.session_named(&id)?;
    let request = key.0.as_ref().map(|_| json!([id, fields]));
    let mut events = read(
        "events",
        parse_at("events", fields.shift_remove("events").unwrap_or_default())?,
    )?;
    for (position, event) in events.iter_mut().enumerate() {
        if let Sent::Message(_, idempotency) = event {
            *idempotency =
                IdempotencyKey(key.0.clone()).of(&client, &format!("event {position}"), &request);
        }
    }
    let echoes = act(&client, session, events, here.as_ref()).boxed().await?;
    Ok((session_header(session), Json(json!({"data": echoes}))).into_response())
}

/// Gives each event as the session's stream will have it.
pub async fn act(
    client: &Client,
    key: SessionKey,
    events: Vec<Sent>,
    here: Option<&Here>,
) -> Result<Vec<Event>> {
    client.may::<op::ReadSession>().await?;
    let service = &client.service;
    let labels = service.session(key).await?.labels;
    if labels.archived_at.is_some() {
        return Err(Error::invalid("events", "cannot go to a session that is archived").into());
    }
    let mut echoes = Vec::new();
    let mut events = events.into_iter().peekable();
    let mut interrupts = false;
    while let Some(event) = events.next() {
        let taken = echoes.len() - usize::from(interrupts);
        // With a message after an interrupt, the two are one change, and no idle comes between them.
        let joins_next = matches!(
            (&event, events.peek()),
            (Sent::Interrupt, Some(Sent::Message(..)))
        );
        let acting = act_on(client, key, &labels, event, interrupts || joins_next, here);
        match acting.boxed().await {
            Ok(echo) => echoes.push(echo),
            Err(error) if taken == 0 => return Err(error.into()),
            // No client repeats this error by itself, which would send the earlier events twice.
            Err(error) => {
                let why = ApiError::from(error).describe().1.message;
                let problem =
                    format!("was not taken, nor any after it, though those before it were: {why}");
                return Err(Error::invalid(&format!("events[{taken}]"), problem).into());
            }
        }
        interrupts = joins_next;
    }
    Ok(echoes)
}

/// `is_paired` holds for an interrupt and the message after it.
async fn act_on(
    client: &Client,
    key: SessionKey,
    labels: &Labels,
    event: Sent,
    is_paired: bool,
    here: Option<&Here>,
) -> myelin_service::Result<Event> {
    let service = &client.service;
    match event {
        Sent::Message(content, idempotency) => {
            match say(client, key, labels, (content, idempotency), is_paired, here)
                .boxed()
                .await
            {
                Err(Error::Missing("file", ids)) => Err(unmount(client, key, labels, ids).await?),
                said => said,
            }
        }
        Sent::Interrupt => {
            client.may::<op::Cancel>().await?;
            let state = service.state(key).await?;
            let turn = state
                .turn
                .as_ref()
                .map_or_else(TurnId::random, |turn| turn.id);
            if !is_paired {
                service.cancel(client, key, state).boxed().await?;
            }
            Ok(Event::interrupt(turn, service.now()))
        }
        Sent::Confirmation {
            call,
            answer: given,
        } => {
            client.may::<op::Approve>().await?;
            answer(client, key, &call, given, here).boxed().await
        }
        Sent::Result {
            call,
            mut content,
            is_error,
        } => {
            client.may::<op::PostResult>().await?;
            let standing = service.standing(client, key).await?;
            let given = Intake::new(client, &standing)
                .result(&mut content, is_error)
                .await?;
            answer(client, key, &call, given, here).boxed().await
        }
    }
}

/// A resource whose file is gone would fail every message. Gives the error for this one.
async fn unmount(
    client: &Client,
    key: SessionKey,
    labels: &Labels,
    missing: Vec<String>,
) -> myelin_service::Result<Error> {
    let is_gone = |mount: &Mount| missing.contains(&mount.file.to_string());
    if client.token.is_some() || !labels.mounts.iter().any(is_gone) {
        return Ok(Error::Missing("file", missing));
    }
    let unmounting = client.service.relabel(key, |labels| {
        labels.mounts.retain(|mount| !is_gone(mount));
        Ok(())
    });
    unmounting.await?;
    let problem = format!(
        "had files that have been deleted, and now lacks them: {}. Send the message again",
        missing.join(", ")
    );
    Ok(Error::invalid("resources", problem))
}

async fn say(
    client: &Client,
    key: SessionKey,
    labels: &Labels,
    (mut content, idempotency): (Content, Option<Idempotency>),
    interrupts: bool,
    here: Option<&Here>,
) -> myelin_service::Result<Event> {
    let service = &client.service;
    let (_, standing, mounts) = tokio::try_join!(
        client.may::<op::SendMessage>(),
        service.standing(client, key),
        service.unattached(key, &labels.mounts)
    )?;
    content.files.extend(
        mounts
            .iter()
            .map(|mount| Attachment::Stored(mount.file.to_string())),
    );
    content.check("events")?;
    let if_running = match standing.state.is_waiting() {
        _ if interrupts => IfRunning::Interrupt,
        true => IfRunning::Steer,
        false => IfRunning::Queue,
    };
    let said = Intake::new(client, &standing).message(&mut content).await?;
    let message = Message {
        if_running,
        outlasts_cancel: true,
        idempotency,
        mounts,
        ..said
    };
    match service
        .send(client, standing, &message, here)
        .await?
        .accepted
    {
        Accepted::Pending(pending, _) => Ok(Event::message(pending.id, None, &pending.prompt)),
        Accepted::Begun(entry) => match entry
            .records
            .first()
            .map(|record| (record.id, &record.body))
        {
            Some((id, Logged::Prompt(prompt))) => Ok(Event::message(id, Some(entry.at), prompt)),
            _ => Err(Error::SessionNotFound),
        },
    }
}

/// The SDK's runner repeats a 409 for ever, so an answer that nothing waits for is a 400.
async fn answer(
    client: &Client,
    key: SessionKey,
    event: &str,
    given: Answer,
    here: Option<&Here>,
) -> myelin_service::Result<Event> {
    let service = &client.service;
    let not_waiting =
        |why: &str| Error::invalid("events", format!("answer the call {event}, {why}"));
    let state = service.state(key).await?;
    let mut narrator = Narrator::default();
    narrator.tell(service.step_until(key, &state, u64::MAX).await?.0);
    let known = narrator
        .asked()
        .find(|known| known.event.to_string() == event);
    let KnownCall { event, call, .. } =
        known.ok_or_else(|| not_waiting("which nothing waits for"))?;
    // The runner sends a result as soon as it sees its call confirmed, and runs no other call meanwhile.
    let awaits_result =
        !is_ours(&call.name) && matches!(given, Answer::Approval { approve: true, .. });
    let resumption = Resumption {
        awaits_result,
        ..Resumption::default()
    };
    match service
        .answer_with(client, key, (&call.id, &given), &resumption, here)
        .await
    {
        Ok(_) => Ok(Event::answer(*event, service.now(), given)),
        Err(Error::Conflict(..) | Error::Missing("call", _)) => Err(not_waiting(
            "which has another answer, or waits for another kind",
        )),
        Err(error) => Err(error),
    }
}
