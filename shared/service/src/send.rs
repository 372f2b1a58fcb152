//! Accepting a message: the lock, the event, the running slot and the idempotency receipt commit together.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use myelin_domain::{
    agent::Agent,
    id::{EventId, SessionKey},
    log::{Entry, Pending, Prompt},
    pending::{IfRunning, Ticket},
    session::{OpenTurn, Phase, State},
    tenant::Project,
    text::preview,
};
use myelin_store::{Batch, Change, Commit, Receipt, Slot};

use crate::{
    Error, Here, Message, Principal, Result, Run, Service, claim::Transition, sequel::open_turn,
    usage::Allowance,
};

const REPLACE_WHEN_IDLE: &str =
    "A token can replace a turn only when none is open. Cancel it first.";

/// What a send has to know first. A caller can read it while it does something else.
#[derive(Clone)]
pub struct Standing {
    pub key: SessionKey,
    pub state: State,
    pub(crate) allowance: Option<Allowance>,
    /// The session's agent as it is now, unless it keeps to one version.
    agent: Option<Agent>,
}

impl Standing {
    /// What a turn that opens now starts from.
    fn next_state(&self) -> State {
        let mut next = self.state.next();
        if let Some(newest) = &self.agent {
            next.follow(newest);
        }
        next
    }
}

pub struct Sent {
    pub accepted: Accepted,
    pub run: Option<Run>,
}

pub enum Accepted {
    /// The turn's first entry, which begins with the message.
    Begun(Entry),
    /// With the first entry in which it can be taken up.
    Pending(Box<Pending>, u64),
}

impl Accepted {
    /// Where to read from, and the id of the event to look for.
    pub fn place(&self) -> (u64, Option<EventId>) {
        match self {
            Self::Begun(entry) => (entry.seq, entry.records.first().map(|record| record.id)),
            Self::Pending(pending, seq) => (*seq, Some(pending.id)),
        }
    }
}

/// One try at sending, on the session as it was read.
struct Attempt<'a> {
    principal: &'a Principal,
    standing: &'a Standing,
    message: &'a Message,
    slot: Slot,
    here: Option<&'a Here>,
    along: &'a Batch,
}

/// The message as accepted, or why it did not commit.
type Tried = Result<Result<Sent, Commit>>;

impl Service {
    pub async fn standing(&self, principal: &Principal, key: SessionKey) -> Result<Standing> {
        let project = &principal.project;
        let (state, of_project, revision) = tokio::try_join!(
            self.state(key),
            self.allowance_of_project(project),
            self.agents_revision(project.id)
        )?;
        let (of_user, agent) = tokio::try_join!(
            self.allowance_of_user(project, state.user.as_ref()),
            self.newest_agent(project.id, &state, revision)
        )?;
        Ok(Standing {
            key,
            state,
            allowance: Allowance::tighter(of_project, of_user),
            agent,
        })
    }

    /// Opens a turn, or leaves the message pending. A repeat of an earlier request gives what that
    /// one did, and runs nothing.
    pub async fn send(
        self: &Arc<Self>,
        principal: &Principal,
        mut standing: Standing,
        message: &Message,
        here: Option<&Here>,
    ) -> Result<Sent> {
        let key = standing.key;
        loop {
            let tried = self
                .send_once(principal, &standing, message, here, &Batch::default())
                .await;
            let refusal = match tried {
                Ok(Some(sent)) => return Ok(sent),
                Err(error @ Error::Store(_)) => return Err(error),
                refusal => refusal.map(drop),
            };
            // A repeat cannot commit, since its receipt's name is taken. So only now is that worth a read.
            if let Some(receipt) = self
                .receipt(key.project, message.idempotency.as_ref())
                .await?
            {
                let accepted = self
                    .accepted_before(principal, &standing, message, receipt)
                    .await?;
                return Ok(Sent {
                    accepted,
                    run: None,
                });
            }
            refusal?;
            standing = self.standing(principal, key).await?;
        }
    }

