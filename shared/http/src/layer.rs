//! What happens around every request: its id, its log line, and CORS.

use axum::{
    Router,
    extract::{MatchedPath, Request},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tracing::{Instrument, field::Empty};

use crate::{ApiError, request_id::REQUEST_ID};

pub fn finish(router: Router) -> Router {
    router
        .fallback(async || ApiError::NoRoute)
        .method_not_allowed_fallback(async || ApiError::WrongMethod)
        .layer(middleware::from_fn(around))
}

/// Only the route's pattern is logged: a query can hold a token, and a path anything at all.
async fn around(request: Request, next: Next) -> Response {
    let id = format!("req_{}", uuid::Uuid::new_v4().simple());
    let began = std::time::Instant::now();
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let span = tracing::info_span!(
        "request",
        request_id = id,
        project_id = Empty,
        session_id = Empty
    );
    let mut response = if method == Method::OPTIONS {
        preflight()
    } else {
        REQUEST_ID
            .scope(id.clone(), next.run(request))
            .instrument(span.clone())
            .await
    };
    let route = route.as_ref().map(MatchedPath::as_str);
    let status = response.status().as_u16();
    span.in_scope(
        || tracing::info!(%method, route, status, duration_ms = began.elapsed().as_millis() as u64, "request"),
    );

    // Any origin may call, since nothing here is authorised by a cookie.
    let headers = response.headers_mut();
    headers.insert(
        header::ACCESS_CONTROL_ALLOW_ORIGIN,
        HeaderValue::from_static("*"),
    );
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static(
            "retry-after, x-request-id, content-disposition, myelin-pending-message, myelin-session-id, myelin-error-type",
        ),
    );
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.extend(
        HeaderValue::try_from(id).map(|id| (header::HeaderName::from_static("x-request-id"), id)),
    );
    response
}

/// It has a body because a streamed reply without one can hang on Lambda.
fn preflight() -> Response {
    let headers = [
        (
            header::ACCESS_CONTROL_ALLOW_METHODS,
            "GET, POST, PUT, PATCH, DELETE, OPTIONS",
        ),
        (
            header::ACCESS_CONTROL_ALLOW_HEADERS,
            "authorization, content-type, idempotency-key, last-event-id, *",
        ),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (headers, "\n").into_response()
}
