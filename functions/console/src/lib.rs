//! Serves the web console from inside the binary. The page itself uses only the public API.
//!
//! It is one script, styles included, since a new account may run only ten functions at once.

use axum::{Router, body::Bytes, http::header, response::Redirect, routing::get};

const VERSION: &str = env!("BUNDLE_VERSION");
const FOR_GOOD: &str = "public, max-age=31536000, immutable";

/// `object_origin` is where presigned uploads and downloads go, if that is not the API's own host.
pub fn routes(object_origin: Option<&str>) -> Router {
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self' {}; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        object_origin.unwrap_or_default()
    );
    let file = |mime_type: &str, caching: &str, content: Bytes| {
        let headers = [
            (header::CONTENT_TYPE, format!("{mime_type}; charset=utf-8")),
            (header::CONTENT_SECURITY_POLICY, policy.clone()),
            (header::REFERRER_POLICY, "no-referrer".to_owned()),
            (header::CACHE_CONTROL, caching.to_owned()),
        ];
        get((headers, content))
    };
    let page = include_str!("../assets/index.html").replace("VERSION", VERSION);
    let script = include_str!("../bundle/console.js");
    Router::new()
        // Relative, since a stage may come before `/console`.
        .route("/console", get(async || Redirect::temporary("console/")))
        .route("/console/", file("text/html", "no-cache", page.into()))
        .route(
            &format!("/console/{VERSION}/console.js"),
            file("text/javascript", FOR_GOOD, script.into()),
        )
}
