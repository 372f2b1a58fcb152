//! Creating a response: in the session that it goes on from, in a fork of that, or in a new one.

mod go_on;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use futures::{FutureExt, TryStreamExt};
use myelin_domain::{narration::Narrator, overlay::Overlay, time::Time};
use myelin_http::{Deadline, IdempotencyKey, Live, op};
use myelin_service::{Error, Fork, Here, Idempotency, Order, Result, Run, Standing};

use super::{
    answers::{self, Awaited},
    events::Events,
    ids::Place,
    import,
    input::{self, Input, Said},
    locate::{Start, locate},
    options::{Options, Origin},
    output::Output,
    reply::{Disposable, Reply},
    stored::{Stored, items_of},
};
use crate::{
    relay::Opening,
    request::{Body, Client, session_header},
};

struct Creation {
    client: Client,
    options: Options,
    input: Input,
    overlay: Overlay,
    origin: Origin,
    idempotency: Option<Idempotency>,
    here: Option<Here>,
    /// One that this request has made.
    session: Option<Disposable>,
}

struct Begun {
    place: Place,
    run: Option<Run>,
    /// `None` if it begins with answers, or is a repeat, and so has to be read from the log.
    output: Option<Output>,
}

impl Begun {
    /// By an earlier request.
    fn before(place: Place) -> Self {
        Self {
            place,
            run: None,
            output: None,
        }
    }
}

pub async fn create(
    client: Client,
    Live(here): Live,
    Deadline(deadline): Deadline,
    idempotency: IdempotencyKey,
    Body(mut fields): Body,
) -> myelin_http::Result<Response> {
    let service = client.service.clone();
    let is_stored = fields.get("store") != Some(&false.into());
    let idempotency = idempotency
        .of(&client, "response", &fields)
        .filter(|_| is_stored);
    let items = input::read("input", fields.shift_remove("input").unwrap_or_default())?;
    let options = Options::read(fields)?;
    let (is_streamed, is_background) = (options.stream, options.background);
    let mut opening = None;
    if is_streamed || !is_background {
        opening = Some(Opening {
            permit: service.acquire_stream_permit(&client).await?,
            deadline,
        });
    }
    let events = || Events::from(is_streamed.then_some(0));
    let (begun, session) = Creation::run(client.clone(), options, items, idempotency, here)
        .boxed()
        .await?;
    let key = client.session(begun.place.session)?;
    let (mut output, narrator) = match (begun.output, &opening) {
        (Some(output), Some(_)) => (output, Narrator::default()),
        _ => {
            let stored = Stored::even_unstored(&client, begun.place)
                .await?
                .ok_or(Error::SessionNotFound)?;
            if opening.is_none() {
                return Ok(
                    (session_header(key), Json(stored.object(&client).await?)).into_response()
                );
            }
            (stored.output(&client, events()).await?, stored.narrator())
        }
    };
    output.events = events();
    let mut follower = opening
        .ok_or(Error::SessionNotFound)?
        .follow(&client, key, begun.place.seq, begun.run)
        .await?;
    if is_background {
        follower = follower.without_memory();
    }
    let reply = Reply { output, session };
    let response = match is_streamed {
        true => reply.stream(follower, narrator),
        false => reply.whole(follower, narrator).boxed().await,
    };
    Ok((session_header(key), response).into_response())
}

async fn ends_with_message(
    client: &Client,
    Standing { key, state, .. }: &Standing,
) -> Result<bool> {
    let mut turns = client.service.turns(*key, state, None, Order::NewestFirst);
    let last = items_of(key.session, turns.try_next().await?.unwrap_or_default()).pop();
    Ok(last.is_some_and(|item| item.kind.is_input()))
}

impl Creation {
    /// Also gives the session, if it is not to be stored.
    async fn run(
        client: Client,
        options: Options,
        mut items: Vec<input::Given>,
        idempotency: Option<Idempotency>,
        here: Option<Here>,
    ) -> Result<(Begun, Option<Disposable>)> {
        let service = client.service.clone();
        let repeat = async || {
            let earlier = service
                .done_before(client.project.id, idempotency.as_ref())
                .await?;
            Ok::<_, Error>(earlier.map(|(session, seq)| Begun::before(Place { session, seq })))
        };
        client.may::<op::ReadSession>().await?;
        if let Some(begun) = repeat().await? {
            return Ok((begun, None));
        }
        let system = input::take_system(&mut items);
        let (mut overlay, start) = tokio::try_join!(
            options.overlay(&client),
            locate(&client, &options, &mut items)
        )?;
        let mut origin = options.origin();
        let (heard, earlier) = match &start {
            Start::New => (Some(""), None),
            Start::Conversation(standing) => {
                (None, standing.state.overlay.map(|id| (standing.key, id)))
            }
            Start::Named(stored) => (
                stored.origin.heard.as_deref(),
                stored.origin.overlay.map(|id| (stored.standing.key, id)),
            ),
            Start::Found(stored) => (stored.origin.heard.as_deref(), None),
        };
        origin.heard = heard.map(|heard| input::heard(heard, &items));
        if let Some((key, id)) = earlier.filter(|_| client.token.is_none()) {
            overlay.preamble = service.overlay(key, id).await?.preamble;
        }
        overlay.preamble = input::preamble(overlay.preamble, system);
        origin.overlay = client.token.is_none().then(|| overlay.id());
        import::resolve(&client, &mut items).boxed().await?;
        let input = match &start {
            Start::Conversation(standing)
                if items.is_empty() && ends_with_message(&client, standing).await? =>
            {
                Input::nothing()
            }
            _ => Input::split(items)?,
        };
        let mut creation = Self {
            client: client.clone(),
            options,
            input,
            overlay,
            origin,
            idempotency: idempotency.clone(),
            here,
            session: None,
        };
        creation.admit().await?;
        let begun = match creation.begin(start).boxed().await {
            Ok(begun) => begun,
            // The same request may have got in first.
            Err(error) => return Ok((repeat().await?.ok_or(error)?, None)),
        };
        let is_kept = creation.options.store != Some(false);
        creation
            .session
            .take_if(|_| is_kept)
            .into_iter()
            .for_each(Disposable::keep);
        Ok((begun, creation.session))
    }

