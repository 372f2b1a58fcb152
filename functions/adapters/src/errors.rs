//! Each protocol's way of putting an error on the wire.

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderValue, Method, StatusCode, header::RETRY_AFTER},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::any,
};
use myelin_http::{ApiError, ErrorBody};
use myelin_service::{Error, Service};
use serde_json::{Value, json};

/// Our settings, as a request names them.
const OPENAI_NAMES: [(&str, &str); 3] = [
    ("instruction", "instructions"),
    ("output_schema", "text.format.schema"),
    ("reasoning_effort", "reasoning.effort"),
];

type Shape = fn(StatusCode, &ErrorBody) -> Response;

/// Makes all that goes wrong below `prefix` take that shape.
pub fn shaped(prefix: &str, routes: Router<Arc<Service>>, shape: Shape) -> Router<Arc<Service>> {
    routes
        .method_not_allowed_fallback(async || ApiError::WrongMethod)
        .route(
            &format!("{prefix}/{{*rest}}"),
            any(async || ApiError::NoRoute),
        )
        .layer(map_response(move |method: Method, response| {
            std::future::ready(reshape(&method, response, shape))
        }))
}

fn reshape(method: &Method, response: Response, shape: Shape) -> Response {
    let Some(mut error) = response.extensions().get::<ErrorBody>().cloned() else {
        return response;
    };
    if error.r#type == "not_found" {
        error.message = "Myelin does not serve this route. Its manual lists those of each protocol, in docs/protocols.md.".to_owned();
    }
    let status = response.status();
    let mut shaped = shape(status, &error);
    let headers = shaped.headers_mut();
    headers.extend(
        response
            .headers()
            .get(RETRY_AFTER)
            .map(|wait| (RETRY_AFTER, wait.clone())),
    );
    // The vendors' clients repeat these with no idempotency key, and the first try may have committed.
    if status == StatusCode::CONFLICT || (status.is_server_error() && method == Method::POST) {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    shaped
}

/// For an option that cannot be honoured, and that it would do harm to ignore.
pub fn unsupported(name: &str, advice: &str) -> Error {
    Error::invalid(name, format!("is not supported: {advice}"))
}

/// `useChat` shows the whole body as the error's message.
pub fn plain(status: StatusCode, error: &ErrorBody) -> Response {
    (
        status,
        [("myelin-error-type", &error.r#type)],
        error.message.clone(),
    )
        .into_response()
}

fn as_vendors_have_it(status: StatusCode) -> StatusCode {
    match status {
        StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
        status => status,
    }
}

pub fn openai(status: StatusCode, error: &ErrorBody) -> Response {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    let mut message = error.message.clone();
    let mut param = error.details["fields"][0]["path"].as_str();
    if let Some((ours, theirs)) = OPENAI_NAMES
        .into_iter()
        .find(|(ours, _)| param == Some(ours))
    {
        message = message.replacen(ours, theirs, 1);
        param = Some(theirs);
    }
    let body =
        json!({"error": {"message": message, "type": kind, "code": error.r#type, "param": param}});
    (as_vendors_have_it(status), Json(body)).into_response()
}

pub fn anthropic(status: StatusCode, error: &ErrorBody) -> Response {
    let kind = match status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let mut body = anthropic_body(kind, &error.message);
    body["request_id"] = error.request_id.as_str().into();
    (as_vendors_have_it(status), Json(body)).into_response()
}

pub fn anthropic_body(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}
