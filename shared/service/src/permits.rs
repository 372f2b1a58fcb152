//! The limit on a project's open streams.
//!
//! A process counts its own streams exactly. Others learn of a stream once it has lasted a second and written a permit
//! to the table, so a short one costs no write.

use std::{sync::Arc, time::Duration};

use myelin_domain::{id::ProjectId, logged::Logged, time::Time};

use crate::{Error, Principal, Result, Service};

/// One open stream. `release` frees the permit for other processes. In this one it counts until it is
/// dropped, which a reader that takes no bytes puts off.
pub struct StreamPermit {
    service: Arc<Service>,
    project: ProjectId,
    name: String,
    stored: bool,
}

impl Service {
    /// One session's tokens get a quarter of the permits at most, so that one visitor cannot shut out the rest.
    pub async fn acquire_stream_permit(
        self: &Arc<Self>,
        principal: &Principal,
    ) -> Result<StreamPermit> {
        let project = &principal.project;
        let holder = principal
            .token
            .as_ref()
            .map(|token| token.session.to_string());
        let count = async {
            let permits = self.store.permits(project.id, self.now()).await?;
            Ok::<_, Error>(
                permits
                    .into_iter()
                    .filter(|permit| !permit.starts_with(&self.open_streams.process))
                    .collect(),
            )
        };
        let elsewhere = self
            .open_streams
            .elsewhere
            .get(project.id, Duration::from_secs(1), count)
            .await?;
        let name = format!(
            "{}-{:x}-{}",
            self.open_streams.process,
            fastrand::u64(..),
            holder.as_deref().unwrap_or("key")
        );
        if let Ok(mut here) = self.open_streams.here.lock() {
            let open = here.entry(project.id).or_default();
            let held_by = |holder: &String| {
                elsewhere
                    .iter()
                    .chain(&*open)
                    .filter(|permit| permit.ends_with(holder))
                    .count()
            };
            let most = project.max_open_streams as usize;
            if elsewhere.len() + open.len() >= most
                || holder.as_ref().map_or(0, held_by) >= most.div_ceil(4)
            {
                return Err(Error::TooManyStreams(project.max_open_streams));
            }
            open.insert(name.clone());
        }
        Ok(StreamPermit {
            service: self.clone(),
            project: project.id,
            name,
            stored: false,
        })
    }
}

impl StreamPermit {
    pub(crate) async fn hold(&mut self, until: Time) -> Result<()> {
        self.stored = true;
        Ok(self
            .service
            .store
            .hold_stream_permit(self.project, &self.name, until)
            .await?)
    }

    /// Lambda freezes a process once it has replied, so this must be awaited before the stream ends.
    pub(crate) async fn release(&mut self) {
        if std::mem::take(&mut self.stored) {
            let released = self
                .service
                .store
                .release_stream_permit(self.project, &self.name)
                .await;
            released.or_log("a stream's permit was not released, and will expire");
        }
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        if let Ok(mut here) = self.service.open_streams.here.lock() {
            here.entry(self.project).or_default().remove(&self.name);
        }
    }
}
