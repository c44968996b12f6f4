//! The platform's network on turmoil's TCP, with connections that can break at any byte.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use ottla_platform::{Listener, Network, Stream};
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};

use crate::trace::{Trace, digest};

/// The share of writes that take only some of their bytes.
const SHORT_WRITES: f64 = 0.1;

/// One host's network. Clones share it.
#[derive(Clone)]
pub struct SimNetwork(Arc<Mutex<State>>);

struct State {
    host: String,
    trace: Trace,
    random: SmallRng,
    break_rate: f64,
    /// By the order of their opening.
    sockets: BTreeMap<u64, TcpStream>,
    opened: u64,
    is_dying: bool,
}

impl SimNetwork {
    pub fn new(host: &str, seed: u64, trace: Trace) -> Self {
        Self(Arc::new(Mutex::new(State {
            host: host.to_owned(),
            trace,
            random: SmallRng::seed_from_u64(seed),
            break_rate: 0.0,
            sockets: BTreeMap::new(),
            opened: 0,
            is_dying: false,
        })))
    }

    /// Makes this share of writes break their connection.
    pub fn set_break_rate(&self, rate: f64) {
        self.0.lock().break_rate = rate;
    }

    /// Leaves the closing of sockets to the [`ProcessSockets`]. A runtime that shuts down drops
    /// its tasks by their ids, which every thread draws from one counter, so that order would
    /// differ from run to run.
    pub fn begin_dying(&self) {
        self.0.lock().is_dying = true;
    }

    pub fn begin_process(&self) -> ProcessSockets {
        self.0.lock().is_dying = false;
        ProcessSockets(self.clone())
    }

    fn adopt(&self, socket: TcpStream) -> io::Result<Box<dyn Stream>> {
        let (local, peer) = (socket.local_addr()?, socket.peer_addr()?);
        let mut state = self.0.lock();
        state.opened += 1;
        let id = state.opened;
        state.sockets.insert(id, socket);
        state.record(id, format!("joins {local} to {peer}"));
        Ok(Box::new(SimStream { network: self.clone(), id, local, peer }))
    }
}

/// Closes all of a host's sockets when it is dropped, as a kernel does when a process ends.
pub struct ProcessSockets(SimNetwork);

impl Drop for ProcessSockets {
    fn drop(&mut self) {
        self.0.0.lock().sockets.clear();
    }
}

impl State {
    fn socket(&mut self, id: u64) -> io::Result<Pin<&mut TcpStream>> {
        self.sockets.get_mut(&id).map(Pin::new).ok_or(ErrorKind::ConnectionReset.into())
    }

    fn record(&self, id: u64, event: String) {
        self.trace.record(&self.host, format_args!("socket {id} {event}"));
    }
}

impl Network for SimNetwork {
    fn resolve<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(vec![SocketAddr::new(turmoil::lookup(host), port)]) })
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            if address.is_ipv6() {
                return Err(ErrorKind::AddrNotAvailable.into());
            }
            let socket = TcpListener::bind(address).await?;
            Ok(Box::new(SimListener { network: self.clone(), socket }) as _)
        })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move { self.adopt(TcpStream::connect(address).await?) })
    }
}

struct SimListener {
    network: SimNetwork,
    socket: TcpListener,
}

impl Listener for SimListener {
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move { self.network.adopt(self.socket.accept().await?.0) })
    }

    fn local_address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

struct SimStream {
    network: SimNetwork,
    id: u64,
    local: SocketAddr,
    peer: SocketAddr,
}

impl Stream for SimStream {
    fn local_address(&self) -> io::Result<SocketAddr> {
        Ok(self.local)
    }

    fn peer_address(&self) -> io::Result<SocketAddr> {
        Ok(self.peer)
    }
}

impl AsyncRead for SimStream {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut state, before) = (self.network.0.lock(), buffer.filled().len());
        ready!(state.socket(self.id)?.poll_read(cx, buffer))?;
        state.record(self.id, format!("reads {} bytes", buffer.filled().len() - before));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SimStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let state = &mut *self.network.0.lock();
        let breaks = state.random.random_bool(state.break_rate);
        if !bytes.is_empty() && (breaks || state.random.random_bool(SHORT_WRITES)) {
            bytes = &bytes[..state.random.random_range(1..=bytes.len())];
        }
        let written = ready!(state.socket(self.id)?.poll_write(cx, bytes))?;
        state.record(self.id, format!("writes {}", digest(&bytes[..written])));
        if breaks {
            state.record(self.id, "breaks".into());
            state.sockets.remove(&self.id);
            return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
        }
        Poll::Ready(Ok(written))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let pieces: Vec<&[u8]> = pieces.iter().map(|piece| &**piece).collect();
        self.poll_write(cx, &pieces.concat())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().socket(self.id)?.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.network.0.lock().socket(self.id)?.poll_shutdown(cx)
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        let mut state = self.network.0.lock();
        if !state.is_dying {
            state.sockets.remove(&self.id);
        }
    }
}
