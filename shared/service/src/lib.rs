//! The rules of sessions and resources, each written once for both APIs, the worker and the sweeper.
//! The store is private to this crate.

mod agents;
mod answer;
mod auth;
mod cache;
mod calls;
mod cancel;
mod claim;
mod config;
mod create;
mod credentials;
mod erase;
mod error;
mod feed;
mod files;
mod firing;
mod folding;
mod follow;
mod fork;
mod history;
pub mod lambda;
mod lease;
mod listing;
mod live;
mod mcp_servers;
mod message;
mod notes;
mod open_streams;
mod pace;
mod pending;
mod permits;
mod principal;
mod projects;
mod resources;
mod retention;
mod schedules;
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
mod traces;
mod unclaimed;
mod uploads;
mod usage;
mod watchdog;
mod webhooks;
mod workspaces;

pub use answer::Answered;
pub use auth::NewToken;
pub use claim::{Claim, TurnContext};
pub use create::{ChosenAgent, NewSession};
pub use error::{Error, Result};
pub use files::Download;
pub use follow::{Batch, Closed, Follow, Follower};
pub use fork::Fork;
pub use history::{EventQuery, Order};
pub use lease::{Lease, LeaseLost, Release, StateChange};
pub use listing::SessionFilter;
pub use live::{Here, Run, Runner};
pub use notes::require_version;
pub use schedules::{NewSchedule, ScheduleEdit};
pub use uploads::PendingUpload;

pub use message::{Idempotency, Message};
pub use myelin_store::{
    Deployment, Doc, DocCursor, Error as StoreError, ListCursor, Rank, Session,
};
pub use permits::StreamPermit;
pub use principal::Principal;
pub use projects::Reach;
pub use send::{Accepted, Sent, Standing};
pub use service::{Parts, Service};
pub use settle::Settlement;

pub use sweep::Sweep;
pub use webhooks::DueDelivery;
