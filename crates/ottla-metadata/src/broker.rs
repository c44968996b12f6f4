//! A broker, as it last registered.

use std::collections::BTreeMap;

use ottla_records::{DirectoryId, NodeId};
use serde::{Deserialize, Serialize};

/// One run of one broker. No two registrations in a cluster share an epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BrokerEpoch(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    pub rack: Option<String>,
    /// By listener name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// The log directories that it has online.
    pub directories: Vec<DirectoryId>,
    /// A fenced broker leads nothing, gets no new replicas unless asked for by id, and is hidden
    /// from clients.
    pub fenced: bool,
}

/// Where clients are told to find a listener.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// `None` for a wildcard listener without an advertised address.
    pub host: Option<String>,
    pub port: u16,
}
