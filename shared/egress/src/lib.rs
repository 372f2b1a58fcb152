//! A session's way out: the proxy that its commands' connections are carried to, and the fetching of
//! pages. All of it runs in the worker, so nothing that the sandbox does can get round it.

mod authority;
mod denial;
mod fetch;
mod hello;
mod markdown;
mod mask;
mod metered;
mod network;
mod proxy;
mod relay;

pub use authority::{Authority, trusted_roots};
pub use fetch::{Content, FETCH_TIME, Page};
pub use network::{Network, Traffic};
