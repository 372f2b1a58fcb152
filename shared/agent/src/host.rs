//! What the loop needs of the worker that runs it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_domain::{
    content::Media,
    fold::Fold,
    id::EventId,
    log::{Channel, Record},
    resource::FileRef,
    turn::Answer,
};
use myelin_sandbox::Sandbox;

use crate::{Halt, media::Prepared};

#[async_trait]
pub trait Host: Send + Sync {
    /// The session as it is, with what is only staged so far.
    fn fold(&self) -> &Fold;
    /// Applies a record to the fold, and adds it to the next write.
    fn stage(&mut self, record: Record);
    /// Stores what is staged, as one entry.
    async fn flush(&mut self) -> Result<(), Halt>;

    /// Passes a fragment to readers. Never waits for the store.
    fn delta(&self, of: EventId, channel: Channel, text: &str);
    /// Writes the fragments that are not written yet.
    async fn flush_deltas(&self) -> Result<(), Halt>;
    /// Takes them back instead, and says how many bytes they were for each event.
    fn take_unsent(&self) -> HashMap<EventId, usize>;

    async fn answer(&self, call_id: &str) -> Result<Option<Answer>, Halt>;
    async fn put_media(&self, mime_type: &str, bytes: Vec<u8>) -> Result<Media, Halt>;
    async fn media(&self, media: &Media) -> Result<Option<Vec<u8>>, Halt>;

    /// One of the project's files as a model can be shown it, or why it cannot be.
    async fn prepare_file(&self, file: &FileRef) -> Result<Result<Prepared, String>, Halt>;

    /// The session's sandbox with its workspace in place, started on first use.
    async fn sandbox(&mut self) -> Result<Arc<dyn Sandbox>, Halt>;
    /// Says that the sandbox has gone, so that the next use starts another.
    fn sandbox_lost(&mut self);
    /// Saves the workspace together with what is staged, if that is due.
    async fn checkpoint(&mut self) -> Result<(), Halt>;

    /// Whether a step that the deadline has just cut would fare no better in the next invocation.
    fn has_had_whole_invocation(&self) -> bool;
    /// Counts a step, or gives `Halt::HandOff` if another invocation should take it.
    fn begin_step(&mut self, step: StepKind) -> Result<(), Halt>;
}

#[derive(Clone, Copy)]
pub enum StepKind {
    ModelCall,
    ToolCall { timeout: Duration },
}
