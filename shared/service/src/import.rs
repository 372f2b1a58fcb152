//! Adding a history that a client kept to a session that has no open turn.

use myelin_domain::{
    config::seconds,
    id::TurnId,
    import::{LeftOpen, OpenCalls, Past, import},
    json,
    limits::{IMPORTED_TURNS, MIB, RECEIVED_VALUES},
    log::{Body, Entry, Head, Prompt, Record},
    overlay::Overlay,
    session::{OpenTurn, Phase, State, Status},
    text::{preview, quote},
    time::Time,
    to_json,
    turn::Budget,
};
use myelin_store::{Change, Commit};

use crate::{Error, Principal, Result, Service, Standing, usage::Allowance};

/// A transaction takes 100 items and 4 MB.
const ENTRIES_AT_ONCE: usize = 50;
const BYTES_AT_ONCE: usize = 2 * MIB;

/// A turn that waits for its client, and holds no slot.
pub(crate) fn waiting_turn(last: &Entry, until: Time) -> Option<OpenTurn> {
    let Body::Waiting { calls } = &last.records.last()?.body else {
        return None;
    };
    Some(OpenTurn {
        id: last.turn,
        phase: Phase::Waiting {
            calls: calls.clone(),
            until,
        },
        slot: None,
        started: true,
        queued_at: last.at,
        lost_workers: 0,
        handoffs: 0,
        is_live: false,
        was_pending: None,
    })
}

/// For a turn that is to run though no message opened it.
pub(crate) fn budget_within(allowance: Option<Allowance>) -> Result<Budget> {
    allowance.map_or(Ok(()), Allowance::require_some)?;
    Ok(Budget {
        max_tokens: allowance.map(|allowance| allowance.left),
        max_steps: None,
    })
}

fn prompts(turns: &mut [Vec<Record>]) -> impl Iterator<Item = &mut Prompt> {
    turns
        .iter_mut()
        .flatten()
        .filter_map(|record| match &mut record.body {
            Body::Prompt(prompt) => Some(prompt),
            _ => None,
        })
}

impl Service {
    /// Gives the calls that the session then waits for. A long history commits in several parts.
    pub async fn import(
        &self,
        principal: &Principal,
        standing: &Standing,
        history: Vec<Past>,
        open: OpenCalls,
        overlay: Option<&Overlay>,
    ) -> Result<Vec<LeftOpen>> {
        let key = standing.key;
        if principal.token.is_some() {
            return Err(Error::NotForTokens("a history".to_owned()));
        }
        if standing.state.turn.is_some() {
            return Err(Error::SessionRunning);
        }
        let arguments = history.iter().map(|past| match past {
            Past::Call(call, _) => json::count_values(&call.arguments),
            Past::Message(_) | Past::Text(_) | Past::Result(_) => 0,
        });
        if arguments.sum::<usize>() > RECEIVED_VALUES {
            let problem = format!(
                "its calls' arguments may hold at most {RECEIVED_VALUES} JSON values together"
            );
            return Err(Error::invalid("input", problem));
        }
        let blank = Prompt {
            sent_at: Some(self.now()),
            ..Prompt::default()
        };
        let mut imported = import(history, &blank, open).map_err(|id| {
            Error::invalid(
                "input",
                format!(
                    "has an output for the call {}, but no such call",
                    quote(&id)
                ),
            )
        })?;
        if imported.turns.len() > IMPORTED_TURNS {
            return Err(Error::invalid(
                "input",
                format!("may have at most {IMPORTED_TURNS} turns"),
            ));
        }
        if !imported.awaited.is_empty() {
            let budget = budget_within(standing.allowance)?;
            prompts(&mut imported.turns).for_each(|prompt| prompt.budget = budget);
        }
        let files = prompts(&mut imported.turns).flat_map(|prompt| &prompt.files);
        let files = files.map(|file| file.id).collect();
        self.store.attach_files(key, files).await?;
        let first = prompts(&mut imported.turns).find(|prompt| !prompt.content.is_empty());
        let mut title = first
            .filter(|_| standing.state.latest_turn == 0)
            .map(|prompt| preview(&prompt.content));

        let mut before = standing.state.clone();
        let mut after = before.next();
        if let Some(overlay) = overlay {
            self.lay_over(principal, key, &mut after, overlay).await?;
        }
        let mut turns = imported.turns.into_iter().peekable();
        loop {
            let entries = self.take_entries(&mut turns, &mut after).await?;
            let change = self.store.change(key, &before, &after).touch();
            let mut change = entries.iter().fold(change, Change::append);
            if let Some(title) = title.take() {
                change = change.set_first_prompt(&title);
            }
            if change.commit().await? != Commit::Done {
                return Err(Error::moved_on());
            }
            if turns.peek().is_none() {
                return Ok(imported.awaited);
            }
            (before, after) = (after.clone(), after.next());
        }
    }

    /// As many turns as one transaction takes, each as one entry. `state` is left as they make it.
    async fn take_entries(
        &self,
        turns: &mut impl Iterator<Item = Vec<Record>>,
        state: &mut State,
    ) -> Result<Vec<Entry>> {
        let now = self.now();
        let until = now + seconds(self.config().await?.limits.wait_seconds);
        let mut entries = Vec::new();
        let mut bytes = 0;
        while entries.len() < ENTRIES_AT_ONCE
            && bytes < BYTES_AT_ONCE
            && let Some(records) = turns.next()
        {
            let head = Head::after_permanent(state.tail);
            let entry = head.entry(state.epoch, TurnId::starting_at(head.seq), now, records);
            bytes += to_json(&entry).len();
            state.turn = waiting_turn(&entry, until);
            state.status = if state.turn.is_some() {
                Status::Running
            } else {
                Status::Complete
            };
            state.tail = entry.seq;
            state.latest_turn = entry.seq;
            state.backend_turn = entry.seq;
            state.updated_at = now;
            entries.push(entry);
        }
        Ok(entries)
    }
}
