//! A bound on the memory of replies that are made, and that their clients have not taken.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    response::Response,
};
use tokio_util::sync::{CancellationToken, DropGuard};

const MOST_BYTES: u64 = 128 << 20;
/// A smaller reply fits in its socket's buffer.
const LARGE_BYTES: u64 = 64 << 10;
/// Time for a client that does read to take a page, however many are made at once.
const GRACE: Duration = Duration::from_secs(2);

static UNREAD_BYTES: AtomicU64 = AtomicU64::new(0);

struct Unread {
    bytes: Bytes,
    _taken: DropGuard,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The same reply. If it lingers while too much is unread, `hang_up` is cancelled. A streamed body
/// holds only a chunk, and is left alone.
pub async fn watched(
    response: Response,
    hang_up: CancellationToken,
) -> Result<Response, axum::Error> {
    let size = response.body().size_hint().exact();
    let Some(size) = size.filter(|size| *size >= LARGE_BYTES) else {
        return Ok(response);
    };
    let (parts, body) = response.into_parts();
    let taken = CancellationToken::new();
    let unread = Unread {
        bytes: axum::body::to_bytes(body, usize::MAX).await?,
        _taken: taken.clone().drop_guard(),
    };
    tokio::spawn(watch(size, taken, hang_up));
    let body = Body::from(Bytes::from_owner(unread));
    Ok(Response::from_parts(parts, body))
}

async fn watch(size: u64, taken: CancellationToken, hang_up: CancellationToken) {
    UNREAD_BYTES.fetch_add(size, Relaxed);
    while tokio::time::timeout(GRACE, taken.cancelled())
        .await
        .is_err()
    {
        if UNREAD_BYTES.load(Relaxed) > MOST_BYTES {
            hang_up.cancel();
            break;
        }
    }
    UNREAD_BYTES.fetch_sub(size, Relaxed);
}
