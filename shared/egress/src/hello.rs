//! The first bytes that a command sends through a tunnel. Many sites share an address, so the name in
//! a TLS hello decides which of them is reached.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt};

const TLS_HANDSHAKE: u8 = 0x16;

/// Gives the bytes that it read, and the name in them. A hello that cannot be read is an error.
pub(crate) async fn read_hello(
    source: &mut (impl AsyncRead + Unpin),
) -> io::Result<(Vec<u8>, Option<String>)> {
    let mut bytes = Vec::with_capacity(4096);
    let mut acceptor = Acceptor::default();
    loop {
        let seen = bytes.len();
        let count = source.read_buf(&mut bytes).await?;
        if bytes.first() != Some(&TLS_HANDSHAKE) {
            return Ok((bytes, None));
        }
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut unread = &bytes[seen..];
        while !unread.is_empty() {
            acceptor.read_tls(&mut unread)?;
            if let Some(accepted) = acceptor
                .accept()
                .map_err(|(error, _)| io::Error::other(error))?
            {
                let name = accepted.client_hello().server_name().map(str::to_owned);
                return Ok((bytes, name));
            }
        }
    }
}
