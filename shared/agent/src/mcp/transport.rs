//! The library's HTTP client, with each message measured before it is parsed.
//!
//! The library parses a JSON reply as soon as it has read it, so the two requests whose replies may be
//! large are posted from here. The rest are left to it, with a small limit on bytes.

use std::{
    collections::HashMap,
    future::ready,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use mcp_sse::{Sse, SseStream};
use myelin_domain::{
    json,
    limits::{MCP_REPLY_BYTES, MIB, RECEIVED_VALUES, SCHEMA_VALUES},
    to_json,
};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use rmcp::{
    ErrorData,
    model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
        StreamableHttpResponseLimits,
    },
};

/// For the handshake, and whatever else is neither a list of tools nor a result.
const SMALL_BYTES: usize = MIB / 4;

type Error = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// A reply that may be large.
struct Awaited {
    id: RequestId,
    most_values: usize,
}

impl Awaited {
    fn of(message: &ClientJsonRpcMessage) -> Option<Self> {
        let JsonRpcMessage::Request(request) = message else {
            return None;
        };
        let most_values = match request.request {
            ClientRequest::ListToolsRequest(_) => SCHEMA_VALUES,
            ClientRequest::CallToolRequest(_) => RECEIVED_VALUES,
            _ => return None,
        };
        let id = request.id.clone();
        Some(Self { id, most_values })
    }

    /// What the request is answered with in place of a reply that is too large.
    fn refusal(&self) -> ServerJsonRpcMessage {
        let why = format!(
            "the reply is over the limit of {} MiB or {} JSON values",
            MCP_REPLY_BYTES / MIB,
            self.most_values
        );
        JsonRpcMessage::error(ErrorData::internal_error(why, None), Some(self.id.clone()))
    }

    async fn read(self, mut response: Response) -> Result<Posted, Error> {
        let status = response.status();
        let media_type = response.headers().get(CONTENT_TYPE);
        let media_type = media_type.map(|value| value.as_bytes().to_ascii_lowercase());
        if status.is_success() && media_type.is_some_and(|it| it.starts_with(b"text/event-stream"))
        {
            return Ok(Posted::Sse(self.events(response), None));
        }
        if status == StatusCode::ACCEPTED {
            return Ok(Posted::Accepted);
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MCP_REPLY_BYTES {
                return Ok(Posted::Json(self.refusal(), None));
            }
        }
        if json::exceeds(&body, self.most_values) {
            return Ok(Posted::Json(self.refusal(), None));
        }
        let why = match serde_json::from_slice(&body) {
            Ok(JsonRpcMessage::Error(mut failure)) => {
                // A server that could not read the request does not know its id.
                failure.id = Some(self.id);
                return Ok(Posted::Json(JsonRpcMessage::Error(failure), None));
            }
            Ok(message) if status.is_success() => return Ok(Posted::Json(message, None)),
            Ok(_) | Err(_) => format!("HTTP {status}: {}", String::from_utf8_lossy(&body)),
        };
        Err(Error::UnexpectedServerResponse(why.into()))
    }

    fn events(self, response: Response) -> Events {
        let unparsed = Arc::new(AtomicUsize::new(0));
        let counter = unparsed.clone();
        let bytes = response.bytes_stream().map(move |chunk| match chunk {
            Ok(_) if counter.load(Relaxed) > MCP_REPLY_BYTES => {
                Err(io::ErrorKind::FileTooLarge.into())
            }
            Ok(chunk) => {
                counter.fetch_add(chunk.len(), Relaxed);
                Ok(chunk)
            }
            Err(error) => Err(io::Error::other(error)),
        });
        let events = SseStream::from_bytes_stream(bytes).map(move |event| {
            let is_too_large = match &event {
                Ok(event) => is_over(event, self.most_values),
                Err(_) => unparsed.load(Relaxed) > MCP_REPLY_BYTES,
            };
            if event.is_ok() {
                unparsed.store(0, Relaxed);
            }
            match is_too_large {
                true => Ok(Sse::default().data(to_json(&self.refusal()))),
                false => event,
            }
        });
        events.boxed()
    }
}

fn is_over(event: &Sse, most_values: usize) -> bool {
    let data = event.data.as_deref().unwrap_or_default();
    data.len() > MCP_REPLY_BYTES || json::exceeds(data, most_values)
}

#[derive(Clone)]
pub(super) struct Measuring(pub reqwest::Client);

impl StreamableHttpClient for Measuring {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Posted, Error> {
        let Some(awaited) = Awaited::of(&message) else {
            let mut limits = StreamableHttpResponseLimits::default();
            limits.max_json_response_size = SMALL_BYTES;
            limits.max_sse_event_size = SMALL_BYTES;
            let client = &self.0;
            return client
                .post_message_with_response_limits(uri, message, session, token, headers, limits)
                .await;
        };
        let mut request = (self.0.post(&*uri))
            .header(ACCEPT, "text/event-stream, application/json")
            .headers(HeaderMap::from_iter(headers));
        if let Some(session) = &session {
            request = request.header("mcp-session-id", &**session);
        }
        let response = request.json(&message).send().await?;
        if response.status() == StatusCode::NOT_FOUND && session.is_some() {
            return Err(Error::SessionExpired);
        }
        awaited.read(response).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let events = (self.0)
            .get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                token,
                headers,
                MCP_REPLY_BYTES,
            )
            .await?;
        // Which request such an event answers is not known, so that one runs out of time.
        let fitting = events.try_filter(|event| ready(!is_over(event, RECEIVED_VALUES)));
        Ok(fitting.boxed())
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.0.delete_session(uri, session, token, headers).await
    }
}
