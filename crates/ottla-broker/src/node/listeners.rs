//! Opening the listeners, and taking their connections.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ottla_platform::{Listener, Platform};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::NodeError;
use crate::broker::Broker;
use crate::connection;

const RETRY_ACCEPT: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(60);

/// A store keeps up to 128 sealed files open, and a few that it is writing.
const DESCRIPTORS_PER_DIRECTORY: usize = 160;

/// One entry of `listeners`, with the addresses that it got.
#[derive(Clone, Debug)]
pub struct BoundListener {
    pub settings: ottla_config::Listener,
    /// Never empty, and all with the same port.
    pub addresses: Vec<SocketAddr>,
}

impl BoundListener {
    pub fn port(&self) -> u16 {
        self.addresses[0].port()
    }
}

impl std::fmt::Display for BoundListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&describe(&self.settings, self.port()))
    }
}

pub async fn bind(
    platform: &Platform,
    settings: &ottla_config::Listener,
) -> Result<(BoundListener, Vec<Box<dyn Listener>>), NodeError> {
    let bound = async {
        let sockets = match settings.host.as_deref() {
            // The IPv6 wildcard takes both kinds, on a machine that has IPv6.
            None => {
                match bind_each(platform, [Ipv6Addr::UNSPECIFIED.into()], settings.port).await {
                    Err(error) if is_absent(&error) => {
                        bind_each(platform, [Ipv4Addr::UNSPECIFIED.into()], settings.port).await?
                    }
                    sockets => sockets?,
                }
            }
            // A client may resolve it to either, whatever this machine's hosts file says.
            Some(host) if host.eq_ignore_ascii_case("localhost") => {
                let loopback = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
                bind_each(platform, loopback, settings.port).await?
            }
            Some(host) => {
                let addresses = platform.network.resolve(host, settings.port).await?;
                let ips: std::collections::BTreeSet<_> =
                    addresses.iter().map(SocketAddr::ip).collect();
                bind_each(platform, ips, settings.port).await?
            }
        };
        let addresses =
            sockets.iter().map(|socket| socket.local_address()).collect::<io::Result<_>>()?;
        Ok((BoundListener { settings: settings.clone(), addresses }, sockets))
    };
    bound
        .await
        .map_err(|error| NodeError::Listen { address: describe(settings, settings.port), error })
}

/// Binds those of `ips` that this machine has, which must be at least one.
async fn bind_each(
    platform: &Platform,
    ips: impl IntoIterator<Item = IpAddr>,
    mut port: u16,
) -> io::Result<Vec<Box<dyn Listener>>> {
    let (mut sockets, mut absent) = (Vec::new(), ErrorKind::AddrNotAvailable.into());
    for ip in ips {
        match platform.network.listen(SocketAddr::new(ip, port)).await {
            Ok(socket) => {
                port = socket.local_address()?.port();
                sockets.push(socket);
            }
            Err(error) if is_absent(&error) => absent = error,
            Err(error) => return Err(error),
        }
    }
    if sockets.is_empty() { Err(absent) } else { Ok(sockets) }
}

/// Whether the address, or its whole family, does not exist here.
fn is_absent(error: &io::Error) -> bool {
    !matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied)
}

fn describe(settings: &ottla_config::Listener, port: u16) -> String {
    match settings.host.as_deref().unwrap_or_default() {
        host if host.contains(':') => format!("{}://[{host}]:{port}", settings.name),
        host => format!("{}://{host}:{port}", settings.name),
    }
}

/// One permit for each connection that leaves the stores the descriptors that they need.
pub fn connection_permits(platform: &Platform, directories: usize) -> Arc<Semaphore> {
    let limit = platform.network.descriptor_limit().min(Semaphore::MAX_PERMITS);
    let reserved = (directories + 1) * DESCRIPTORS_PER_DIRECTORY;
    Arc::new(Semaphore::new(limit - reserved.min(limit * 3 / 4)))
}

/// Serves until it is dropped, which ends its connections too.
pub async fn accept(
    broker: Arc<Broker>,
    listener: BoundListener,
    socket: Box<dyn Listener>,
    permits: Arc<Semaphore>,
) {
    let mut connections = JoinSet::new();
    let mut quiet_until = broker.platform.clock.now();
    loop {
        let accepted = tokio::select! {
            biased;
            Some(ended) = connections.join_next() => {
                ended.expect("a connection panicked");
                continue;
            }
            accepted = socket.accept() => accepted,
        };
        let cause = match (accepted, permits.clone().try_acquire_owned()) {
            (Ok(stream), Ok(permit)) => {
                let (broker, settings) = (broker.clone(), listener.settings.clone());
                connections.spawn(async move {
                    connection::serve(broker, settings, stream).await;
                    drop(permit);
                });
                continue;
            }
            (Ok(_), Err(_)) => "the limit on open files (ulimit -n) allows no more".to_owned(),
            (Err(error), _) => {
                tokio::time::sleep(RETRY_ACCEPT).await;
                error.to_string()
            }
        };
        let now = broker.platform.clock.now();
        if now >= quiet_until {
            tracing::warn!("refusing connections on {listener}: {cause}");
            quiet_until = now + WARN_EVERY;
        }
    }
}
