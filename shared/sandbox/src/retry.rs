//! Sending a request again through a MicroVM's proxy, which throttles, and answers 502 while the VM
//! resumes. Every request to a guest is safe to repeat, by its nature or by its call id.

use std::{fs::File, io, os::unix::fs::FileExt, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use reqwest::{Body, RequestBuilder, Response, StatusCode};
use tokio::{io::AsyncWriteExt, time::Instant};

use crate::{Chunks, Error, Result};

const THROTTLED_PATIENCE: Duration = Duration::from_secs(60);
/// A resume takes about a second. A VM that has died answers the same for ever.
const BROKEN_PATIENCE: Duration = Duration::from_secs(8);
const FIRST_PAUSE: Duration = Duration::from_millis(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 128 * 1024;

/// A body that can be read again, without being held in memory.
pub(crate) struct Spool {
    file: Arc<File>,
    size: u64,
}

impl Spool {
    pub async fn of(mut content: Chunks) -> io::Result<Self> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
        let mut size = 0;
        while let Some(chunk) = content.try_next().await? {
            file.write_all(&chunk).await?;
            size += chunk.len() as u64;
        }
        file.flush().await?;
        Ok(Self {
            file: Arc::new(file.into_std().await),
            size,
        })
    }

    fn body(&self) -> Body {
        let (file, size) = (self.file.clone(), self.size);
        let chunks = (0..size).step_by(CHUNK_BYTES).map(move |offset| {
            let mut chunk = vec![0; CHUNK_BYTES.min((size - offset) as usize)];
            file.read_exact_at(&mut chunk, offset)
                .map(|()| Bytes::from(chunk))
        });
        Body::wrap_stream(stream::iter(chunks))
    }
}

pub(crate) async fn send(request: RequestBuilder, upload: Option<Spool>) -> Result<Response> {
    let began = Instant::now();
    let mut broken_since = None;
    let mut pause = FIRST_PAUSE;
    loop {
        let mut attempt = request
            .try_clone()
            .ok_or_else(|| Error::Lost("a request cannot be repeated".into()))?;
        if let Some(upload) = &upload {
            attempt = attempt.body(upload.body());
        }
        let sent = attempt.send().await;
        let is_worth_another = match sent.as_ref().map(Response::status) {
            Ok(StatusCode::TOO_MANY_REQUESTS) => began.elapsed() < THROTTLED_PATIENCE,
            Err(error) if error.is_timeout() => false,
            Ok(StatusCode::BAD_GATEWAY) | Err(_) => {
                broken_since.get_or_insert_with(Instant::now).elapsed() < BROKEN_PATIENCE
            }
            Ok(_) => false,
        };
        if !is_worth_another {
            return sent.map_err(|error| Error::lost(error.without_url()));
        }
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = pause.mul_f64(1.5).min(LONGEST_PAUSE);
    }
}
