//! The agent's loop. It knows no store and no HTTP API: all that it remembers is in the fold that
//! its `Host` keeps, so any worker can take a turn up where another left it.

mod agent;
mod calls;
mod compact;
mod host;
mod images;
mod interrupt;
pub mod mcp;
mod notes;
mod output;
mod prompt;
mod reply;
mod sample;
#[cfg(test)]
mod testing;
mod tokens;
mod toolbox;
pub mod transcript;
mod turn;
mod workspace;

pub use agent::Agent;
pub use host::{Host, StepKind};
pub use images::Images;
pub use interrupt::{Halt, Interrupt};
pub use toolbox::Toolbox;
