//! dynoxide, a DynamoDB on SQLite, behind the real SDK. Its own HTTP server checks no signature, so it is never used:
//! the SDK's connector calls it directly, and where processes share it, a port that demands a secret.

mod engine;
mod expiry;
mod files;
mod in_process;
mod shared;

pub use engine::{Reply, TABLE};
pub use expiry::remove_expired;
pub use in_process::{InProcess, client, response};
pub use shared::Dynamo;
