//! The headers that tenants have Myelin send.

use axum::http::{HeaderName, HeaderValue};
use myelin_domain::{limits::HEADER_BYTES, rules::check};

const SET_BY_MYELIN: [&str; 4] = ["connection", "content-length", "host", "transfer-encoding"];

/// `reserved` are further names that may not be set, in lower case.
pub(crate) fn check_name(name: &str, reserved: &[&str]) -> garde::Result {
    check(
        name.len() <= 128 && name.parse::<HeaderName>().is_ok(),
        || format!("{name:?} is not a header's name"),
    )?;
    let mut taken = SET_BY_MYELIN.iter().chain(reserved);
    check(!taken.any(|taken| name.eq_ignore_ascii_case(taken)), || {
        format!("{name} is set by Myelin itself")
    })
}

pub(crate) fn is_value(value: &str) -> bool {
    value.len() <= HEADER_BYTES && value.parse::<HeaderValue>().is_ok()
}
