//! The grammar for agents, users, notes and schedules.

use std::path::PathBuf;

use clap::Subcommand;

use super::common::{Common, List};

#[derive(Subcommand)]
pub enum Agents {
    /// Newest first
    List(List),
    /// Make an agent what a TOML file says, creating it if need be
    Apply { file: PathBuf },
    /// Show an agent's versions
    Versions {
        id: String,
        #[command(flatten)]
        list: List,
    },
    /// Make a new version with the settings of an earlier one
    Rollback { id: String, version: u32 },
    #[command(flatten)]
    Common(Common),
}

#[derive(Subcommand)]
pub enum Users {
    /// A month's users, the most tokens first
    List {
        /// As YYYY-MM [default: this month]
        #[arg(long)]
        month: Option<String>,
        #[command(flatten)]
        list: List,
    },
    /// Write all that is held on a user into a new or empty folder
    Export { user: String, folder: PathBuf },
    /// Erase a user's sessions, files, notes and schedules, and wait until that is done
    Erase { user: String },
    /// Make a metadata key's value the user of each session that has it, and of its files
    Adopt {
        key: String,
        /// Only count what would be adopted
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum Notes {
    /// The last written first
    List(List),
    /// Show one
    Get { name: String },
    /// Write one, from standard input
    Put { name: String },
    /// Delete one
    Delete { name: String },
}

#[derive(Subcommand)]
pub enum Schedules {
    /// Newest first
    List {
        #[arg(long)]
        user: Option<String>,
        #[command(flatten)]
        list: List,
    },
    /// Send a message at set times
    Create {
        content: String,
        /// Five fields, such as '30 2 * * *'
        #[arg(long)]
        cron: String,
        #[arg(long, value_name = "ID", required_unless_present = "session")]
        agent: Option<String>,
        /// An IANA zone [default: UTC]
        #[arg(long)]
        timezone: Option<String>,
        #[arg(long)]
        user: Option<String>,
        /// Queue it on this session, and make no new one
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
    /// Stop firing one
    Pause { id: String },
    /// Go on firing one, from now
    Resume { id: String },
    /// Fire one now
    Run { id: String },
    /// Show recent runs
    Runs {
        id: String,
        #[command(flatten)]
        list: List,
    },
    #[command(flatten)]
    Common(Common),
}
