//! Model providers behind one call: Chat Completions, Anthropic Messages, and the built-in scripted model.

mod anthropic;
mod chat;
mod client;
mod error;
mod reply;
mod request;
mod scripted;

pub use client::{CallOptions, Client, Provider};
pub use error::Error;
pub use reply::{Reply, Sink, read_reply};
pub use request::{CallResult, Image, Message, Request};
