//! A connection that counts against the turn's traffic, and breaks when that is used up.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use myelin_tunnel::Io;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::Network;

pub(crate) struct Metered {
    pub connection: Box<dyn Io>,
    pub network: Arc<Network>,
}

impl Metered {
    fn spend(&self, bytes: usize) -> io::Result<()> {
        let spent = self.network.spend(bytes);
        spent
            .inspect_err(|denial| self.network.note(denial))
            .map_err(io::Error::other)
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.connection).poll_read(context, buffer))?;
        let spent = self.spend(buffer.filled().len() - before);
        Poll::Ready(spent.inspect_err(|_| buffer.set_filled(before)))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.connection).poll_write(context, bytes))?;
        Poll::Ready(self.spend(written).map(|()| written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(context)
    }
}
