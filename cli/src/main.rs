//! The `myelin` command: a whole server in one process, and a client of any deployment.

mod agents;
mod api;
mod args;
mod chat;
mod commands;
mod config_file;
mod events;
mod exit;
mod openapi;
mod output;
mod schedules;
mod serve;
mod transfer;
mod users;
mod verify;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// A turn is mostly small allocations, in the SDK and in the embedded database.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // The sandbox runs this same binary as its guest, so that an installed `myelin` needs no other file.
    let outcome = if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == "guest")
    {
        myelin_guest::main(std::env::args().skip(2)).map_err(Into::into)
    } else {
        let cli = args::Cli::parse();
        // One thread: the work is waiting, the database has a thread of its own, and more would only wake each other.
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Into::into)
            .and_then(|runtime| {
                let outcome = runtime.block_on(commands::run(cli));
                runtime.shutdown_background();
                outcome
            })
    };
    outcome.map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS)
}
