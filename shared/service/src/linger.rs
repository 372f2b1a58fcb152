//! Streams that stay open between turns, for clients that send on one request and read on another.
//!
//! Where each request has a process of its own, the newest such stream runs the session's turns, so
//! that it can show their text from memory. Lambda does not tell it when its client has left, so a
//! stream is also let go once several newer ones have come.

use std::{sync::Arc, time::Duration};

use myelin_domain::{
    config::seconds,
    id::SessionKey,
    session::{Phase, State},
    time::Time,
};
use tokio::time::Instant;

use crate::{Here, Result, Run, Service, claim::reason_to_end};

const STREAMS_KEPT: i64 = 4;
/// With less of its invocation left, a turn would only be handed on at once.
const LEAST_TO_RUN: Duration = Duration::from_secs(60);
const OFFER_LASTS: Duration = Duration::from_secs(30);
/// Bounds how late it sees a message that it is to run.
pub(crate) const POLL_WHILE_OFFERING: Duration = Duration::from_millis(40);

pub(crate) struct Linger {
    service: Arc<Service>,
    key: SessionKey,
    patience: Duration,
    /// When it is let go, unless a turn runs before then.
    idle_until: Instant,
    was_active: bool,
    deadline: Instant,
    /// Among the session's lingering streams. `None` where a process sees its clients leave.
    number: Option<i64>,
    /// Set while it is the one to run turns.
    here: Option<Here>,
}

impl Linger {
    pub async fn begin(service: Arc<Service>, key: SessionKey, deadline: Instant) -> Result<Self> {
        let patience = seconds(service.config().await?.limits.idle_stream_seconds);
        let idle_until = Instant::now() + patience;
        Ok(Self {
            service,
            key,
            patience,
            idle_until,
            was_active: false,
            deadline,
            number: None,
            here: None,
        })
    }

    /// Counts it among the session's, as the newest.
    pub async fn enlist(&mut self, here: Option<Here>) -> Result<()> {
        let service = &self.service;
        if !service.signals.reaches_all {
            let config = service.config().await?;
            self.here = here.filter(|here| service.may_run(here, &config));
            self.number = Some(
                service
                    .store
                    .add_lingerer(self.key, self.offered_until())
                    .await?,
            );
        }
        Ok(())
    }

    fn offer(&self) -> Duration {
        let Some(here) = &self.here else {
            return Duration::ZERO;
        };
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        let to_run = here
            .deadline
            .map_or(Duration::MAX, |at| left(at).saturating_sub(LEAST_TO_RUN));
        to_run
            .min(left(self.deadline))
            .min(left(self.idle_until))
            .min(OFFER_LASTS)
    }

    fn offered_until(&self) -> Time {
        match self.offer() {
            Duration::ZERO => Time(0),
            offer => self.service.now() + offer,
        }
    }

    pub fn is_offering(&self) -> bool {
        !self.offer().is_zero()
    }

    pub async fn renew_offer(&self) -> Result<()> {
        if let Some(number) = self.number.filter(|_| self.is_offering()) {
            self.service
                .store
                .renew_offer(self.key, number, self.offered_until())
                .await?;
        }
        Ok(())
    }

    /// Call whenever the log has grown.
    pub fn note_activity(&mut self) {
        self.idle_until = Instant::now() + self.patience;
    }

    /// Runs the turn that `state` has queued, if that is this stream's to do.
    pub async fn look_at(&mut self, state: &State) -> Result<Option<Run>> {
        if std::mem::replace(&mut self.was_active, state.is_active()) || state.is_active() {
            self.note_activity();
        }
        let newer = self.number.map_or(0, |own| state.lingerers - own);
        self.here.take_if(|_| newer > 0);
        if newer >= STREAMS_KEPT && !state.is_active() {
            self.patience = Duration::ZERO;
            self.note_activity();
        }
        let is_queued = state
            .turn
            .as_ref()
            .is_some_and(|turn| turn.phase == Phase::Queued);
        match &self.here {
            Some(here) if is_queued && self.is_offering() => self.run(here).await,
            _ => Ok(None),
        }
    }

    async fn run(&self, here: &Here) -> Result<Option<Run>> {
        let service = &self.service;
        let session = service.session(self.key).await?;
        let config = service.config_with(&session.state.model_id).await?;
        let Some(turn) = session.state.turn.as_ref().filter(|turn| {
            turn.phase == Phase::Queued && reason_to_end(&session.state, turn, &config).is_none()
        }) else {
            return Ok(None);
        };
        let claim = service.try_claim(&session, turn, config, true).await?;
        Ok(claim.map(|claim| service.run_here(here, self.key.turn(turn.id), claim, Vec::new())))
    }

    /// How much longer it may stay, if no turn runs.
    pub fn time_left(&self) -> Duration {
        self.idle_until.saturating_duration_since(Instant::now())
    }
}
