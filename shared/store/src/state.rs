//! A session's `STATE` item: reading it, and the three small updates that leave its version alone.

use myelin_domain::{
    id::SessionKey,
    session::{Phase, State},
    time::Time,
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
        ..item.json("d")?
    })
}

/// Writes `state` without touching a cancel request or a reader's mark that arrived meanwhile.
pub(crate) fn write(key: SessionKey, state: &State) -> Write {
    let due_at = state
        .purge_at
        .or(state.turn.as_ref().map(|turn| match turn.phase {
            Phase::Waiting { until, .. } => until,
            Phase::Queued | Phase::Executing => turn.queued_at,
        }));
    let rest = match (due_at, &state.turn) {
        (Some(_), Some(_)) => ", due_shard = :shard, due_at = :due",
        (Some(_), None) => ", due_shard = :shard, due_at = :due, hidden_since = :due",
        (None, _) => " REMOVE due_shard, due_at, cancel_requested, hidden_since",
    };
    let expression = format!(", ver = :ver, lease_epoch = :epoch, lease_until = :lease{rest}");
    let write = Write::rewrite(keys::state(key), state, &expression)
        .value(":ver", number(state.version))
        .value(":epoch", number(state.epoch))
        .value(":lease", number(state.lease_until.0));
    match due_at {
        Some(at) => write
            .value(":shard", text(keys::shard_of(key.session).to_string()))
            .value(":due", number(at.0)),
        None => write,
    }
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

    /// Flags the turn that is executing in `seen`. False if the state has changed since.
    pub async fn request_cancel(&self, key: SessionKey, seen: &State) -> Result<bool> {
        let write =
            Write::update(keys::state(key), ", cancel_requested = :one").value(":one", number(1));
        Ok(matches!(
            self.table.write(write.if_version(seen.version)).await?,
            Written::Yes(_)
        ))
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
