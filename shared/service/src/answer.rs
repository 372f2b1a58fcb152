//! A client's answers to the calls that a turn waits on.

use std::sync::Arc;

use futures::FutureExt;
use myelin_domain::{
    content::Call,
    id::{EventId, FileId, SessionKey},
    log::{self, Body, Pending, Record},
    overlay::Overlay,
    pending::{IfRunning, Ticket},
    resource::{File, FileRef},
    session::{OpenTurn, Phase, State},
    tenant::Scope,
    text::is_plain_name,
    tools::is_reserved_name,
    turn::{Answer, Needs, PendingCall},
};
use myelin_store::{Change, Commit, Prepared, Slot};

use crate::{
    Error, Here, Idempotency, Message, Principal, Result, Run, Service, calls::Search,
    claim::Transition, settle::wait_expired,
};

/// A call that is waited on is in one of the newest entries, and one whose answer is repeated not far off.
const ENTRIES_SEARCHED: usize = 256;

pub struct Answered {
    /// Whether it was the last answer missing.
    pub resumed: bool,
    /// The entry of its event.
    pub seq: u64,
    pub run: Option<Run>,
}

/// What commits together with an answer, in protocols whose requests say more than that.
#[derive(Default)]
pub struct Resumption {
    pub overlay: Option<Overlay>,
    pub origin: Option<Box<serde_json::Value>>,
    pub idempotency: Option<Idempotency>,
    /// It joins the turn before the next model call.
    pub steer: Option<Message>,
    /// Set on the approval of a client's own call, if its result is to be taken from now on, and not only
    /// once the step's other calls have answers.
    pub awaits_result: bool,
    /// Set if the same request made the wait, whose turn the project's cap has then never admitted.
    pub needs_free_slot: bool,
}

fn conflict(message: &str) -> Error {
    Error::Conflict("answer_conflict", message.to_owned())
}

fn record_of(call_id: &str, answer: &Answer, resumption: &Resumption) -> Record {
    let (approve, reason) = match answer {
        Answer::Approval { approve, reason } => (Some(*approve), reason.clone()),
        Answer::Result { .. } => (None, None),
    };
    Record::new(Body::Answered(log::Answered {
        call_id: call_id.to_owned(),
        approve,
        reason,
        origin: resumption.origin.clone(),
    }))
}

