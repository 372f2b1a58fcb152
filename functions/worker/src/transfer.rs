//! Moving bytes out of a sandbox, and what can go wrong with that.

use futures::TryStreamExt;
use myelin_agent::Halt;
use myelin_domain::limits::MIB;
use myelin_sandbox::{Chunks, Error};
use tokio::io::AsyncWriteExt;

use crate::turn::lost;

pub(crate) enum Trouble {
    /// This cannot be done, and trying again would not help.
    Refused(String),
    /// The sandbox has failed. The turn can outlive that.
    SandboxLost(String),
    Halt(Halt),
}

impl Trouble {
    pub fn larger_than(limit: u64) -> Self {
        Self::Refused(format!("it is larger than {} MiB", limit / MIB as u64))
    }

    /// What went wrong, unless the worker has to stop.
    pub fn cause(self) -> Result<String, Halt> {
        match self {
            Self::Refused(why) | Self::SandboxLost(why) => Ok(why),
            Self::Halt(halt) => Err(halt),
        }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(why) => Self::Refused(why),
            Error::Lost(why) => Self::SandboxLost(why),
            Error::Fenced => Self::Halt(Halt::Lost),
        }
    }
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Self {
        Self::SandboxLost(error.to_string())
    }
}

impl From<Halt> for Trouble {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl From<myelin_service::Error> for Trouble {
    fn from(error: myelin_service::Error) -> Self {
        Self::Halt(lost(error))
    }
}

/// Writes what the guest sends to a file, since S3 needs a length in advance and memory must not
/// hold it all. The file has no name, so a crash leaves no copy.
pub(crate) async fn spool(mut chunks: Chunks, limit: u64) -> Result<std::fs::File, Trouble> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
    let mut size = 0;
    while let Some(chunk) = chunks.try_next().await? {
        size += chunk.len() as u64;
        if size > limit {
            return Err(Trouble::larger_than(limit));
        }
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(file.into_std().await)
}
