//! The worker as the agent's loop sees it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_agent::{
    Halt, Host, StepKind,
    media::{self, Prepared},
};
use myelin_domain::{
    config::seconds,
    content::{Media, MediaKind},
    fold::Fold,
    log::Record,
    logged::Logged,
    model::Model,
    resource::FileRef,
    tools::Memory,
    turn::{Answer, Needs},
};
use myelin_sandbox::Sandbox;
use myelin_service::LeaseLost;
use tokio::time::Instant;

use crate::{
    save::BYTES_A_SECOND,
    turn::{Turn, lost},
};

/// Few replies take longer than this, so a call is not begun in an invocation that has less left.
const USUAL_LONGEST_REPLY: Duration = Duration::from_secs(420);

#[async_trait]
impl Host for Turn<'_> {
    fn fold(&self) -> &Fold {
        &self.fold
    }

    fn stage(&mut self, record: Record) {
        self.add_record(record);
    }

    async fn flush(&mut self) -> Result<(), Halt> {
        self.store_staged().await
    }

    async fn flush_and_take_steers(&mut self, model: &Model) -> Result<(), Halt> {
        let lease = self.lease;
        // The claim has just read the state, and a steer that came during a later step must not be missed.
        if std::mem::take(&mut self.progress.is_just_claimed) && self.progress.steps == 1 {
            self.store_staged().await?;
        } else {
            let (stored, read) = tokio::join!(self.store_staged(), lease.check());
            stored?;
            let state = read
                .or_log("a steer may have to wait for the next step")
                .flatten();
            if state.is_some_and(|state| state.must_stop()) {
                self.interrupt.cancel.cancel();
                return Err(Halt::Cancelled);
            }
        }
        let steers = lease.take_steers().await.map_err(|LeaseLost| Halt::Lost)?;
        if steers.is_empty() {
            return Ok(());
        }
        let skills = self.fold.turn.skills.clone();
        steers.iter().for_each(|record| self.fold.apply(record));
        self.unplaced.clone_from(&self.fold.unsaved_inputs);
        Box::pin(self.prepare_message(model, self.fold.turn.skills != skills)).await?;
        self.store_staged().await
    }

    fn is_steer_pending(&self) -> bool {
        self.lease.is_steer_pending()
    }

    async fn answer(&self, call_id: &str, kind: Needs) -> Result<Option<Answer>, Halt> {
        self.lease.answer(call_id, kind).await.map_err(lost)
    }

    async fn put_media(&self, mime_type: &str, bytes: Vec<u8>) -> Result<Media, Halt> {
        self.lease
            .service
            .put_media(self.lease.key, mime_type, bytes)
            .await
            .map_err(lost)
    }

    async fn media(&self, media: &Media) -> Result<Option<Vec<u8>>, Halt> {
        self.lease
            .service
            .media(self.lease.key, media)
            .await
            .map_err(lost)
    }

    async fn prepare_file(&self, file: &FileRef) -> Result<Result<Prepared, String>, Halt> {
        // Images have the larger limit, so nothing above it is worth fetching.
        if let Err(why) = media::check_size(MediaKind::Image, file.size_bytes) {
            return Ok(Err(why));
        }
        let content = self
            .lease
            .service
            .file_content(self.lease.key.project, file.id)
            .await;
        Ok(match content.map_err(lost)? {
            Some(content) => media::prepare(content.into_bytes().await.map_err(lost)?).await,
            None => Err("it has been deleted".to_owned()),
        })
    }

    async fn remember(&self, request: Memory) -> Result<Result<String, String>, Halt> {
        self.use_memory(request).await
    }

    async fn sandbox(&mut self) -> Result<Arc<dyn Sandbox>, Halt> {
        let sandbox = self.open_workspace().await?;
        self.set_up(&*sandbox).await?;
        Ok(sandbox)
    }

    /// Another call may have found that out first, and started a new one.
    fn sandbox_lost(&mut self, sandbox: &Arc<dyn Sandbox>) {
        if self.holds(sandbox) {
            self.lose_sandbox();
        }
    }

    async fn checkpoint(&mut self, sandbox: &Arc<dyn Sandbox>) -> Result<(), Halt> {
        if !self.holds(sandbox) {
            self.warn_of_rollback();
        }
        self.save_if_due().await
    }

    /// An invocation's first step always runs, so that a turn cannot be handed on for ever without
    /// progress.
    fn begin_step(&mut self, step: StepKind) -> Result<bool, Halt> {
        let progress = &mut self.progress;
        progress.steps += 1;
        let (longest, has_run_long) = match step {
            StepKind::ToolCall { timeout } => (timeout, false),
            StepKind::ModelCall => {
                progress.model_calls += 1;
                let limit = self.config.limits.handoff_after_seconds.map(seconds);
                let is_past_limit = limit.is_some_and(|limit| progress.began.elapsed() >= limit);
                (
                    USUAL_LONGEST_REPLY,
                    progress.model_calls > 1 && is_past_limit,
                )
            }
        };
        let unsaved_bytes = self.workspace.as_ref().map_or(0, |open| open.unsaved_bytes);
        let done_by =
            Instant::now() + longest + Duration::from_secs(unsaved_bytes / BYTES_A_SECOND);
        let might_not_fit = self
            .interrupt
            .deadline
            .is_some_and(|deadline| done_by > deadline);
        if has_run_long || (progress.steps > 1 && might_not_fit) {
            Err(Halt::HandOff)
        } else {
            Ok(progress.steps == 1)
        }
    }
}
