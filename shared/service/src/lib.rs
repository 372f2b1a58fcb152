//! The rules of sessions and resources, each written once for both APIs, the worker and the sweeper.
//! The store is private to this crate.

mod answer;
mod auth;
mod cache;
mod calls;
mod cancel;
mod claim;
mod config;
mod credentials;
mod error;
mod feed;
mod files;
mod folding;
mod follow;
mod fork;
mod history;
pub mod lambda;
mod lease;
mod live;
mod mcp_servers;
mod message;
mod open_streams;
mod pace;
mod pending;
mod permits;
mod principal;
mod projects;
mod resources;
mod send;
mod sequel;
mod service;
mod sessions;
mod settle;
mod signals;
mod skills;
mod start;
mod sweep;
mod tail;
pub mod telemetry;
mod unclaimed;
mod watchdog;
mod webhooks;
mod workspaces;

pub use answer::Answered;
pub use auth::NewToken;
pub use claim::{Claim, TurnContext};
pub use error::{Error, Result};
pub use files::{Download, PendingUpload};
pub use follow::{Batch, Closed, Follow, Follower};
pub use fork::Fork;
pub use history::{EventQuery, Order};
pub use lease::{Lease, LeaseLost, Release, StateChange};
pub use live::{Here, Run, Runner};

pub use message::{Idempotency, Message};
pub use myelin_store::{Deployment, Doc, DocCursor, Error as StoreError, ListCursor, Session};
pub use permits::StreamPermit;
pub use principal::Principal;
pub use projects::Reach;
pub use send::{Accepted, Sent, Standing};
pub use service::{Parts, Service};
pub use settle::Settlement;

pub use sweep::Sweep;
pub use webhooks::DueDelivery;
