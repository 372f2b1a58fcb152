//! The events that a client sends.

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
    session::Labels,
    turn::Answer,
};
use myelin_http::{IdempotencyKey, Live, Path, Result, op};
use myelin_service::{Accepted, Error, Here, Idempotency, Message, Resumption};
use serde::Deserialize;
use serde_json::{Value, json};

use super::events::Event;
use crate::{
    content::{Attachment, Content, Intake, approval, not_fetched},
    errors::unsupported,
    request::{Body, Client, parse_at, session_header},
    tools::is_ours,
};

const EVENTS_AT_ONCE: usize = 100;

pub enum Sent {
    Message(Content, Option<Idempotency>),
    Interrupt,
    Confirmation {
        call: String,
        answer: Answer,
    },
    Result {
        call: String,
        content: Content,
        is_error: bool,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum EventIn {
    #[serde(rename = "user.message")]
    Message { content: Vec<Block> },
    #[serde(rename = "user.interrupt")]
    Interrupt {},
    #[serde(rename = "user.tool_confirmation")]
    Confirmation {
        tool_use_id: String,
        result: Verdict,
        deny_message: Option<String>,
    },
    #[serde(rename = "user.custom_tool_result")]
    Result {
        custom_tool_use_id: String,
        content: Option<Vec<Block>>,
        is_error: Option<bool>,
    },
    #[serde(other)]
    Unknown,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Deny,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    Image {
        source: Source,
    },
    Document {
        source: Source,
        title: Option<String>,
        context: Option<String>,
    },
    SearchResult {
        source: String,
        title: String,
        content: Vec<Block>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source {
    Base64 { media_type: String, data: String },
    Text { data: String },
    File { file_id: String },
    Url {},
}

fn content(path: &str, blocks: Vec<Block>) -> myelin_service::Result<Content> {
    let mut whole = Content::default();
    for block in blocks {
        let source = match block {
            Block::Text { text } => Source::Text { data: text },
            Block::Image { source } => source,
            Block::Document {
                source,
                title,
                context,
            } => {
                whole.texts.extend(title.into_iter().chain(context));
                source
            }
            Block::SearchResult {
                source,
                title,
                content: found,
            } => Source::Text {
                data: format!("{title} ({source})\n{}", content(path, found)?.text()),
            },
        };
        match source {
            Source::Text { data } => whole.texts.push(data),
            Source::File { file_id } => whole.files.push(Attachment::Stored(file_id)),
            Source::Base64 { media_type, data } => whole.files.push(Attachment::from_base64(
                path,
                None,
                Some(media_type),
                &data,
            )?),
            Source::Url {} => return Err(not_fetched(&format!("{path}.content.source.url"))),
        }
    }
    whole.check(path)?;
    Ok(whole)
}

/// All are read before any is acted on. `name` is the field that holds them.
pub fn read(name: &str, events: Vec<Value>) -> myelin_service::Result<Vec<Sent>> {
    if events.len() > EVENTS_AT_ONCE {
        return Err(Error::invalid(
            name,
            format!("must have at most {EVENTS_AT_ONCE} items"),
        ));
    }
    let read = |(position, event): (usize, Value)| {
        let path = &format!("{name}[{position}]");
        let kind = event["type"].to_string();
        Ok(match parse_at(path, event)? {
            EventIn::Message { content: blocks } => {
                let content = content(path, blocks)?;
                content.check_message(path)?;
                Sent::Message(content, None)
            }
            EventIn::Interrupt {} => Sent::Interrupt,
            EventIn::Confirmation {
                tool_use_id,
                result,
                deny_message,
            } => Sent::Confirmation {
                call: tool_use_id,
                answer: approval(result == Verdict::Allow, deny_message)?,
            },
            EventIn::Result {
                custom_tool_use_id,
                content: blocks,
                is_error,
            } => Sent::Result {
                call: custom_tool_use_id,
                content: content(path, blocks.unwrap_or_default())?,
                is_error: is_error.unwrap_or(false),
            },
            EventIn::Unknown => {
                return Err(unsupported(
                    path,
                    &format!("it is an event of the type {kind}"),
                ));
            }
        })
    };
    events.into_iter().enumerate().map(read).collect()
}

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
        echoes.push(match event {
            Sent::Message(content, idempotency) => {
                let sending = say(
                    client,
                    key,
                    &labels,
                    (content, idempotency),
                    std::mem::take(&mut interrupts),
                    here,
                );
                sending.boxed().await?
            }
            Sent::Interrupt => {
                client.may::<op::Cancel>().await?;
                let state = service.state(key).await?;
                let turn = state
                    .turn
                    .as_ref()
                    .map_or_else(TurnId::random, |turn| turn.id);
                // With a message after it, the two are one change, and no idle comes between them.
                interrupts = matches!(events.peek(), Some(Sent::Message(..)));
                if !interrupts {
                    service.cancel(client, key, state).boxed().await?;
                }
                Event::interrupt(turn, service.now())
            }
            Sent::Confirmation {
                call,
                answer: given,
            } => {
                client.may::<op::Approve>().await?;
                answer(client, key, &call, given, here).boxed().await?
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
                answer(client, key, &call, given, here).boxed().await?
            }
        });
    }
    Ok(echoes)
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
