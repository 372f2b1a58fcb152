//! Writing server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt};

/// Well inside the idle limits of API Gateway, common proxies and clients.
pub const KEEP_ALIVE: Duration = Duration::from_secs(10);
pub const COMMENT: &str = ": \n\n";

/// Adds `event:` and one `data:` line.
pub fn push_frame(out: &mut String, event: &str, data: &impl serde::Serialize) {
    out.extend(["event: ", event, "\n"]);
    push_data(out, data);
}

pub fn push_data(out: &mut String, data: &impl serde::Serialize) {
    out.extend(["data: ", &one_line(data), "\n\n"]);
}

/// As JSON. Some clients split lines at three characters that JSON leaves unescaped.
pub fn one_line(data: &impl serde::Serialize) -> String {
    let mut json = myelin_domain::to_json(data);
    if !json.is_ascii() {
        for (raw, escaped) in [
            ('\u{85}', "\\u0085"),
            ('\u{2028}', "\\u2028"),
            ('\u{2029}', "\\u2029"),
        ] {
            if json.contains(raw) {
                json = json.replace(raw, escaped);
            }
        }
    }
    json
}

/// The stream cannot fail: Lambda would write the error into the body as if it were data.
pub fn respond(
    content_type: &'static str,
    chunks: impl Stream<Item = String> + Send + 'static,
) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (
        headers,
        [("x-accel-buffering", "no")],
        Body::from_stream(chunks.map(Ok::<_, Infallible>)),
    )
        .into_response()
}

pub const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";
