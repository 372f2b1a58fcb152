//! The secret and the epoch that guard the guest's routes.

use std::sync::{Arc, Mutex, OnceLock};

use axum::{
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use myelin_protocol::{EPOCH_HEADER, SECRET_HEADER};
use tokio_util::sync::CancellationToken;

use crate::locking::lock;

#[derive(Default)]
pub(crate) struct Fence {
    secret: OnceLock<String>,
    /// The newest epoch seen, and what ends its requests when a newer one comes.
    epoch: Mutex<(u64, CancellationToken)>,
}

impl Fence {
    pub fn new(secret: Option<String>) -> Self {
        Self {
            secret: secret.map(OnceLock::from).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Whether a worker has used this guest.
    pub fn is_held(&self) -> bool {
        lock(&self.epoch).0 > 0
    }
}

/// Commands can reach this port too, so only the first secret counts.
pub(crate) async fn accept_secret(State(fence): State<Arc<Fence>>, body: String) -> StatusCode {
    let hook: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    match hook["runHookPayload"]
        .as_str()
        .filter(|secret| !secret.is_empty())
    {
        Some(secret) if fence.secret.get_or_init(|| secret.to_owned()) == secret => StatusCode::OK,
        _ => StatusCode::FORBIDDEN,
    }
}

/// Gives the request its epoch's token, for work that outlasts the handler.
pub(crate) async fn admit(
    State(fence): State<Arc<Fence>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (secret, epoch) = {
        let header = |name: &str| {
            request
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        (
            header(SECRET_HEADER).to_owned(),
            header(EPOCH_HEADER).parse().unwrap_or(0),
        )
    };
    match fence.secret.get() {
        None => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Some(known) if *known != secret => return StatusCode::UNAUTHORIZED.into_response(),
        Some(_) => {}
    }
    let superseded = {
        let mut current = lock(&fence.epoch);
        if epoch < current.0 {
            return StatusCode::CONFLICT.into_response();
        }
        if epoch > current.0 {
            current.1.cancel();
            *current = (epoch, CancellationToken::new());
        }
        current.1.clone()
    };
    request.extensions_mut().insert(superseded.clone());
    superseded
        .run_until_cancelled(next.run(request))
        .await
        .unwrap_or_else(|| StatusCode::CONFLICT.into_response())
}
