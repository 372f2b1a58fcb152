//! Failures that change nothing for the caller are still worth a line in the log.

use std::fmt::Display;

pub trait Logged<T> {
    /// Logs the error as a warning under `what`, and gives `None` in its place.
    fn or_log(self, what: &str) -> Option<T>;
}

impl<T, E: Display> Logged<T> for Result<T, E> {
    fn or_log(self, what: &str) -> Option<T> {
        self.inspect_err(|error| tracing::warn!(%error, "{what}"))
            .ok()
    }
}