    async fn admit(&self) -> Result<()> {
        let Self { client, input, .. } = self;
        let has = |is_it: fn(&Said) -> bool| input.answers.iter().any(|given| is_it(&given.said));
        if input.message.is_some() {
            client.may::<op::SendMessage>().await?;
        }
        if has(|said| matches!(said, Said::Output { .. })) {
            client.may::<op::PostResult>().await?;
        }
        if has(|said| matches!(said, Said::Approval { .. })) {
            client.may::<op::Approve>().await?;
        }
        Ok(())
    }

    async fn begin(&mut self, start: Start) -> Result<Begun> {
        let stored = match start {
            Start::New => {
                if let Some(begun) = self.approved_before().await? {
                    return Ok(begun);
                }
                let standing = self.new_session().boxed().await?;
                return self
                    .go_on(standing, Awaited::Imported(Vec::new()))
                    .boxed()
                    .await;
            }
            Start::Conversation(standing) => return self.in_conversation(*standing).boxed().await,
            Start::Named(stored) | Start::Found(stored) => stored,
        };
        // A response that is nobody's can be the start of many users' sessions.
        let is_for_new_user = self.options.new_user(&stored.standing.state).is_some();
        if stored.is_latest() && self.options.store != Some(false) && !is_for_new_user {
            match self
                .go_on(stored.standing.clone(), Awaited::of(&stored))
                .boxed()
                .await
            {
                // Another request has gone on from the same response.
                Err(
                    Error::SessionRunning
                    | Error::Conflict("session_changed" | "answer_conflict", _),
                ) => {}
                begun => return begun,
            }
        }
        if let Some(place) = answers::given_before(&self.client, &stored, &self.input, &self.origin)
            .boxed()
            .await?
        {
            return Ok(Begun::before(place));
        }
        if let Some(begun) = self.approved_before().await? {
            return Ok(begun);
        }
        let standing = self.fork(&stored).boxed().await?;
        self.go_on(standing, Awaited::of(&stored)).boxed().await
    }

    /// An approval that is given in a new session leaves no trace in the old one. So it leaves a receipt.
    async fn approved_before(&mut self) -> Result<Option<Begun>> {
        let Some(receipt) = answers::receipt(&self.client, &self.input, &self.origin) else {
            return Ok(None);
        };
        let earlier = answers::redeem(&self.client, &receipt).boxed().await?;
        self.idempotency.get_or_insert(receipt);
        Ok(earlier.map(Begun::before))
    }

    async fn in_conversation(&mut self, mut standing: Standing) -> Result<Begun> {
        let client = self.client.clone();
        let service = &client.service;
        let Standing { key, state, .. } = &standing;
        let mut narrator = Narrator::default();
        if state.is_waiting() {
            narrator.tell(service.step_until(*key, state, state.tail).await?.0);
        }
        if let Some(user) = self
            .options
            .new_user(state)
            .filter(|_| state.turn.is_none())
        {
            client.require_key_for("a user")?;
            service.adopt_session(&client, *key, user).await?;
            standing = service.standing(&client, *key).await?;
        }
        self.go_on(
            standing,
            Awaited::Asked(None, narrator.asked().cloned().collect()),
        )
        .boxed()
        .await
    }

    async fn expiry(&self) -> Result<Option<Time>> {
        match self.options.store {
            Some(false) => self.client.service.end_of_request().await.map(Some),
            _ => Ok(None),
        }
    }

    async fn own(&mut self, session: myelin_service::Session) -> Result<Standing> {
        let service = &self.client.service;
        self.session = Some(Disposable::new(service, self.here.as_ref(), session.key));
        self.origin.is_first = true;
        service.standing(&self.client, session.key).await
    }

    async fn new_session(&mut self) -> Result<Standing> {
        let client = &self.client;
        client.require_key_for("input outside its own session, which `conversation` names")?;
        client.may::<op::CreateSession>().await?;
        let mut new = client
            .service
            .session_for(client, self.overlay.clone())
            .await?;
        new.user = self.options.user().cloned();
        new.labels.metadata.clone_from(&self.options.metadata);
        new.expires_at = self.expiry().await?;
        let session = client.service.create_session(client, &new, None).await?;
        self.own(session).await
    }

    async fn fork(&mut self, stored: &Stored) -> Result<Standing> {
        let client = &self.client;
        client.require_key_for(
            "a user, `store: false`, or a response that is not its session's latest",
        )?;
        client.may::<op::ForkSession>().await?;
        let fork = Fork {
            up_to: stored.last().map(|last| last.id),
            keeps_wait: self.input.history.is_empty() && !self.input.answers.is_empty(),
            expires_at: self.expiry().await?,
            user: self.options.user().cloned(),
            ..Fork::default()
        };
        let source = client.service.session(stored.standing.key).await?;
        let (session, _) = client.service.fork(client, &source, fork).await?;
        self.own(session).await
    }
}
