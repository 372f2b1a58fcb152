//! The server inside a sandbox: it runs commands and moves files for one session. It is the same code under
//! bubblewrap, in Docker and in a MicroVM. It isolates nothing itself, so it must never be started on a host.

mod bodies;
mod environment;
mod fence;
mod files;
mod folders;
mod handover;
mod inputs;
mod locking;
mod memory;
mod outputs;
mod printed;
mod processes;
mod proxy;
mod repeats;
mod run;
mod server;
mod state;
mod validate;
mod workspace;

use std::{io, os::fd::AsFd};

use tokio::net::{TcpListener, TcpStream, UnixListener};

/// `--inherit` serves the listening socket that is its standard output, as under bubblewrap. Otherwise it listens on
/// `--host` and `--port` and waits for its secret. `--attached` exits when standard input closes. `--relay` joins
/// standard input and output to a running guest, which is how Docker reaches one that has no network.
pub fn main(arguments: impl Iterator<Item = String>) -> io::Result<()> {
    let arguments: Vec<_> = arguments.collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let value = |flag: &str| {
        arguments
            .iter()
            .skip_while(|argument| *argument != flag)
            .nth(1)
            .map(String::as_str)
    };
    let port: u16 = value("--port")
        .map_or(Ok(myelin_protocol::PORT), str::parse)
        .map_err(io::Error::other)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            if has("--relay") {
                let mut stdio = tokio::io::join(tokio::io::stdin(), tokio::io::stdout());
                tokio::io::copy_bidirectional(
                    &mut stdio,
                    &mut TcpStream::connect(("127.0.0.1", port)).await?,
                )
                .await?;
                std::process::exit(0);
            }
            if has("--attached") {
                std::thread::spawn(|| {
                    std::process::exit(io::copy(&mut io::stdin(), &mut io::sink()).map_or(1, |_| 0))
                });
            }
            processes::take_charge()?;
            folders::make_own()?;
            tokio::spawn(memory::watch());
            if has("--inherit") {
                environment::write_system_files()?;
                let listener = std::os::unix::net::UnixListener::from(
                    io::stdout().as_fd().try_clone_to_owned()?,
                );
                listener.set_nonblocking(true)?;
                return axum::serve(
                    UnixListener::from_std(listener)?,
                    server::router(Some(String::new())),
                )
                .await;
            }
            let listener = TcpListener::bind((value("--host").unwrap_or("0.0.0.0"), port)).await?;
            axum::serve(
                axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true))),
                server::router(None),
            )
            .await
        })
}
