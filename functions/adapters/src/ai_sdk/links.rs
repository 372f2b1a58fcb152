//! The URLs of a chat's files.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
};
use lambda_http::request::RequestContext;
use myelin_domain::id::FileId;
use myelin_http::{ApiError, Result};
use myelin_service::{Principal, Service};
use serde_json::json;

use super::chunk::Chunk;
use crate::request::Client;

pub const FILES_PATH: &str = "/ai-sdk/files/";

/// Makes URLs that a page can put in an `href` or a `src`.
#[derive(Clone)]
pub struct Links {
    base: String,
    pub holder: Principal,
}

impl FromRequestParts<Arc<Service>> for Links {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self> {
        let client = Client::from_request_parts(parts, service).await?;
        let said = |name: &str| {
            parts
                .headers
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let stage = match parts.extensions.get() {
            Some(RequestContext::ApiGatewayV1(context)) => context.path.as_deref(),
            _ => None,
        };
        let stage = stage
            .and_then(|path| path.split_once("/ai-sdk/"))
            .unwrap_or_default()
            .0;
        let scheme = said("x-forwarded-proto").unwrap_or("http");
        let host = said(header::HOST.as_str()).unwrap_or_default();
        Ok(Self {
            base: format!("{scheme}://{host}{stage}{FILES_PATH}"),
            holder: Principal::clone(&client),
        })
    }
}

impl Links {
    pub fn part(&self, file: FileId, filename: String, media_type: String) -> Chunk {
        Chunk::File {
            url: format!("{}{}", self.base, self.holder.link_to(file)),
            media_type,
            provider_metadata: json!({"myelin": {"filename": filename}}),
            filename,
        }
    }
}
