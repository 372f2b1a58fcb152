//! A client's answers to the calls that a turn waits on.

use myelin_domain::{
    id::SessionKey,
    session::{OpenTurn, Phase, State},
    tenant::Project,
    text::is_plain_name,
    turn::{Answer, Needs},
};
use myelin_store::{Commit, Slot};

use crate::{Error, Result, Service};

fn conflict(message: &str) -> Error {
    Error::Conflict("answer_conflict", message.to_owned())
}

impl Service {
    /// Records an answer. True if it was the last one missing, and so resumed the turn.
    pub async fn answer(
        &self,
        project: &Project,
        key: SessionKey,
        call_id: &str,
        answer: &Answer,
    ) -> Result<bool> {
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
                return self.repeated(key, call_id, answer).await;
            };
            if *until <= self.now() {
                let _either_way = self.expire_wait(key, &before).await?;
                continue;
            }
            match calls
                .iter()
                .find(|call| call.call_id == call_id)
                .map(|call| call.needs)
            {
                None => return self.repeated(key, call_id, answer).await,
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
            let item = self.store.answer_item(key, call_id, answer).await?;
            let change = self.store.change(key, &before, &after).record_answer(item);
            match if resumes {
                change.take_slot(slot)
            } else {
                change
            }
            .commit()
            .await?
            {
                Commit::Done if resumes => {
                    self.enqueue_turn(key, turn.id, &*self.config().await?)
                        .await;
                    return Ok(true);
                }
                Commit::Done => return Ok(false),
                Commit::Raced => {}
                Commit::SlotTaken => {
                    slot = self
                        .store
                        .free_slot(key.project, project.max_running_turns)
                        .await?
                        .unwrap_or(slot.regardless());
                }
            }
        }
    }

    async fn repeated(&self, key: SessionKey, call_id: &str, answer: &Answer) -> Result<bool> {
        let earlier = if is_plain_name(call_id) {
            self.store.answer(key, call_id).await?
        } else {
            None
        };
        match earlier {
            Some(earlier) if earlier == *answer => Ok(false),
            Some(_) => Err(conflict("This call already has a different answer.")),
            None => Err(Error::missing("call", call_id)),
        }
    }
}
