//! The one POST, which sends, edits, regenerates or answers.

use std::num::{NonZeroU32, NonZeroU64};

use axum::response::Response;
use futures::{FutureExt, TryStreamExt};
use myelin_domain::{
    id::TurnId,
    import::OpenCalls,
    limits::{EXTERNAL_ID_CHARS, METADATA_PAIRS},
    log::Prompt,
    narration::Narrator,
    overlay::Overlay,
    projection::UpdateKind,
    rules,
    session::Metadata,
    settings::Settings,
    to_json,
    turn::{Budget, Needs},
    user::User,
};
use myelin_http::{Deadline, Live, op};
use myelin_service::{Accepted, Error, Here, Idempotency, Message, Result, Resumption, Standing};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    chat,
    chunker::Chunker,
    input::{Role, UiMessage},
    links::Links,
    messages::message_id,
};
use crate::{
    content::Intake,
    errors::unsupported,
    relay::Opening,
    request::{Body, Client, Fields, parse, parse_at, require},
};

#[derive(Deserialize)]
struct Post {
    id: String,
    /// Only the last is read, unless the chat is new.
    #[serde(default)]
    messages: Vec<Value>,
    /// From a transport that sends only that one.
    message: Option<Value>,
    trigger: Option<String>,
    #[serde(rename = "messageId")]
    message_id: Option<String>,
    model: Option<String>,
    agent_id: Option<String>,
    agent_version: Option<u32>,
    user: Option<User>,
    #[serde(default)]
    metadata: Metadata,
    max_steps: Option<NonZeroU32>,
    max_tokens: Option<NonZeroU64>,
}

struct Sending {
    client: Client,
    post: Post,
    last: UiMessage,
    /// `None` for a token, which goes by its session's settings.
    overlay: Option<Overlay>,
    chunker: Chunker,
    here: Option<Here>,
}

pub async fn send(
    client: Client,
    links: Links,
    Live(here): Live,
    Deadline(deadline): Deadline,
    Body(mut fields): Body,
) -> myelin_http::Result<Response> {
    let settings = take_settings(&mut fields);
    let mut post: Post = parse(fields)?;
    require("id", rules::text(EXTERNAL_ID_CHARS)(&post.id, &()))?;
    let last = post.messages.pop();
    let last = post
        .message
        .take()
        .or(last)
        .ok_or_else(|| Error::invalid("messages", "is empty"))?;
    let last: UiMessage = parse_at("messages", last)?;
    require("messages.id", rules::text(EXTERNAL_ID_CHARS)(&last.id, &()))?;
    let overlay = overlay(&client, &post, settings).await?;
    let permit = client.service.acquire_stream_permit(&client).await?;
    let opening = Opening { permit, deadline };
    let sending = Sending {
        client,
        post,
        last,
        overlay,
        chunker: Chunker::new(links),
        here,
    };
    Ok(match sending.last.role {
        Role::User => sending.say(opening).boxed().await?,
        Role::Assistant => sending.answer(opening).boxed().await?,
        Role::System => return Err(no_system_messages().into()),
    })
}

fn no_system_messages() -> Error {
    unsupported(
        "messages.role",
        "give a system message as `instruction` in the transport's body",
    )
}

/// Those of the body's fields that are settings of `/v1`. The rest are the app's own.
fn take_settings(fields: &mut Fields) -> Fields {
    let Value::Object(known) = json!(Settings::for_model("")) else {
        return Fields::new();
    };
    let given = known
        .keys()
        .filter_map(|name| fields.shift_remove_entry(name));
    given.filter(|(_, value)| !value.is_null()).collect()
}

async fn overlay(client: &Client, post: &Post, mut fields: Fields) -> Result<Option<Overlay>> {
    if client.token.is_some() {
        let named = [
            ("model", post.model.is_some()),
            ("agent_id", post.agent_id.is_some()),
        ];
        let named = named
            .into_iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(name, _)| name);
        let first = named.chain(fields.keys().map(String::as_str)).next();
        return first.map_or(Ok(None), |name| {
            Err(Error::NotForTokens(format!("`{name}`")))
        });
    }
    if let Some(name) = &post.model {
        let model_id = client.service.model_named(&client.project, name).await?;
        fields.insert("model_id".to_owned(), model_id.into());
    }
    Ok(Some(Overlay {
        agent_id: post.agent_id.clone(),
        agent_version: post.agent_version,
        fields,
        preamble: String::new(),
    }))
}

