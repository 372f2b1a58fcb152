//! Answering with an object's bytes, or with where they are.

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use myelin_service::Download;

/// A file's bytes, for the document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Content(pub Vec<u8>);

pub fn respond(download: Download, mime_type: &str, disposition: &str) -> Response {
    let object = match download {
        Download::Url(url) => {
            return (StatusCode::FOUND, [(header::LOCATION, url)]).into_response();
        }
        Download::Bytes(object) => object,
    };
    let headers = [
        (header::CONTENT_TYPE, mime_type),
        (header::CONTENT_LENGTH, &object.size.to_string()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    (headers, Body::from_stream(object.chunks)).into_response()
}
