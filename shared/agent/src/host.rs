//! What the loop needs of the worker that runs it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use myelin_domain::{
    content::Media,
    fold::Fold,
    id::EventId,
    log::{Record, ToolDelta},
    model::Model,
    projection::BlockRef,
    resource::FileRef,
    tools::Memory,
    turn::{Answer, Needs},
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

    /// The same, and then takes the steers that are pending into the fold, with their files and skills.
    async fn flush_and_take_steers(&mut self, model: &Model) -> Result<(), Halt>;

    fn is_steer_pending(&self) -> bool;

    async fn answer(&self, call_id: &str, kind: Needs) -> Result<Option<Answer>, Halt>;
    async fn put_media(&self, mime_type: &str, bytes: Vec<u8>) -> Result<Media, Halt>;
    async fn media(&self, media: &Media) -> Result<Option<Vec<u8>>, Halt>;

    /// One of the project's files as a model can be shown it, or why it cannot be.
    async fn prepare_file(&self, file: &FileRef) -> Result<Result<Prepared, String>, Halt>;

    /// Acts on the user's notes. Either text is for the model.
    async fn remember(&self, request: Memory) -> Result<Result<String, String>, Halt>;

    /// The session's sandbox with its workspace in place, started on first use.
    async fn sandbox(&mut self) -> Result<Arc<dyn Sandbox>, Halt>;
    /// Says that the sandbox has gone, so that the next use starts another.
    fn sandbox_lost(&mut self, sandbox: &Arc<dyn Sandbox>);
    /// After a call has changed this sandbox: saves the workspace together with what is staged, if that is due.
    async fn checkpoint(&mut self, sandbox: &Arc<dyn Sandbox>) -> Result<(), Halt>;

    /// Counts a step, or gives `Halt::HandOff` if another invocation should take it. True for the
    /// invocation's first, which would fare no better in the next if the deadline cuts it.
    fn begin_step(&mut self, step: StepKind) -> Result<bool, Halt>;
}

/// Where fragments go. Only `flush` waits for the store.
#[async_trait]
pub trait Outlet: Sync {
    fn text(&self, block: BlockRef, text: &str);
    fn tool(&self, parent: Option<&str>, delta: ToolDelta);
    /// Writes the fragments that are not written yet.
    async fn flush(&self) -> Result<(), Halt>;
    /// Takes one call's back instead, and says how many bytes they were.
    fn take_unsent_of(&self, call_id: &str) -> usize;
    /// Takes all back, and says how many bytes of text they were for each event.
    fn take_unsent(&self) -> HashMap<EventId, usize>;
}

#[derive(Clone, Copy)]
pub enum StepKind {
    ModelCall,
    ToolCall { timeout: Duration },
}
