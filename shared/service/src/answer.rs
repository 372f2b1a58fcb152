//! A client's answers to the calls that a turn waits on.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use myelin_domain::{
    id::SessionKey,
    log::Head,
    projection::{UpdateKind, whole_updates},
    resource::{File, FileRef},
    session::{OpenTurn, Phase, State},
    tenant::Scope,
    text::is_plain_name,
    turn::{Answer, Needs},
};
use myelin_store::{Commit, Slot};

use crate::{
    Error, Here, Principal, Result, Run, Service, claim::Transition, history::Order,
    settle::wait_expired,
};

const ENTRIES_SEARCHED: usize = 256;

pub struct Answered {
    /// Whether it was the last answer missing.
    pub resumed: bool,
    /// The entry at which the turn waited for it.
    pub wait_seq: u64,
    pub run: Option<Run>,
}

fn conflict(message: &str) -> Error {
    Error::Conflict("answer_conflict", message.to_owned())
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
        if answer.meets() == Needs::Result {
            self.require_tool_of_token(principal, key, call_id).await?;
        }
        let project = &principal.project;
        let mut slot = Slot::any(project.max_running_turns);
        loop {
            let before = self.state(key).await?;
            let Some(
                turn @ OpenTurn {
                    phase: Phase::Waiting { calls, until },
                    ..
                },
            ) = &before.turn
            else {
                return self.repeated(key, &before, call_id, answer).await;
            };
            if *until <= self.now() {
                self.try_to_end(key, &before, wait_expired()).await?;
                continue;
            }
            match calls
                .iter()
                .find(|call| call.call_id == call_id)
                .map(|call| call.needs)
            {
                None => return self.repeated(key, &before, call_id, answer).await,
                Some(needs) if needs == answer.meets() => {}
                Some(Needs::Result) => {
                    return Err(conflict(
                        "This call waits for a result: post to tool_results.",
                    ));
                }
                Some(Needs::Approval) => {
                    return Err(conflict(
                        "This call waits for an approval: post to approvals.",
                    ));
                }
            }
            let rest: Vec<_> = calls
                .iter()
                .filter(|call| call.call_id != call_id)
                .cloned()
                .collect();
            let resumes = rest.is_empty();
            let next = if resumes {
                OpenTurn {
                    phase: Phase::Queued,
                    slot: Some(slot.shard),
                    queued_at: self.now(),
                    ..turn.clone()
                }
            } else {
                OpenTurn {
                    phase: Phase::Waiting {
                        calls: rest,
                        until: *until,
                    },
                    ..turn.clone()
                }
            };
            let after = State {
                turn: Some(next),
                ..before.next()
            };
            let wait_seq = before.tail;
            let item = self
                .store
                .answer_item(key, call_id, answer, wait_seq)
                .await?;
            let committed = if resumes {
                let entry = Head::after_permanent(wait_seq).entry(
                    before.epoch,
                    turn.id,
                    self.now(),
                    Vec::new(),
                );
                let transition = Transition {
                    key,
                    before: &before,
                    after,
                    entry,
                };
                let config = self.config_with(&before.model_id).await?;
                self.start(transition, config, here, |change| {
                    change.record_answer(item).take_slot(slot)
                })
                .await?
            } else {
                let change = self.store.change(key, &before, &after).record_answer(item);
                match change.commit().await? {
                    Commit::Done => Ok(None),
                    commit => Err(commit),
                }
            };
            match committed {
                Ok(run) => {
                    return Ok(Answered {
                        resumed: resumes,
                        wait_seq,
                        run,
                    });
                }
                Err(Commit::Done | Commit::Raced) => {}
                Err(Commit::SlotTaken) => {
                    slot = self
                        .store
                        .free_slot(key.project, project.max_running_turns)
                        .await?
                        .unwrap_or(slot.regardless());
                }
            }
        }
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
        // A call that is waited on is in the newest entry, and one whose answer is repeated not far off.
        let entries = self.history(key, &state, 1..=u64::MAX, Order::NewestFirst, 8);
        let mut entries = entries.take(ENTRIES_SEARCHED);
        while let Some(stored) = entries.try_next().await? {
            for update in whole_updates(&stored.entry) {
                if let UpdateKind::Call(call) = update.kind
                    && call.id == call_id
                {
                    return token
                        .tools
                        .contains(&call.name)
                        .then_some(())
                        .ok_or(Error::ToolNotGranted);
                }
            }
        }
        Err(Error::missing("call", call_id))
    }

    async fn repeated(
        &self,
        key: SessionKey,
        state: &State,
        call_id: &str,
        answer: &Answer,
    ) -> Result<Answered> {
        let earlier = if is_plain_name(call_id) {
            self.store.answer(key, call_id).await?
        } else {
            None
        };
        match earlier {
            Some(earlier) if earlier.answer == *answer => Ok(Answered {
                resumed: false,
                wait_seq: earlier.wait_seq.unwrap_or(state.tail),
                run: None,
            }),
            Some(_) => Err(conflict("This call already has a different answer.")),
            None => Err(Error::missing("call", call_id)),
        }
    }
}
