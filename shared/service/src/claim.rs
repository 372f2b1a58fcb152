//! Taking a turn's lease.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Either, ready, select},
};
use myelin_domain::{
    config::Config,
    fold::Fold,
    id::{SessionKey, TurnKey},
    log::{Body, Entry, Head, Record, Retry},
    session::{OpenTurn, Phase, State},
    settings::Settings,
    time::Time,
    turn::{Failure, FailureKind, Outcome, RetryReason},
};
use myelin_store::{Change, Commit, Session, Slot};

use crate::{
    Lease, Result, Service, folding::SNAPSHOT_AFTER_BYTES, settle::wait_expired, telemetry::metrics,
};

/// A turn that this worker now holds.
pub struct Claim {
    pub lease: Lease,
    pub config: Arc<Config>,
    /// Begun with the claim. It may take longer than a lease, so await it while renewing that.
    pub context: BoxFuture<'static, Result<TurnContext>>,
}

pub struct TurnContext {
    pub settings: Settings,
    pub fold: Fold,
    /// How much log was read after the snapshot.
    pub log_bytes: usize,
}

/// How much longer somebody else has the turn: a live worker, or the client that it waits for.
pub(crate) fn held_for(state: &State, turn: &OpenTurn, now: Time) -> Option<Duration> {
    let until = match turn.phase {
        Phase::Queued => return None,
        Phase::Executing => state.lease_until,
        Phase::Waiting { until, .. } => until,
    };
    (until > now).then(|| until.since(now))
}

/// Why a turn that nobody holds should be ended rather than taken up.
pub(crate) fn reason_to_end(state: &State, turn: &OpenTurn, config: &Config) -> Option<Outcome> {
    let failed = |kind, message: String| Some(Outcome::Failed(Failure::new(kind, message)));
    let limits = &config.limits;
    if matches!(turn.phase, Phase::Waiting { .. }) {
        Some(wait_expired())
    } else if state.must_stop() {
        Some(Outcome::Cancelled)
    } else if turn.phase == Phase::Executing && turn.lost_workers + 1 >= limits.worker_attempts {
        failed(
            FailureKind::WorkerLost,
            format!(
                "{} workers were lost during this turn. Send a new message to go on.",
                limits.worker_attempts
            ),
        )
    } else if turn.handoffs > limits.max_handoffs {
        failed(
            FailureKind::TurnTooLong,
            format!(
                "The turn outlasted {} invocations. Send a new message to go on.",
                turn.handoffs
            ),
        )
    } else {
        None
    }
}

/// A change of state, and the entry that commits with it.
pub(crate) struct Transition<'a> {
    pub key: SessionKey,
    pub before: &'a State,
    pub after: State,
    pub entry: Entry,
}

impl<'a> Transition<'a> {
    /// Takes a waiting turn back to the queue. Its entry is empty.
    pub fn resuming(
        key: SessionKey,
        before: &'a State,
        turn: &OpenTurn,
        slot: Slot,
        now: Time,
    ) -> Self {
        let queued = OpenTurn {
            phase: Phase::Queued,
            slot: Some(slot.shard),
            queued_at: now,
            ..turn.clone()
        };
        Self {
            key,
            before,
            after: State {
                turn: Some(queued),
                ..before.next()
            },
            entry: Head::after_permanent(before.tail).entry(before.epoch, turn.id, now, Vec::new()),
        }
    }

    /// Makes it also take the lease of the turn that is open afterwards. An entry of the new epoch
    /// takes the place of an old worker's next append, so from there on that worker can write nothing.
    pub fn claiming(mut self, config: &Config, is_live: bool) -> Self {
        let Some(turn) = &mut self.after.turn else {
            return self;
        };
        let body = if turn.phase == Phase::Executing {
            turn.lost_workers += 1;
            Body::Retrying(Retry::at_once(
                RetryReason::WorkerLost,
                turn.lost_workers + 1,
            ))
        } else if turn.started {
            Body::Resumed
        } else if let Some(link) = self.after.agent {
            Body::StartedAs {
                agent_version: link.version,
            }
        } else {
            Body::Started
        };
        turn.phase = Phase::Executing;
        turn.started = true;
        turn.is_live = is_live;
        self.after.epoch += 1;
        self.after.tail = self.entry.seq;
        self.after.lease_until = self.entry.at + config.limits.lease();
        self.entry.epoch = self.after.epoch;
        self.entry.records.push(Record::new(body));
        self
    }
}

