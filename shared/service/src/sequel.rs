//! Opening a turn: for a message that has just come, or for a pending one as the turn before it ends.

use myelin_domain::{
    id::{EventId, SessionKey, TurnId},
    log::{Body, Entry, Head, Prompt, Record, Sequel},
    pending::Tickets,
    session::{OpenTurn, Phase, State, Status},
    tenant::Project,
    time::Time,
    turn::Usage,
};
use myelin_store::{Deployment, Slot};

use crate::{Result, Service, usage::Allowance};

/// Leaves `state` with a queued turn, and gives that turn's first entry.
pub(crate) fn open_turn(
    state: &mut State,
    id: EventId,
    mut prompt: Prompt,
    slot: u32,
    now: Time,
) -> Entry {
    let head = Head::after_permanent(state.tail);
    let turn = TurnId::starting_at(head.seq);
    if let Some(replaced) = &mut prompt.replaces {
        let saved_since = |seq| seq > replaced.turn.first_seq();
        replaced.workspace_changed |=
            state.workspace.is_some() && state.workspace_seq.is_none_or(saved_since);
    }
    state.has_replaced |= prompt.replaces.is_some();
    if !prompt.by_token {
        state.backend_turn = head.seq;
    }
    state.status = Status::Running;
    state.updated_at = now;
    state.tail = head.seq;
    state.latest_turn = head.seq;
    state.turn = Some(OpenTurn {
        id: turn,
        phase: Phase::Queued,
        slot: Some(slot),
        started: false,
        queued_at: now,
        lost_workers: 0,
        handoffs: 0,
        is_live: false,
        was_pending: None,
    });
    let record = Record {
        id,
        ..Record::new(Body::Prompt(prompt))
    };
    head.entry(state.epoch, turn, now, vec![record])
}

/// What commits with a turn's end for the sake of the pending messages.
#[derive(Default)]
pub(crate) struct Succession {
    pub sequel: Sequel,
    /// The messages that are pending no more.
    pub taken: Vec<EventId>,
    /// The next turn's first entry.
    pub next: Option<Entry>,
    /// Its slot, unless it takes over that of the turn before.
    pub slot: Option<Slot>,
}

impl Service {
    /// Gives back the withdrawn ones among `tickets`, and opens a turn in `after` for the first of
    /// the rest. `usage` is the ending turn's. `None` if a message has been taken back meanwhile.
    pub(crate) async fn succession(
        &self,
        key: SessionKey,
        ending: &OpenTurn,
        tickets: &Tickets,
        usage: Usage,
        after: &mut State,
    ) -> Result<Option<Succession>> {
        let withdrawn = tickets.iter().filter(|ticket| ticket.is_withdrawn);
        let next = tickets.standing().next();
        let taken: Vec<_> = withdrawn.chain(next).map(|ticket| ticket.id).collect();
        let Some(mut messages) = self.read_pending(key, &taken).await? else {
            return Ok(None);
        };
        after.pending = tickets.without(&taken);
        let mut succession = Succession {
            taken,
            ..Succession::default()
        };
        if let Some(mut message) = messages.pop_if(|_| next.is_some()) {
            let project = self.store.get::<Project>(Deployment, key.project).await?;
            if let Some(project) = &project {
                let (of_project, of_user) = tokio::try_join!(
                    self.allowance_of_project(project),
                    self.allowance_of_user(project, after.user.as_ref())
                )?;
                if let Some(allowance) = Allowance::tighter(of_project, of_user) {
                    let left = allowance.left.saturating_sub(usage.total());
                    message.prompt.budget.limit_tokens(left);
                }
            }
            if let Some(newest) = self.newest_agent(key.project, after, None).await? {
                after.follow(&newest);
            }
            // It was accepted, so it begins even at the cap.
            let spare =
                Slot::any(project.map_or(1, |project| project.max_running_turns)).regardless();
            succession.slot = ending.slot.is_none().then_some(spare);
            let shard = ending.slot.unwrap_or(spare.shard);
            let entry = open_turn(after, message.id, message.prompt, shard, after.updated_at);
            if let Some(turn) = &mut after.turn {
                turn.was_pending = Some(message.id);
            }
            succession.sequel.next_turn = Some(entry.turn);
            succession.next = Some(entry);
        }
        succession.sequel.withdrawn = messages;
        Ok(Some(succession))
    }
}
