//! Where a session's commands run: the guest's client, and the launchers that start a guest.

mod bubblewrap;
mod client;
mod docker;
mod local;
mod microvm;
mod started;

use std::{io, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use myelin_domain::{config, id::SessionKey};

pub use bubblewrap::can_see;
pub use local::Local;
pub use microvm::{MicroVms, VmSettings};
pub use myelin_protocol::{self as protocol, Command, Ending, Ran, Scan};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The guest works, but could not do this.
    #[error("{0}")]
    Refused(String),
    /// The guest is gone, or never started.
    #[error("{0}")]
    Lost(String),
    #[error("a newer worker has taken the sandbox")]
    Fenced,
}

impl Error {
    fn lost(error: impl std::error::Error + 'static) -> Self {
        Self::Lost(myelin_domain::text::causes(&error))
    }
}

pub type Result<T> = std::result::Result<T, Error>;
pub type Printed<'a> = dyn Fn(&str) + Sync + 'a;
pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub fn chunks_of(bytes: impl Into<Bytes>) -> Chunks {
    futures::stream::iter([Ok(bytes.into())]).boxed()
}

/// All of a stream, unless that is more than `limit` bytes.
pub async fn collect(mut chunks: Chunks, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.try_next().await.map_err(Error::lost)? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// One session's sandbox, as held by one worker. All that it returns is untrusted.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Several can run at once. `printed` is told of the start of its output meanwhile.
    async fn run(&self, command: Command, printed: &Printed<'_>) -> Result<Ran>;
    /// Kills every process that a command has started.
    async fn kill(&self) -> Result<()>;
    async fn read(&self, path: &str) -> Result<Chunks>;
    async fn write(&self, path: &str, content: Chunks) -> Result<()>;
    /// Puts a file in `inputs/`, whole or not at all, and gives its name there. That is numbered if
    /// other content has taken it.
    async fn place_input(&self, name: &str, content: Chunks) -> Result<String>;
    /// The workspace as a `.tar.gz`.
    async fn pack(&self) -> Result<Chunks>;
    /// Replaces what a folder holds with a `.tar.gz`, or with nothing if there are no bytes.
    async fn unpack(&self, folder: &str, archive: Chunks) -> Result<()>;
    async fn scan(&self, with_outputs: bool) -> Result<Scan>;
    async fn mark(&self, mark: &str) -> Result<()>;
}

pub struct Opened {
    pub sandbox: Arc<dyn Sandbox>,
    /// To be stored with the session, and passed to the next `open` and to `end`.
    pub handle: Option<String>,
}

#[async_trait]
pub trait Launcher: Send + Sync {
    /// What is installed in a sandbox, for the system prompt; or why none can start.
    async fn inventory(&self) -> std::result::Result<String, String>;
    /// Finds the session's sandbox again, or starts one.
    async fn open(
        &self,
        key: SessionKey,
        handle: Option<&str>,
        epoch: u64,
        limits: &config::Sandbox,
    ) -> Result<Opened>;
    async fn end(&self, key: SessionKey, handle: Option<&str>) -> Result<()>;
}
