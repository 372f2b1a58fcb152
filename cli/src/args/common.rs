//! The arguments that resources share.

use clap::Subcommand;

#[derive(clap::Args)]
#[group(skip)]
pub struct List {
    /// The most to show; 0 shows all
    #[arg(long, default_value_t = 50)]
    pub limit: usize,
}

/// What every resource has.
#[derive(Subcommand)]
pub enum Common {
    /// Show one
    Get { id: String },
    /// Delete one or more
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
    },
}