impl Sending {
    async fn find(&self) -> Result<Option<Standing>> {
        let client = &self.client;
        chat::find(client, &self.post.id, |key| {
            client.service.standing(client, key).boxed()
        })
        .await
    }

    /// Also tells whether this request made it, and not one that raced with it.
    async fn create(&self) -> Result<(Standing, bool)> {
        let Self { client, post, .. } = self;
        let service = &client.service;
        client.may::<op::CreateSession>().await?;
        let pairs = post.metadata.iter().map(|(key, value)| (key, Some(value)));
        require("metadata", rules::metadata(pairs, METADATA_PAIRS))?;
        let mut new = service
            .session_for(client, self.overlay.clone().unwrap_or_default())
            .await?;
        new.user.clone_from(&post.user);
        new.labels.metadata.clone_from(&post.metadata);
        new.labels.external_id = Some(post.id.clone());
        match service.create_session(client, &new, None).await {
            Ok(session) => Ok((service.standing(client, session.key).await?, true)),
            Err(Error::Conflict(..)) => {
                Ok((self.find().await?.ok_or(Error::SessionNotFound)?, false))
            }
            Err(error) => Err(error),
        }
    }

    /// An app that names its user must not be given another user's chat.
    fn require_same_user(&self, standing: &Standing) -> Result<()> {
        match (&self.post.user, &standing.state.user) {
            (Some(named), Some(own)) if named != own => Err(Error::SessionNotFound),
            _ => Ok(()),
        }
    }

    async fn say(mut self, opening: Opening) -> Result<Response> {
        let client = self.client.clone();
        let service = &client.service;
        let mut content = self.last.content()?;
        content.check_message("messages")?;
        let (admitted, found) = tokio::join!(client.may::<op::SendMessage>(), self.find());
        admitted?;
        let (mut standing, is_new) = match found? {
            Some(standing) => (standing, false),
            None => self.create().boxed().await?,
        };
        self.require_same_user(&standing)?;
        let key = standing.key;
        let is_regenerating = self.post.trigger.as_deref() == Some("regenerate-message");
        let redone = if is_regenerating {
            Some(&self.last.id)
        } else {
            self.post.message_id.as_ref()
        };
        let original = match redone {
            Some(id) => self.turn_of(&standing, id).await?,
            None => None,
        };
        // The client's id for a message makes a repeat of its request harmless.
        let name = format!("{}\n{}", key.session, self.last.id);
        let idempotency = redone
            .is_none()
            .then(|| Idempotency::new(&client, "chat", &name, &to_json(&content.texts)));
        let is_repeat = (standing.state.turn.is_some() || !content.files.is_empty())
            && service
                .done_before(key.project, idempotency.as_ref())
                .await?
                .is_some();

        let is_unchanged = |(_, prompt): &(TurnId, Prompt)| {
            (is_regenerating || content.files.is_empty())
                && content.has_files_like(&prompt.files)
                && prompt.content == content.text().trim()
        };
        let said = match is_repeat {
            true => Message {
                content: Some(content.text()),
                ..Message::default()
            },
            // The original goes again, with its skills and its schema.
            false if original.as_ref().is_some_and(is_unchanged) => Message::default(),
            false => {
                Intake::new(&client, &standing)
                    .message(&mut content)
                    .await?
            }
        };
        let message = Message {
            replaces: original.map(|(turn, _)| turn),
            idempotency,
            budget: Budget {
                max_steps: self.post.max_steps.map(u32::from),
                max_tokens: self.post.max_tokens.map(u64::from),
            },
            overlay: self.overlay.take(),
            origin: self.last.origin(),
            ..said
        };
        if !is_repeat {
            match self.make_way(&standing, &message).boxed().await {
                Ok(true) => standing = service.standing(&client, key).await?,
                Ok(false) => {}
                Err(error) => {
                    // A chat with only the start of its history would never be given the rest.
                    if is_new && !matches!(error, Error::Conflict(..)) {
                        service.discard(key).boxed().await?;
                    }
                    return Err(error);
                }
            }
        }
        let before = standing.state.clone();
        let sent = service
            .send(&client, standing, &message, self.here.as_ref())
            .boxed()
            .await?;
        let Accepted::Begun(entry) = sent.accepted else {
            return Err(Error::SessionRunning);
        };
        if entry.seq <= before.tail {
            self.chunker.replay(&before);
        }
        let follower = opening.follow(&client, key, entry.seq, sent.run).await?;
        self.chunker
            .respond(key, entry.turn, follower, Narrator::default())
            .await
    }