    /// `along` commits with the message. `None` if what either depends on has changed.
    pub(crate) async fn send_once(
        self: &Arc<Self>,
        principal: &Principal,
        standing: &Standing,
        message: &Message,
        here: Option<&Here>,
        along: &Batch,
    ) -> Result<Option<Sent>> {
        let slot = Slot::any(principal.project.max_running_turns);
        let mut attempt = Attempt {
            principal,
            standing,
            message,
            slot,
            here,
            along,
        };
        loop {
            match self.try_send(&attempt).await? {
                Err(Commit::SlotTaken) => attempt.slot = self.free_slot(&principal.project).await?,
                tried => return Ok(tried.ok()),
            }
        }
    }

    pub(crate) async fn free_slot(&self, project: &Project) -> Result<Slot> {
        let cap = project.max_running_turns;
        let free = self.store.free_slot(project.id, cap).await?;
        free.ok_or(Error::TooManyRunningTurns(cap))
    }

    async fn accepted_before(
        &self,
        principal: &Principal,
        standing: &Standing,
        message: &Message,
        receipt: Receipt,
    ) -> Result<Accepted> {
        let Standing { key, state, .. } = standing;
        let Some(id) = receipt.pending else {
            let entry = self.store.entry(*key, receipt.seq).await?;
            return entry.map(Accepted::Begun).ok_or(Error::SessionNotFound);
        };
        let stored = match self.store.pending(*key, id).await? {
            Some(pending) => Some(pending.prompt),
            None => self.taken_up(*key, id, receipt.seq).await?,
        };
        let prompt = match stored {
            Some(prompt) => prompt,
            // It has been given back.
            None => Prompt {
                sent_at: Some(receipt.created_at),
                ..self.resolve(principal, *key, state, message).await?
            },
        };
        let pending = Pending {
            id,
            mode: message.if_running,
            prompt,
        };
        Ok(Accepted::Pending(Box::new(pending), receipt.seq))
    }

    /// Refuses a message that would be refused even if no turn were open, for a caller that is about
    /// to end one for its sake.
    pub async fn vet(
        &self,
        principal: &Principal,
        standing: &Standing,
        message: &Message,
    ) -> Result<()> {
        let mut idle = standing.clone();
        idle.state.turn = None;
        self.prepare(principal, &idle, message)
            .boxed()
            .await
            .map(drop)
    }

    /// The state that a turn would open from, and its message.
    async fn prepare(
        &self,
        principal: &Principal,
        standing: &Standing,
        message: &Message,
    ) -> Result<(State, Prompt)> {
        let Standing {
            key,
            state,
            allowance,
            ..
        } = standing;
        if message.follows.is_some_and(|seq| seq != state.tail) {
            return Err(Error::moved_on());
        }
        let mut next = standing.next_state();
        if let Some(overlay) = &message.overlay {
            self.lay_over(principal, *key, &mut next, overlay)
                .boxed()
                .await?;
        }
        let config = self
            .require_model(&principal.project, &next.model_id)
            .await?;
        let prompt = self.resolve(principal, *key, state, message).await?;
        self.require_sandbox_for(&prompt, *key, &next, &config)
            .await?;
        if state.turn.is_some() && message.if_running == IfRunning::Reject {
            return Err(Error::SessionRunning);
        }
        allowance.map_or(Ok(()), Allowance::require_some)?;
        Ok((next, prompt))
    }

