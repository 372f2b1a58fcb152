//! Lists: `limit`, an opaque `cursor`, and a budget of bytes.

use std::{fmt::Display, str::FromStr};

use axum::{
    extract::FromRequestParts,
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use myelin_domain::{
    limits::{DEFAULT_PAGE_ITEMS, PAGE_BYTES, PAGE_ITEMS},
    to_json,
};
use myelin_service::{Doc, DocCursor, Error, Service};
use serde::Serialize;
use utoipa::{IntoParams, ToSchema};

use crate::{ApiError, Params, Result};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageParams {
    /// A page can hold fewer, when its items are large.
    #[param(minimum = 1, maximum = 100, default = 20)]
    pub limit: Option<u32>,
    /// `meta.next_cursor` of the page before.
    pub cursor: Option<String>,
}

/// The shape of a list, for the document. `Paging` writes it.
#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub meta: PageMeta,
}

#[derive(Serialize, ToSchema)]
pub struct PageMeta {
    /// Null on the last page.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

/// The request for a page, and the page as it fills.
pub struct Paging {
    pub limit: usize,
    cursor: Option<String>,
    items: Vec<String>,
    bytes: usize,
    last: String,
    next: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let params = Params::of(parts);
        let expected = format!("a whole number from 1 to {PAGE_ITEMS}");
        let limit = params
            .parse("limit", &expected)?
            .unwrap_or(DEFAULT_PAGE_ITEMS);
        if !(1..=PAGE_ITEMS).contains(&limit) {
            return Err(Error::invalid("limit", format!("must be {expected}")).into());
        }
        let cursor = params
            .get("cursor")
            .filter(|cursor| !cursor.is_empty())
            .map(str::to_owned);
        Ok(Self {
            limit,
            cursor,
            items: Vec::new(),
            bytes: 0,
            last: String::new(),
            next: None,
        })
    }
}

impl Paging {
    pub fn after<C: FromStr>(&self) -> Result<Option<C>> {
        let parse = |cursor: &String| {
            String::from_utf8(URL_SAFE_NO_PAD.decode(cursor).ok()?)
                .ok()?
                .parse()
                .ok()
        };
        let invalid = || {
            Error::invalid(
                "cursor",
                "must be the meta.next_cursor of an earlier page of this list",
            )
        };
        Ok(self
            .cursor
            .as_ref()
            .map(|cursor| parse(cursor).ok_or_else(invalid))
            .transpose()?)
    }

    /// Adds an item, or finds the page full and returns false.
    pub fn push(&mut self, position: impl Display, item: &impl Serialize) -> bool {
        let json = (self.items.len() < self.limit).then(|| to_json(item));
        let Some(json) =
            json.filter(|json| self.items.is_empty() || self.bytes + json.len() <= PAGE_BYTES)
        else {
            self.next = Some(self.last.clone());
            return false;
        };
        self.bytes += json.len();
        self.last = position.to_string();
        self.items.push(json);
        true
    }

    /// Says where the list goes on, unless the page ended earlier than that.
    pub fn continues_after(&mut self, position: Option<impl Display>) {
        self.next = self
            .next
            .take()
            .or(position.map(|position| position.to_string()));
    }

    /// A page of documents, newest first.
    pub async fn docs<D: Doc, T: Serialize>(
        self,
        service: &Service,
        owner: D::Owner,
        show: impl Fn(D) -> T,
    ) -> Result<Self> {
        let docs = service
            .list::<D>(owner, self.after()?, self.limit + 1)
            .await?;
        Ok(self.filled(docs.into_iter().map(|doc| (DocCursor::at(&doc), show(doc)))))
    }

    /// Give one more than the limit, if there are that many, each with its position.
    pub fn filled(
        mut self,
        items: impl IntoIterator<Item = (impl Display, impl Serialize)>,
    ) -> Self {
        for (position, item) in items {
            if !self.push(position, &item) {
                break;
            }
        }
        self
    }
}

impl IntoResponse for Paging {
    fn into_response(self) -> Response {
        let meta = PageMeta {
            next_cursor: self.next.map(|position| URL_SAFE_NO_PAD.encode(position)),
        };
        let body = format!(
            r#"{{"items":[{}],"meta":{}}}"#,
            self.items.join(","),
            to_json(&meta)
        );
        ([(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}
