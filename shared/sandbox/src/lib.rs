//! Where a session's commands run: the guest's client, and the launchers that start a guest.

mod bubblewrap;
mod client;
mod docker;
mod local;
mod microvm;
mod pool;
mod retry;
mod socket;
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
use myelin_protocol::{Found, Open, RestoreAt, Save, Trust};
pub use myelin_tunnel::Io;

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
    /// Comes first, and again once a workspace that was behind has been restored.
    async fn open(&self, open: &Open) -> Result<Found>;
    async fn restore(&self, at: RestoreAt, bytes: Bytes) -> Result<()>;
    /// A layer's frames, with a `Scan` or an error as their trailer.
    async fn save(&self, save: &Save) -> Result<Chunks>;
    async fn trust(&self, trust: &Trust) -> Result<()>;
    /// A WebSocket that is past its handshake, over which commands' connections come.
    async fn tunnel(&self) -> Result<Box<dyn Io>>;
    /// Several can run at once. `printed` is told of the start of its output meanwhile.
    async fn run(&self, command: Command, printed: &Printed<'_>) -> Result<Ran>;
    /// Keeps it from idling out, for as long as this is polled.
    async fn keep_awake(&self) {}
    /// Kills the commands that are running, with their processes.
    async fn stop(&self) -> Result<()>;
    /// Kills background processes too.
    async fn kill(&self) -> Result<()>;
    async fn note_set_up(&self) -> Result<()>;
    async fn read(&self, path: &str) -> Result<Chunks>;
    /// By its name in the latest scan.
    async fn read_output(&self, name: &str) -> Result<Chunks>;
    async fn write(&self, path: &str, content: Chunks) -> Result<()>;
    /// Puts a file in `inputs/`, whole or not at all, and gives its name there. That is numbered if
    /// other content has taken it.
    async fn place_input(&self, name: &str, content: Chunks) -> Result<String>;
    /// Unpacks a `.tar.gz` in `skills/`, until the sandbox is next opened.
    async fn place_skill(&self, name: &str, archive: Chunks) -> Result<()>;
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
