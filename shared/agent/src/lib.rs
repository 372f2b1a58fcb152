//! The agent's loop. It knows no store and no HTTP API: all that it remembers is in the fold that
//! its `Host` keeps, so any worker can take a turn up where another left it.

mod advice;
mod agent;
mod answer;
mod calls;
mod compact;
mod desk;
mod host;

mod interrupt;
pub mod mcp;
pub mod media;
mod notes;
mod output;
mod prompt;
mod rations;
mod reply;
mod results;
mod sample;
mod shown;
mod streamed;
mod sub_agents;
#[cfg(test)]
mod testing;
mod tokens;
mod tool_schema;
mod toolbox;
pub mod transcript;
mod turn;
mod waits;
mod web;
mod workspace;

pub use agent::Agent;
pub use answer::Completion;
pub use desk::SharedDesk;
pub use host::{Host, Outlet, StepKind};
pub use interrupt::{Halt, Interrupt};
pub use rations::Rations;
pub use shown::Shown;
pub use toolbox::Toolbox;
pub use workspace::describe_ending;
