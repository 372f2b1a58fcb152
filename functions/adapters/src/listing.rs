//! A page of one of the vendors' lists, as it fills.

use myelin_domain::limits::{DEFAULT_PAGE_ITEMS, PAGE_BYTES};
use myelin_http::{Params, Result};
use myelin_service::{Error, Order};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

pub struct Listing {
    pub limit: usize,
    pub data: Vec<Box<RawValue>>,
    pub first: Option<String>,
    pub last: Option<String>,
    pub has_more: bool,
    bytes: usize,
}

impl Listing {
    /// A higher limit than `most` gives a shorter page, and the client reads on.
    pub fn new(params: &Params, most: usize) -> Result<Self> {
        let limit: Option<std::num::NonZeroUsize> =
            params.parse("limit", "a whole number from 1")?;
        Ok(Self::of(
            limit.map_or(DEFAULT_PAGE_ITEMS, usize::from).min(most),
        ))
    }

    pub fn of(limit: usize) -> Self {
        Self {
            limit,
            data: Vec::new(),
            first: None,
            last: None,
            has_more: false,
            bytes: 0,
        }
    }

    /// Adds an item, or finds the page full and returns false.
    pub fn push(&mut self, position: impl ToString, item: &impl Serialize) -> bool {
        let json = to_raw_value(item).expect("our types always serialise");
        self.bytes += json.get().len();
        self.has_more =
            self.data.len() == self.limit || (self.bytes > PAGE_BYTES && !self.data.is_empty());
        if !self.has_more {
            self.last = Some(position.to_string());
            self.first = self.first.take().or(self.last.clone());
            self.data.push(json);
        }
        !self.has_more
    }
}

pub fn order(params: &Params, usual: Order) -> Result<Order> {
    match params.get("order") {
        None => Ok(usual),
        Some("asc") => Ok(Order::OldestFirst),
        Some("desc") => Ok(Order::NewestFirst),
        Some(_) => Err(Error::invalid("order", "must be asc or desc").into()),
    }
}
