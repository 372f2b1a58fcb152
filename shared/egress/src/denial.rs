//! Why a request or a connection was not carried.

use std::error::Error;

use hyper::StatusCode;
use myelin_domain::{
    hosts::Target,
    text::{causes, clip},
};
use myelin_outbound::Refusal;

const MESSAGE_BYTES: usize = 500;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Denial {
    pub status: StatusCode,
    pub message: String,
}

impl Denial {
    fn new(status: StatusCode, message: &str) -> Self {
        let message = clip(message, MESSAGE_BYTES).replace(char::is_control, " ");
        Self { status, message }
    }

    pub fn forbidden(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message.as_ref())
    }

    pub fn bad_gateway(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, message.as_ref())
    }

    pub fn of_dialling(target: &Target, error: &(dyn Error + 'static)) -> Self {
        let mut chain = std::iter::successors(Some(error), |&error| error.source());
        match chain.find_map(|error| error.downcast_ref::<Refusal>()) {
            Some(refusal) => Self::forbidden(refusal.to_string()),
            None => Self::bad_gateway(format!("{target} could not be reached: {}", causes(error))),
        }
    }
}
