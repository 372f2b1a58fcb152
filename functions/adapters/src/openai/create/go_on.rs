//! Giving a request's history, answers and message to the session that has been chosen for it.

use futures::FutureExt;
use myelin_domain::{import::OpenCalls, overlay::Overlay, text::quote, turn::Needs};
use myelin_service::{Error, Here, Message, Result, Resumption, Standing};
use serde_json::json;

use super::{Begun, Creation};
use crate::{
    content::{Intake, approval},
    openai::{
        answers::Awaited, events::Events, ids::Place, import, input::Said,
        options::require_nothing_new, output::Output,
    },
};

impl Creation {
    /// Every step commits only on the state that the one before it left.
    pub(super) async fn go_on(
        &mut self,
        mut standing: Standing,
        mut awaited: Awaited,
    ) -> Result<Begun> {
        let client = self.client.clone();
        let service = &client.service;
        let key = standing.key;
        if standing.state.is_active() {
            return Err(Error::SessionRunning);
        }
        if client.token.is_some() {
            require_nothing_new(&self.overlay, &standing.state)?;
        }
        let has_answers = !self.input.answers.is_empty();
        let history = import::history(
            &mut Intake::new(&client, &standing),
            &mut self.input.history,
        )
        .await?;
        if !history.is_empty() {
            client.require_key_for("a history")?;
        }
        let ends_wait = standing.state.is_waiting() && (!has_answers || !history.is_empty());
        if self.session.is_none() && (ends_wait || !history.is_empty()) {
            // A request that is refused must leave the session as it was.
            let mut message = self.message(&standing).await?.unwrap_or_default();
            message.content.get_or_insert_default();
            message.overlay = self.overlay_to_lay();
            service.vet(&client, &standing, &message).await?;
        }
        if ends_wait {
            service.end_wait(key, &standing.state).boxed().await?;
            standing = service.standing(&client, key).await?;
        }

        if !history.is_empty() {
            let open = if has_answers {
                OpenCalls::Awaited
            } else {
                OpenCalls::Closed
            };
            awaited = Awaited::Imported(
                service
                    .import(&client, &standing, history, open, None)
                    .boxed()
                    .await?,
            );
            standing = service.standing(&client, key).await?;
        }
        match has_answers {
            true => self.answer(&standing, &awaited).boxed().await,
            false => self.send(standing).boxed().await,
        }
    }

    async fn message(&mut self, standing: &Standing) -> Result<Option<Message>> {
        match &mut self.input.message {
            Some(content) => Intake::new(&self.client, standing)
                .message(content)
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// Background responses go through the queue.
    fn here(&self) -> Option<&Here> {
        self.here.as_ref().filter(|_| !self.options.background)
    }

    fn overlay_to_lay(&self) -> Option<Overlay> {
        self.client.token.is_none().then(|| self.overlay.clone())
    }

    async fn send(&mut self, standing: Standing) -> Result<Begun> {
        let said = self.message(&standing).await?.unwrap_or_default();
        let message = Message {
            overlay: self.overlay_to_lay(),
            origin: Some(Box::new(json!(self.origin))),
            idempotency: self.idempotency.clone(),
            follows: Some(standing.state.tail),
            ..said
        };
        let (session, state) = (standing.key.session, standing.state.clone());
        let sent = self
            .client
            .service
            .send(&self.client, standing, &message, self.here())
            .await?;
        let place = Place {
            session,
            seq: sent.accepted.place().0,
        };
        let echo = self.origin.echo(place, &self.overlay, &state);
        let output = Output::new(place, self.origin.clone(), echo, Events::from(None));
        Ok(Begun {
            place,
            run: sent.run,
            output: Some(output),
        })
    }

    async fn answer(&mut self, standing: &Standing, awaited: &Awaited) -> Result<Begun> {
        let mut intake = Intake::new(&self.client, standing);
        let mut answers = Vec::new();
        for given in &mut self.input.answers {
            let (id, answer) = match &mut given.said {
                Said::Output { call_id, content } => {
                    (call_id, intake.result(content, false).await?)
                }
                Said::Approval {
                    request_id,
                    approve,
                    reason,
                } => (request_id, approval(*approve, reason.clone())?),
                _ => continue,
            };
            let unknown = || {
                Error::invalid(
                    "input",
                    format!("answers the call {}, which nothing waits for", quote(id)),
                )
            };
            let call_id = awaited.call_named(id).ok_or_else(unknown)?.to_owned();
            if answer.meets() == Needs::Approval {
                self.origin.approved.insert(call_id.clone(), id.clone());
            }
            answers.push((call_id, answer));
        }
        awaited
            .put_in_order(&self.client, standing, &mut answers)
            .await?;
        let resumption = Resumption {
            steer: self.message(standing).await?,
            overlay: self.overlay_to_lay(),
            origin: Some(Box::new(json!(self.origin))),
            idempotency: self.idempotency.clone(),
            awaits_result: false,
            needs_free_slot: self.session.is_some() || matches!(awaited, Awaited::Imported(_)),
        };
        let service = &self.client.service;
        let answered = service
            .answer_all(
                &self.client,
                standing.key,
                &answers,
                &resumption,
                self.here(),
            )
            .await?;
        if !answered.resumed {
            return Err(Error::moved_on());
        }
        Ok(Begun {
            place: Place {
                session: standing.key.session,
                seq: answered.seq,
            },
            run: answered.run,
            output: None,
        })
    }
}
