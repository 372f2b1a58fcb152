//! Serves the web console from inside the binary. The page itself uses only the public API.

use axum::{
    Router,
    http::header,
    response::{IntoResponse, Redirect, Response},
    routing::get,
};
use include_dir::{Dir, include_dir};
use myelin_http::{ApiError, Path};

static ASSETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// `object_origin` is where presigned uploads and downloads go, if that is not the API's own host.
pub fn routes(object_origin: Option<&str>) -> Router {
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self' {}; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        object_origin.unwrap_or_default()
    );
    let for_index = policy.clone();
    let for_asset = policy;
    Router::new()
        // Relative, since a stage may come before `/console`.
        .route("/console", get(async || Redirect::temporary("console/")))
        .route(
            "/console/",
            get(async move || asset("index.html", &for_index)),
        )
        .route(
            "/console/{*path}",
            get(async move |Path(path): Path<String>| asset(&path, &for_asset)),
        )
}

fn asset(path: &str, policy: &str) -> Response {
    let Some(file) = ASSETS.get_file(path) else {
        return ApiError::NoRoute.into_response();
    };
    let mime_type = format!(
        "{}; charset=utf-8",
        mime_guess::from_path(path).first_or_text_plain()
    );
    let headers = [
        (header::CONTENT_TYPE, mime_type.as_str()),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, file.contents()).into_response()
}
