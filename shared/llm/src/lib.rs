//! Model providers behind one call: three wire formats, and the built-in scripted model.

mod anthropic;
mod chat;
mod client;
mod document;
mod error;
mod fields;
mod gather;
mod reply;
mod request;
mod responses;
mod scripted;
mod sign;
mod stream;
mod surrogates;

pub use client::{CallOptions, Client, Provider};
pub use error::Error;
pub use reply::{Reply, Sink};
pub use request::{CallResult, Inline, Message, Request};
pub use stream::read_reply;
