//! TCP.

use std::io;
use std::net::SocketAddr;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Network: Send + Sync {
    /// The addresses of a host name or of an address literal.
    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;

    /// Listens on one address. The unspecified IPv6 address takes IPv4 connections too.
    fn listen(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Listener>>>;

    /// How many sockets and files together the process may have open.
    fn descriptor_limit(&self) -> usize {
        usize::MAX
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;
}

pub trait Listener: Send + Sync {
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Stream>>>;

    fn local_address(&self) -> io::Result<SocketAddr>;
}

/// A connection, with Nagle's delay turned off.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {
    fn local_address(&self) -> io::Result<SocketAddr>;

    fn peer_address(&self) -> io::Result<SocketAddr>;
}
