//! A session's `STATE` item: reading it, and the small updates that leave its version alone.

use myelin_domain::{
    id::SessionKey,
    pending::Tickets,
    session::{Phase, State},
    time::Time,
    to_json,
};

use crate::{
    Result, Store, keys,
    table::{Item, Write, Written, number, text},
};

pub(crate) fn decode(item: &Item) -> Result<State> {
    Ok(State {
        lease_until: Time(item.number("lease_until")),
        cancel_requested: item.number("cancel_requested") == 1,
        watched_until: Time(item.number("watched_until")),
        lingerers: item.number("lingerers"),
        offered_until: Time(item.number("offered_until")),
        pending: match item.text("tickets") {
            Some(json) => serde_json::from_str(json)?,
            None => Tickets::default(),
        },
        ..item.json("d")?
    })
}

pub(crate) fn write(key: SessionKey, state: &State) -> Write {
    write_over(key, state, state)
}

/// Writes `after` without touching what may have arrived meanwhile: a reader's mark, the pending
/// messages unless it changes them, and a cancel request unless that turn is over.
pub(crate) fn write_over(key: SessionKey, before: &State, after: &State) -> Write {
    let turn_due_at = after.turn.as_ref().map(|turn| match turn.phase {
        Phase::Waiting { until, .. } => until,
        Phase::Queued | Phase::Executing => turn.queued_at,
    });
    let due_at = after
        .purge_at
        .or(turn_due_at.into_iter().chain(after.expires_at).min());
    let mut set = vec![
        ("ver", ":ver", number(after.version)),
        ("lease_epoch", ":epoch", number(after.epoch)),
        ("lease_until", ":lease", number(after.lease_until.0)),
    ];
    let mut remove = Vec::new();
    match due_at {
        Some(at) => {
            set.push((
                "due_shard",
                ":shard",
                text(keys::shard_of(key.session).to_string()),
            ));
            set.push(("due_at", ":due", number(at.0)));
            set.extend(
                after
                    .purge_at
                    .is_some()
                    .then(|| ("hidden_since", ":hidden", number(at.0))),
            );
        }
        None => remove.extend(["due_shard", "due_at"]),
    }
    remove.extend(after.purge_at.is_none().then_some("hidden_since"));
    if before.turn.is_some() && (after.turn.is_none() || after.latest_turn != before.latest_turn) {
        remove.push("cancel_requested");
    }
    if after.pending != before.pending {
        set.push(("tickets", ":tickets", text(to_json(&after.pending))));
    }
    let mut expression: String = set
        .iter()
        .map(|(name, value, _)| format!(", {name} = {value}"))
        .collect();
    if !remove.is_empty() {
        expression += &format!(" REMOVE {}", remove.join(", "));
    }
    let write = Write::rewrite(keys::state(key), after, &expression);
    set.into_iter()
        .fold(write, |write, (_, name, value)| write.value(name, value))
}

/// Changes only the pending messages, and what `more` goes on to set, so that the worker's writes still commit.
pub(crate) fn write_tickets(key: SessionKey, tickets: &Tickets, more: &str) -> Write {
    Write::update(keys::state(key), &format!(", tickets = :tickets{more}"))
        .value(":tickets", text(to_json(tickets)))
}

pub(crate) fn if_tickets(write: Write, seen: &Tickets) -> Write {
    let condition = if seen.is_empty() {
        "(attribute_not_exists(tickets) OR tickets = :had)"
    } else {
        "tickets = :had"
    };
    write.when(condition).value(":had", text(to_json(seen)))
}

impl Store {
    /// The state of a session that exists and is visible.
    pub async fn state(&self, key: SessionKey) -> Result<Option<State>> {
        Ok(self
            .state_even_hidden(key)
            .await?
            .filter(|state| state.purge_at.is_none()))
    }

    pub async fn state_even_hidden(&self, key: SessionKey) -> Result<Option<State>> {
        self.table
            .get(keys::state(key))
            .await?
            .as_ref()
            .map(decode)
            .transpose()
    }

    /// Returns once no transaction on the state is half done. A read then agrees with every entry
    /// that a query has shown.
    pub async fn await_transactions(&self, key: SessionKey) -> Result<()> {
        let check = Write::check(keys::state(key)).when("attribute_exists(pk)");
        self.table.transact(vec![check]).await.map(drop)
    }

    /// Extends the lease. `None` if the worker of this epoch no longer holds it.
    pub async fn heartbeat(
        &self,
        key: SessionKey,
        epoch: u64,
        until: Time,
    ) -> Result<Option<State>> {
        let write =
            Write::update(keys::state(key), ", lease_until = :until").when("lease_epoch = :epoch");
        match self
            .table
            .write(
                write
                    .value(":until", number(until.0))
                    .value(":epoch", number(epoch)),
            )
            .await?
        {
            Written::Yes(item) => decode(&item).map(Some),
            Written::No(_) => Ok(None),
        }
    }

    /// Flags the turn that is executing in `seen`, and leaves `tickets` as the pending messages.
    /// False if the state has changed since.
    pub async fn request_cancel(
        &self,
        key: SessionKey,
        seen: &State,
        tickets: &Tickets,
    ) -> Result<bool> {
        let write =
            write_tickets(key, tickets, ", cancel_requested = :one").value(":one", number(1));
        let write = if_tickets(write.if_version(seen.version), &seen.pending);
        Ok(matches!(self.table.write(write).await?, Written::Yes(_)))
    }

    /// Counts a stream that lingers, and says until when it will run turns. Gives its number.
    pub async fn add_lingerer(&self, key: SessionKey, offered_until: Time) -> Result<i64> {
        let write = Write::update(
            keys::state(key),
            ", offered_until = :until ADD lingerers :one",
        )
        .when("attribute_exists(pk)")
        .value(":until", number(offered_until.0))
        .value(":one", number(1));
        Ok(match self.table.write(write).await? {
            Written::Yes(item) | Written::No(item) => item.number("lingerers"),
        })
    }

    /// Does nothing once a newer stream has come.
    pub async fn renew_offer(&self, key: SessionKey, lingerer: i64, until: Time) -> Result<()> {
        let write = Write::update(keys::state(key), ", offered_until = :until")
            .when("lingerers = :own")
            .value(":until", number(until.0))
            .value(":own", number(lingerer));
        self.table.write(write).await.map(drop)
    }

    /// Tells the worker that somebody is reading, so that it keeps its deltas fine.
    pub async fn mark_watched(&self, key: SessionKey, until: Time) -> Result<()> {
        let write = Write::update(keys::state(key), ", watched_until = :until")
            .when("attribute_exists(pk)");
        self.table
            .write(write.value(":until", number(until.0)))
            .await
            .map(drop)
    }
}
