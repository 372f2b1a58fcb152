//! What bubblewrap and Docker each give back.

use tokio::process::Child;

/// A running guest. Dropping it ends the guest.
pub(crate) struct Started {
    pub process: Child,
    pub headers: reqwest::header::HeaderMap,
    pub _relay: Option<tokio_util::task::AbortOnDropHandle<()>>,
}