impl Service {
    /// Claims the turn, unless it is over, is held, or has to be ended instead.
    pub async fn claim_turn(self: &Arc<Self>, wanted: TurnKey) -> Result<Option<Claim>> {
        let key = wanted.session;
        // Each pass reads the session afresh, and is repeated only if somebody else changed it.
        loop {
            let session = self.session(key).await?;
            let state = &session.state;
            let Some(turn) = state.turn.as_ref().filter(|turn| turn.id == wanted.turn) else {
                return Ok(None);
            };
            let config = self.config_with(&state.model_id).await?;
            if held_for(state, turn, self.now()).is_some() || self.stopping.is_cancelled() {
                return Ok(None);
            }
            if let Some(outcome) = reason_to_end(state, turn, &config) {
                if self.end_unheld(key, state, outcome).await? == Commit::Done {
                    return Ok(None);
                }
            } else if let Some(claim) = self.try_claim(&session, turn, config, false).await? {
                return Ok(Some(claim));
            }
        }
    }

    pub(crate) async fn try_claim(
        self: &Arc<Self>,
        session: &Session,
        turn: &OpenTurn,
        config: Arc<Config>,
        is_live: bool,
    ) -> Result<Option<Claim>> {
        let key = session.key;
        let before = &session.state;
        let is_takeover = turn.phase == Phase::Executing;
        let head = if is_takeover {
            self.store.head(key, before).await?
        } else {
            Head::after_permanent(before.tail)
        };
        let now = self.now();
        let transition = Transition {
            key,
            before,
            after: before.next(),
            entry: head.entry(before.epoch, turn.id, now, Vec::new()),
        };
        let claiming = transition.claiming(&config, is_live);
        let claimed = self.commit_claim(claiming, Some(session.clone()), config, |change| {
            change.unless_cancel_requested().unless_lease_renewed()
        });
        let Ok(claim) = claimed.await? else {
            return Ok(None);
        };
        if is_takeover {
            tracing::warn!(
                lost_workers = turn.lost_workers + 1,
                "took over a turn whose worker was lost"
            );
            metrics(&[("Takeovers", 1)]);
        } else {
            metrics(&[("QueueWaitMs", now.since(turn.queued_at).as_millis() as u64)]);
        }
        Ok(Some(claim))
    }

    /// Commits a claiming transition with what `rest` adds to it, or says why it did not commit.
    ///
    /// The log is read meanwhile. If the claim commits, nothing else was appended, so what was read
    /// is complete.
    pub(crate) async fn commit_claim(
        self: &Arc<Self>,
        Transition {
            key,
            before,
            after,
            entry,
        }: Transition<'_>,
        session: Option<Session>,
        config: Arc<Config>,
        rest: impl FnOnce(Change<'_>) -> Change<'_>,
    ) -> Result<Result<Claim, Commit>> {
        // Held from before the commit, so that a cancel just after it is not missed.
        let signals = self.signals.open(key);
        let change =
            rest(self.store.change(key, before, &after).append(&entry)).unless_pending_changed();
        let loading = self
            .clone()
            .load_context(key, [before.clone(), after.clone()], session, entry.clone())
            .boxed();
        let (commit, context) = match select(pin!(change.commit()), loading).await {
            Either::Left(committed_first) => committed_first,
            Either::Right((context, commit)) => (commit.await, ready(context).boxed()),
        };
        let commit = commit?;
        if commit != Commit::Done {
            return Ok(Err(commit));
        }
        let lease = Lease::new(
            self.clone(),
            key,
            after,
            &entry,
            config.limits.lease(),
            signals,
        );
        self.signals.announce(key, entry);
        Ok(Ok(Claim {
            lease,
            config,
            context,
        }))
    }

    async fn load_context(
        self: Arc<Self>,
        key: SessionKey,
        [before, after]: [State; 2],
        session: Option<Session>,
        claim: Entry,
    ) -> Result<TurnContext> {
        let settings = async {
            let session = match session {
                Some(session) => session,
                None => self.session(key).await?,
            };
            self.settings_as_of(&session, &after).await
        };
        let earlier = self.load_fold(key, &before, claim.prev);
        let (settings, (mut fold, mut earlier_bytes)) = tokio::try_join!(settings, earlier)?;
        claim.records.iter().for_each(|record| fold.apply(record));
        if let Some(turn) = fold.conversation.lacks_before() {
            fold.conversation
                .follow_on(self.conversation_before(key, &before, turn).await?);
            // So that a snapshot spares the next turn this.
            earlier_bytes += SNAPSHOT_AFTER_BYTES;
        }
        Ok(TurnContext {
            settings,
            fold,
            log_bytes: earlier_bytes + myelin_domain::to_json(&claim).len(),
        })
    }
}