impl Service {
    /// The images and PDFs that a client names in a result.
    pub async fn result_files(
        &self,
        principal: &Principal,
        ids: &[String],
    ) -> Result<Vec<FileRef>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        principal.require(Scope::FilesRead)?;
        let files: Vec<_> = self
            .require_files(principal, ids)
            .await?
            .iter()
            .map(File::to_ref)
            .collect();
        match self
            .first_unshowable(principal.project.id, &files, |_| true)
            .await?
        {
            Some(file) => Err(Error::invalid(
                "files",
                format!(
                    "{} is neither an image nor a PDF; put text in `content`",
                    file.id
                ),
            )),
            None => Ok(files),
        }
    }

    pub async fn answer(
        self: &Arc<Self>,
        principal: &Principal,
        key: SessionKey,
        call_id: &str,
        answer: &Answer,
        here: Option<&Here>,
    ) -> Result<Answered> {
        self.answer_with(
            principal,
            key,
            (call_id, answer),
            &Resumption::default(),
            here,
        )
        .await
    }

    /// Gives the answers in turn, and `resumption` with the last, whose outcome it returns.
    pub async fn answer_all(
        self: &Arc<Self>,
        principal: &Principal,
        key: SessionKey,
        answers: &[(String, Answer)],
        resumption: &Resumption,
        here: Option<&Here>,
    ) -> Result<Answered> {
        let ((call_id, answer), earlier) = answers.split_last().ok_or_else(Error::moved_on)?;
        for (call_id, answer) in earlier {
            self.answer(principal, key, call_id, answer, None)
                .boxed()
                .await?;
        }
        self.answer_with(principal, key, (call_id, answer), resumption, here)
            .boxed()
            .await
    }

    pub async fn answer_with(
        self: &Arc<Self>,
        principal: &Principal,
        key: SessionKey,
        (call_id, answer): (&str, &Answer),
        resumption: &Resumption,
        here: Option<&Here>,
    ) -> Result<Answered> {
        if answer.meets() == Needs::Result {
            self.require_tool_of_token(principal, key, call_id).await?;
        }
        let cap = principal.project.max_running_turns;
        let mut slot = Slot::any(cap);
        loop {
            let before = self.state(key).await?;
            let Some(
                turn @ OpenTurn {
                    phase: Phase::Waiting { calls, until },
                    ..
                },
            ) = &before.turn
            else {
                return self.repeated(key, &before, call_id, answer, None).await;
            };
            if *until <= self.now() {
                self.try_to_end(key, &before, wait_expired()).await?;
                continue;
            }
            let needs = calls
                .iter()
                .find(|call| call.call_id == call_id)
                .map(|call| call.needs);
            if needs != Some(answer.meets()) {
                return self.repeated(key, &before, call_id, answer, needs).await;
            }
            let mut overlaid = before.clone();
            if let Some(overlay) = &resumption.overlay {
                self.lay_over(principal, key, &mut overlaid, overlay)
                    .boxed()
                    .await?;
            }
            let mut transition = Transition {
                before: &before,
                ..Transition::resuming(key, &overlaid, turn, slot, self.now())
            };
            let seq = transition.entry.seq;
            transition
                .entry
                .records
                .push(record_of(call_id, answer, resumption));
            transition.after.tail = seq;
            if principal.token.is_none() {
                transition.after.backend_turn = before.latest_turn;
            }
            let item = self.store.prepare_answer(key, call_id, answer, seq).await?;
            let mut rest: Vec<_> = calls
                .iter()
                .filter(|call| call.call_id != call_id)
                .cloned()
                .collect();
            if resumption.awaits_result {
                rest.push(PendingCall {
                    call_id: call_id.to_owned(),
                    needs: Needs::Result,
                });
                transition.entry.records.push(Record::new(Body::Waiting {
                    calls: rest.clone(),
                }));
            }
            let resumed = rest.is_empty();
            let committed = if resumed {
                let mut steer = None;
                if let Some(message) = &resumption.steer {
                    steer = Some(
                        self.prepare_steer(principal, &mut transition, message)
                            .boxed()
                            .await?,
                    );
                }
                let receipt = resumption.idempotency.as_ref();
                let receipt = receipt.map(|request| request.receipt(key.session, seq, self.now()));
                self.start(transition, here, |mut change| {
                    if let Some((pending, files)) = steer {
                        change = files.into_iter().fold(change.keep(pending), Change::attach);
                    }
                    receipt
                        .iter()
                        .fold(change, Change::remember)
                        .keep(item)
                        .take_slot(slot)
                })
                .await?
            } else {
                let Transition {
                    mut after, entry, ..
                } = transition;
                after.turn = Some(OpenTurn {
                    phase: Phase::Waiting {
                        calls: rest,
                        until: *until,
                    },
                    ..turn.clone()
                });
                match self
                    .store
                    .change(key, &before, &after)
                    .append(&entry)
                    .keep(item)
                    .commit()
                    .await?
                {
                    Commit::Done => {
                        self.signals.announce(key, entry);
                        Ok(None)
                    }
                    commit => Err(commit),
                }
            };
            match committed {
                Ok(run) => return Ok(Answered { resumed, seq, run }),
                Err(Commit::Done | Commit::Raced | Commit::Erased) => {
                    if self
                        .receipt(key.project, resumption.idempotency.as_ref())
                        .await?
                        .is_some()
                    {
                        return Err(Error::moved_on());
                    }
                }
                Err(Commit::SlotTaken) => {
                    slot = match self.store.free_slot(key.project, cap).await? {
                        Some(free) => free,
                        None if resumption.needs_free_slot => {
                            return Err(Error::TooManyRunningTurns(cap));
                        }
                        None => slot.regardless(),
                    };
                }
            }
        }
    }

    /// Makes the transition leave the message pending. Gives its item, and the files that it names.
    async fn prepare_steer(
        &self,
        principal: &Principal,
        transition: &mut Transition<'_>,
        message: &Message,
    ) -> Result<(Prepared, Vec<FileId>)> {
        let Transition { key, after, .. } = transition;
        let mut prompt = self.resolve(principal, *key, after, message).await?;
        self.require_sandbox_for(&prompt, *key, after, &*self.config().await?)
            .await?;
        prompt.sent_at = Some(self.now());
        let pending = Pending {
            id: EventId::random(),
            mode: IfRunning::Steer,
            prompt,
        };
        after.pending = after
            .pending
            .with(Ticket::of(&pending, false))
            .ok_or(Error::TooManyPending)?;
        let files = pending.prompt.files.iter().map(|file| file.id).collect();
        Ok((self.store.prepare_pending(*key, &pending).await?, files))
    }

    /// The latest answer of this kind to a call of this id, and its entry.
    pub async fn answer_given(
        &self,
        key: SessionKey,
        call_id: &str,
        kind: Needs,
    ) -> Result<Option<(Answer, u64)>> {
        let stored = self.store.answer(key, call_id, kind).await?;
        Ok(stored.and_then(|stored| Some((stored.answer, stored.seq?))))
    }

    /// A token is in a visitor's hands, so it must not speak for a tool that the backend runs.
    async fn require_tool_of_token(
        &self,
        principal: &Principal,
        key: SessionKey,
        call_id: &str,
    ) -> Result<()> {
        let Some(token) = &principal.token else {
            return Ok(());
        };
        let state = self.state(key).await?;
        if token.tools.is_empty() {
            return Err(Error::ToolNotGranted);
        }
        match self.find_recent_call(key, &state, call_id).await? {
            Some(call) if token.tools.contains(&call.name) => Ok(()),
            Some(_) => Err(Error::ToolNotGranted),
            None => Err(Error::missing("call", call_id)),
        }
    }

    /// Such a call can have both an approval and a result.
    async fn is_clients_call(&self, key: SessionKey, state: &State, call_id: &str) -> Result<bool> {
        let call = self.find_recent_call(key, state, call_id).await?;
        Ok(call.is_some_and(|call| !is_reserved_name(&call.name)))
    }

    async fn find_recent_call(
        &self,
        key: SessionKey,
        state: &State,
        call_id: &str,
    ) -> Result<Option<Call>> {
        let search = Search {
            from_seq: state.tail,
            entries: ENTRIES_SEARCHED,
        };
        Ok(self.find_calls(key, state, &[call_id], search).await?.pop())
    }

    /// For an answer that nothing waits for. `needs` is what its call waits for instead.
    async fn repeated(
        &self,
        key: SessionKey,
        state: &State,
        call_id: &str,
        answer: &Answer,
        needs: Option<Needs>,
    ) -> Result<Answered> {
        let mut earlier = None;
        if is_plain_name(call_id) {
            earlier = self.store.answer(key, call_id, answer.meets()).await?;
            if earlier.is_none() && needs.is_none() && answer.meets() == Needs::Result {
                earlier = self.store.answer(key, call_id, Needs::Approval).await?;
                if earlier.is_some() && self.is_clients_call(key, state, call_id).await? {
                    earlier = None;
                }
            }
        }
        match (earlier, needs) {
            (Some(earlier), _) if earlier.answer == *answer => Ok(Answered {
                resumed: false,
                seq: earlier.seq.unwrap_or(state.tail + 1),
                run: None,
            }),
            (Some(_), _) => Err(conflict("This call already has a different answer.")),
            (None, Some(Needs::Result)) => Err(conflict(
                "This call waits for a result: post to tool_results.",
            )),
            (None, Some(Needs::Approval)) => Err(conflict(
                "This call waits for an approval: post to approvals.",
            )),
            (None, None) => Err(Error::missing("call", call_id)),
        }
    }
}
