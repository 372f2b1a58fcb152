//! Following a turn, and writing its narration in a protocol's frames.

use futures::Stream;
use myelin_domain::{
    id::SessionKey,
    narration::{Beat, Narrator},
};
use myelin_http::{ApiError, sse};
use myelin_service::{Closed, Error, Follow, Follower, Result, Run, StreamPermit};
use tokio::time::Instant;

use crate::request::Client;

const OUT_OF_TIME: &str = "The stream has reached its time limit. The turn goes on: read it again.";

pub trait Wire: Send + 'static {
    /// Gives true once it has written its last frame.
    fn add(&mut self, beats: Vec<Beat>, out: &mut String) -> impl Future<Output = bool> + Send;

    /// Whether its client has been asked for something, and answers only once the stream has closed.
    fn awaits_client(&self) -> bool {
        false
    }

    /// Writes its last frame, since no more beats will come.
    fn close(&mut self, closed: Closed, out: &mut String);
}

/// What to tell a client whose stream closes early. None of them would notice by itself.
pub fn why_closed(closed: Closed) -> String {
    let error = match closed {
        Closed::OutOfTime => return OUT_OF_TIME.to_owned(),
        Closed::Idle | Closed::TurnEnded => Error::moved_on(),
        Closed::SessionDeleted => Error::SessionNotFound,
        Closed::Failed(error) => error,
    };
    ApiError::from(error).describe().1.message
}

/// A stream that has been allowed, before there is anything to show on it.
pub struct Opening {
    pub permit: StreamPermit,
    pub deadline: Instant,
}

impl Opening {
    pub async fn follow(
        self,
        client: &Client,
        key: SessionKey,
        seq: u64,
        run: Option<Run>,
    ) -> Result<Follower> {
        tracing::Span::current().record("session_id", tracing::field::display(key.session));
        let follow = Follow {
            key,
            seq,
            after: None,
            from_message: None,
            permit: Some(self.permit),
            deadline: self.deadline,
            run,
            can_resume: false,
        };
        client.service.follow(follow).await
    }
}

/// `first` goes out at once.
pub fn frames(
    mut follower: Follower,
    mut narrator: Narrator,
    mut wire: impl Wire,
    first: String,
) -> impl Stream<Item = String> + Send + 'static {
    async_stream::stream! {
        yield first;
        let mut comment_at = Instant::now() + sse::KEEP_ALIVE;
        loop {
            let batch = follower.next(comment_at).await;
            let mut out = String::new();
            let is_over = wire.add(narrator.tell(batch.updates), &mut out).await;
            if is_over || batch.closed.is_some() {
                batch.closed.filter(|_| !is_over).into_iter().for_each(|closed| wire.close(closed, &mut out));
                follower.close().await;
                yield out;
                return;
            }
            follower.set_leaving(wire.awaits_client());
            if Instant::now() >= comment_at {
                comment_at = Instant::now() + sse::KEEP_ALIVE;
                out.push_str(sse::COMMENT);
            }
            if !out.is_empty() {
                yield out;
            }
        }
    }
}
