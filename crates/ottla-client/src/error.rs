//! What can go wrong.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ottla_protocol::{DecodeError, EncodeError, FrameError, ResponseError, VersionRange};

/// Why a connection could not be opened, or a request got no response. An error code inside a
/// response is not one of these.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is not a host and a port.
    #[error("{0:?} is not an address of the form host:port")]
    BadAddress(String),
    /// The host has no address, or none of its addresses took the connection.
    #[error("cannot connect to {address}: {cause}")]
    Connect {
        /// The address as it was given.
        address: String,
        /// Why the last attempt failed.
        cause: Arc<io::Error>,
    },
    /// The broker would not say which versions it speaks.
    #[error("the broker refused to list its API versions: {0}")]
    Negotiation(ResponseError),
    /// The broker does not serve the API in any version that we know. Nothing was sent.
    #[error("the broker serves {api} in none of the versions {} to {}", ours.min, ours.max)]
    Unsupported {
        /// The API's name.
        api: String,
        /// The versions that we know.
        ours: VersionRange,
    },
    /// The request does not fit the version. Nothing was sent.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The response cannot be read.
    #[error("cannot read the broker's response: {0}")]
    Decode(#[from] DecodeError),
    /// The connection has ended. The broker may or may not have carried out the request.
    #[error("the connection to {address} has ended: {reason}")]
    Closed {
        /// The address as it was given.
        address: String,
        /// What ended it.
        reason: CloseReason,
    },
}

/// What ended a connection.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// The broker closed it, which is also how Kafka refuses a request that it cannot parse.
    #[error("the broker closed it")]
    ByBroker,
    /// Its task was stopped, as happens when the runtime shuts down.
    #[error("the client stopped")]
    ByClient,
    /// A request was not written, or not answered, in time.
    #[error("a request took more than {0:?}")]
    TimedOut(Duration),
    /// A response came that does not belong to the oldest open request.
    #[error("the broker sent a response out of turn")]
    OutOfTurn,
    /// Reading failed, or what came is not a frame.
    #[error("cannot read: {0}")]
    Read(Arc<FrameError>),
    /// Writing failed.
    #[error("cannot write: {0}")]
    Write(Arc<io::Error>),
}