    fn try_send<'a>(self: &'a Arc<Self>, attempt: &'a Attempt<'a>) -> BoxFuture<'a, Tried> {
        Box::pin(async move {
            let state = &attempt.standing.state;
            let (next, mut prompt) = self
                .prepare(attempt.principal, attempt.standing, attempt.message)
                .await?;
            prompt.sent_at = Some(self.now());
            match &state.turn {
                Some(turn) => self.leave_pending(attempt, turn, prompt).await,
                None => self.begin(attempt, next, prompt).await,
            }
        })
    }

    async fn begin(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        mut after: State,
        mut prompt: Prompt,
    ) -> Tried {
        let Standing {
            key,
            state: before,
            allowance,
            ..
        } = attempt.standing;
        if let Some(allowance) = allowance {
            prompt.budget.limit_tokens(allowance.left);
        }
        let now = prompt.sent_at.unwrap_or_default();
        let title = (before.latest_turn == 0).then(|| preview(&prompt.content));
        let files: Vec<_> = prompt.files.iter().map(|file| file.id).collect();
        let entry = open_turn(
            &mut after,
            EventId::random(),
            prompt,
            attempt.slot.shard,
            now,
        );
        let transition = Transition {
            key: *key,
            before,
            after,
            entry: entry.clone(),
        };
        let started = self.start(transition, attempt.here, |mut change| {
            if let Some(title) = &title {
                change = change.set_first_prompt(title);
            }
            if let Some(idempotency) = &attempt.message.idempotency {
                change = change.remember(&idempotency.receipt(key.session, entry.seq, now));
            }
            files
                .into_iter()
                .fold(change, Change::attach)
                .along_with(attempt.along.clone())
                .take_slot(attempt.slot)
        });
        Ok(started.await?.map(|run| {
            tracing::info!(turn_id = %entry.turn, live = run.is_some(), "message accepted");
            Sent {
                accepted: Accepted::Begun(entry),
                run,
            }
        }))
    }

    async fn leave_pending(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        turn: &OpenTurn,
        prompt: Prompt,
    ) -> Tried {
        let Standing {
            key, state: before, ..
        } = attempt.standing;
        let mode = attempt.message.if_running;
        if prompt.replaces.is_some() && mode == IfRunning::Steer {
            return Err(Error::invalid(
                "replaces",
                "cannot join a running turn; use interrupt or queue",
            ));
        }
        // The backend may yet take part in a turn that this would replace.
        if prompt.replaces.is_some() && prompt.by_token {
            return Err(Error::Conflict(
                "session_running",
                REPLACE_WHEN_IDLE.to_owned(),
            ));
        }
        let pending = Pending {
            id: EventId::random(),
            mode,
            prompt,
        };
        let ticket = Ticket::of(&pending, attempt.message.outlasts_cancel);
        let tickets = before.pending.with(ticket).ok_or(Error::TooManyPending)?;
        let item = self.store.prepare_pending(*key, &pending).await?;
        let seq = before.tail + 1;
        let now = pending.prompt.sent_at.unwrap_or_default();
        let receipt = attempt
            .message
            .idempotency
            .as_ref()
            .map(|idempotency| Receipt {
                pending: Some(pending.id),
                ..idempotency.receipt(key.session, seq, now)
            });
        let files = pending.prompt.files.iter().map(|file| file.id);
        let ends_wait = mode != IfRunning::Queue && matches!(turn.phase, Phase::Waiting { .. });
        let committed = if ends_wait {
            let slot = attempt.slot.regardless();
            let mut transition = Transition::resuming(*key, before, turn, slot, now);
            transition.after.pending = tickets;
            let here = attempt.here.filter(|_| mode == IfRunning::Steer);
            self.start(transition, here, |change| {
                let change = receipt.iter().fold(
                    change.keep(item).along_with(attempt.along.clone()),
                    Change::remember,
                );
                files.fold(change, Change::attach).take_slot(slot)
            })
            .await?
        } else {
            let change = self
                .store
                .change_pending(*key, before, &tickets)
                .keep(item)
                .along_with(attempt.along.clone());
            let change = receipt.iter().fold(change, Change::remember);
            match files.fold(change, Change::attach).commit().await? {
                Commit::Done => Ok(None),
                commit => Err(commit),
            }
        };
        if committed.is_ok() {
            tracing::info!(turn_id = %turn.id, if_running = ?mode, "message left pending");
            self.signals.wake_worker(*key);
            if mode == IfRunning::Interrupt {
                self.end_if_interrupted(*key).await;
            }
        }
        Ok(committed.map(|run| Sent {
            accepted: Accepted::Pending(Box::new(pending), seq),
            run,
        }))
    }
}
