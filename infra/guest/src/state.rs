//! What the guest's routes share.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use crate::{environment::Environment, locking::lock, proxy::Proxy, workspace::Workspace};

#[derive(Default)]
pub(crate) struct Guest {
    /// Held for the length of a save, so it is taken only on a thread that may block.
    pub workspace: Mutex<Workspace>,
    pub environment: Mutex<Environment>,
    /// Set by a worker's last request, and cleared by the next one's first.
    pub left_as: Mutex<Option<String>>,
    pub proxy: OnceCell<Proxy>,
}

/// The guest, as one worker holds it.
#[derive(Clone)]
pub(crate) struct Held {
    pub guest: Arc<Guest>,
    pub superseded: CancellationToken,
}

impl FromRequestParts<Arc<Guest>> for Held {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, guest: &Arc<Guest>) -> Result<Self, StatusCode> {
        Ok(Self {
            guest: guest.clone(),
            superseded: parts.extensions.remove().ok_or(StatusCode::CONFLICT)?,
        })
    }
}

impl Held {
    pub async fn with_workspace<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Workspace) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Self { guest, superseded } = self.clone();
        let work = move || {
            let mut workspace = lock(&guest.workspace);
            match superseded.is_cancelled() {
                true => Err(io::ErrorKind::Interrupted.into()),
                false => work(&mut workspace),
            }
        };
        tokio::task::spawn_blocking(work).await?
    }
}