    /// The turn that this message of the client's began. It began none if it was refused.
    async fn turn_of(
        &self,
        Standing { key, state, .. }: &Standing,
        id: &str,
    ) -> Result<Option<(TurnId, Prompt)>> {
        let mut turns = self.client.service.standing_turns(*key, state, u64::MAX);
        while let Some(turn) = turns.try_next().await? {
            if let Some(first) = turn.first()
                && let UpdateKind::Message(prompt) = &first.kind
                && message_id(first.id, prompt) == id
            {
                return Ok(Some((first.turn, prompt.clone())));
            }
        }
        Ok(None)
    }

    /// Ends a turn that is open, or imports the earlier messages of a new chat. True if it did either.
    async fn make_way(&mut self, standing: &Standing, message: &Message) -> Result<bool> {
        let client = &self.client;
        if standing.state.turn.is_some() {
            client.service.vet(client, standing, message).await?;
            client
                .service
                .stop(client, standing.key, standing.state.clone())
                .await?;
            return Ok(true);
        }
        if standing.state.latest_turn > 0 || self.post.messages.is_empty() {
            return Ok(false);
        }
        if client.token.is_some() {
            let message = "The model does not see the messages before this one, since a token cannot import them.";
            self.chunker.warn("history_not_imported", message);
            return Ok(false);
        }
        let earlier: Vec<UiMessage> =
            parse_at("messages", std::mem::take(&mut self.post.messages).into())?;
        if earlier.iter().any(|message| message.role == Role::System) {
            return Err(no_system_messages());
        }
        let mut intake = Intake::new(client, standing);
        let mut history = Vec::new();
        for mut message in earlier {
            if message.leave_out_hosted_files() {
                self.chunker.warn(
                    "input_missing",
                    "A file in an earlier message is at a URL, which Myelin does not fetch.",
                );
            }
            history.extend(message.into_past(&mut intake).await?);
        }
        client
            .service
            .import(client, standing, history, OpenCalls::Closed, None)
            .await?;
        Ok(true)
    }

    async fn answer(mut self, opening: Opening) -> Result<Response> {
        let client = self.client.clone();
        let service = &client.service;
        client.may::<op::ReadSession>().await?;
        let standing = self.find().await?.ok_or(Error::SessionNotFound)?;
        self.require_same_user(&standing)?;
        let Standing { key, state, .. } = &standing;
        let mut answers = Vec::new();
        for pending in state.waits_for() {
            answers.extend(
                self.last
                    .answer(pending)?
                    .map(|answer| (pending.call_id.clone(), answer)),
            );
        }
        let turn = state.turn.as_ref().map(|turn| turn.id);
        let Some(turn) =
            turn.filter(|turn| !answers.is_empty() && turn.to_string() == self.last.id)
        else {
            let message = "The chat is not waiting for these answers. Load its messages again.";
            return Err(Error::Conflict("answer_conflict", message.to_owned()));
        };
        let needs = |needs| answers.iter().any(|(_, answer)| answer.meets() == needs);
        if needs(Needs::Approval) {
            client.may::<op::Approve>().await?;
        }
        if needs(Needs::Result) {
            client.may::<op::PostResult>().await?;
        }
        // The client has seen the step so far.
        let mut narrator = Narrator::default();
        self.chunker.reaches = u64::MAX;
        for beat in narrator.tell(service.step_until(*key, state, state.tail).await?.0) {
            self.chunker.tell(beat);
        }
        self.chunker.chunks.clear();
        let resumption = Resumption {
            overlay: self.overlay,
            ..Resumption::default()
        };
        let answered = service
            .answer_all(&client, *key, &answers, &resumption, self.here.as_ref())
            .await?;
        let follower = opening
            .follow(&client, *key, state.tail + 1, answered.run)
            .await?;
        self.chunker.reaches = answered.seq;
        self.chunker.answered_here = self.last.calls_with_results();
        self.chunker.respond(*key, turn, follower, narrator).await
    }
}
