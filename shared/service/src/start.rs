//! Setting a turn going, after a message or the last answer: in this process, or through the queue.

use std::{sync::Arc, time::Duration};

use myelin_domain::resource::QueueMessage;
use myelin_store::{Change, Commit};

use crate::{Here, Result, Run, Service, claim::Transition};

impl Service {
    /// Commits a transition that leaves a turn queued, with what `rest` adds to it, or says why it
    /// did not commit. If the turn may run `here`, the same commit claims it.
    pub(crate) async fn start(
        self: &Arc<Self>,
        transition: Transition<'_>,
        here: Option<&Here>,
        rest: impl FnOnce(Change<'_>) -> Change<'_>,
    ) -> Result<Result<Option<Run>, Commit>> {
        let config = self.config_with(&transition.after.model_id).await?;
        let key = transition.key.turn(transition.entry.turn);
        if let Some(here) = here.filter(|here| self.may_run(here, &config)) {
            let claiming = transition.claiming(&config, true);
            let watchdog = vec![(QueueMessage::Watchdog(key), config.limits.lease())];
            let claimed = self.commit_claim(claiming, None, config, rest).await?;
            return Ok(claimed.map(|claim| Some(self.run_here(here, key, claim, watchdog))));
        }
        let Transition {
            before,
            after,
            entry,
            ..
        } = &transition;
        let mut change = rest(self.store.change(key.session, before, after));
        if !entry.records.is_empty() {
            change = change.append(entry);
        }
        if after.updated_at != before.updated_at {
            change = change.touch();
        }
        let commit = change.commit().await?;
        if commit != Commit::Done {
            return Ok(Err(commit));
        }
        // A stream that lingers gets the first chance, since it can show text from memory.
        let head_start = Duration::from_secs(u64::from(before.offered_until > self.now()));
        // The watchdog comes once the worker's first lease would have run out.
        self.enqueue(&[
            (QueueMessage::Turn(key), head_start),
            (QueueMessage::Watchdog(key), config.limits.lease()),
        ])
        .await;
        Ok(Ok(None))
    }
}
