//! The worker as the agent's loop sees it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_agent::{
    Halt, Host, StepKind,
    media::{self, Prepared},
};
use myelin_domain::{
    config::seconds,
    content::{Media, MediaKind},
    fold::Fold,
    id::EventId,
    limits::MIB,
    log::{Channel, Record},
    resource::FileRef,
    turn::Answer,
};
use myelin_sandbox::Sandbox;
use myelin_service::LeaseLost;
use tokio::time::Instant;

use crate::turn::{Turn, lost};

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

    fn delta(&self, of: EventId, channel: Channel, text: &str) {
        self.deltas.push(of, channel, text);
    }

    async fn flush_deltas(&self) -> Result<(), Halt> {
        self.deltas.flush().await.map_err(|LeaseLost| Halt::Lost)
    }

    fn take_unsent(&self) -> HashMap<EventId, usize> {
        self.deltas.take_unsent()
    }

    async fn answer(&self, call_id: &str) -> Result<Option<Answer>, Halt> {
        self.lease.answer(call_id).await.map_err(lost)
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

    async fn sandbox(&mut self) -> Result<Arc<dyn Sandbox>, Halt> {
        self.open_workspace().await
    }

    fn sandbox_lost(&mut self) {
        self.workspace = None;
        self.warn_of_rollback();
    }

    async fn checkpoint(&mut self) -> Result<(), Halt> {
        self.save_if_due().await
    }

    fn has_had_whole_invocation(&self) -> bool {
        self.progress.steps == 1 && !self.interrupt.shutdown.is_cancelled()
    }

    /// An invocation's first step always runs, so that a turn cannot be handed on for ever without
    /// progress.
    fn begin_step(&mut self, step: StepKind) -> Result<(), Halt> {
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
        // The smallest MicroVM moves about a megabyte a second.
        let workspace_mib = self
            .workspace
            .as_ref()
            .map_or(0, |workspace| workspace.bytes / MIB as u64);
        let done_by = Instant::now() + longest + Duration::from_secs(workspace_mib);
        let might_not_fit = self
            .interrupt
            .deadline
            .is_some_and(|deadline| done_by > deadline);
        if has_run_long || (progress.steps > 1 && might_not_fit) {
            Err(Halt::HandOff)
        } else {
            Ok(())
        }
    }
}
