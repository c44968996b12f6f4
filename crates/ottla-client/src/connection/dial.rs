//! From `host:port` to a stream.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ottla_platform::{Network, Stream};
use tokio::time::timeout;

use crate::Error;

/// Connects to the first of the host's addresses that answers. The lookup and each attempt may
/// take `patience`.
pub async fn dial(
    network: &dyn Network,
    address: &str,
    patience: Duration,
) -> Result<Box<dyn Stream>, Error> {
    let (host, port) = split(address).ok_or_else(|| Error::BadAddress(address.to_owned()))?;
    let attempts = async {
        let mut failure = io::Error::new(io::ErrorKind::NotFound, "the host has no address");
        for candidate in timeout(patience, network.resolve(host, port)).await?? {
            match timeout(patience, network.connect(candidate)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => failure = error,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(failure)
    };
    let failed = |cause| Error::Connect { address: address.to_owned(), cause: Arc::new(cause) };
    attempts.await.map_err(failed)
}

fn split(address: &str) -> Option<(&str, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    (!host.is_empty()).then_some((host, port.parse().ok()?))
}
