//! What connections show of the health of a group's members: it tells a consumer that is slow from
//! one that has crashed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ottla_coordinator::groups::{Caller, Witness};
use ottla_platform::{Clock, Instant};
use ottla_protocol::{ApiKey, RequestHeader};
use parking_lot::Mutex;

/// A connection reports its fetches no more often, so that a busy one does not pay for each.
const FETCH_RESOLUTION: Duration = Duration::from_millis(100);

/// A member that has died is noticed within the longest session that Kafka allows by default.
const SHARING_REMEMBERED: Duration = Duration::from_secs(30 * 60);

/// At least this many of the latest are remembered, and at most twice as many.
const REMEMBERED: usize = 16 << 10;

/// All of a node's connections.
pub struct Peers {
    clock: Arc<dyn Clock>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    last_connection: u64,
    open: BTreeSet<u64>,
    /// By the hash of client id and host, as a client id may be long.
    fetches: Latest,
}

#[derive(Default)]
struct Latest {
    newer: BTreeMap<u64, Fetch>,
    older: BTreeMap<u64, Fetch>,
}

#[derive(Clone, Copy)]
struct Fetch {
    at: Instant,
    connection: u64,
    /// When two open connections last fetched under this id and host, as librdkafka's consumers
    /// do by default. Whose fetch it was cannot be told then.
    shared_at: Option<Instant>,
}

impl Seen {
    fn note_fetch(&mut self, key: u64, connection: u64, at: Instant) {
        let shared_at = self.fetches.get(key).and_then(|last| {
            let is_shared = last.connection != connection && self.open.contains(&last.connection);
            if is_shared {
                Some(at)
            } else {
                last.shared_at.filter(|then| at - *then < SHARING_REMEMBERED)
            }
        });
        self.fetches.note(key, Fetch { at, connection, shared_at });
    }
}

impl Latest {
    fn note(&mut self, key: u64, fetch: Fetch) {
        self.newer.insert(key, fetch);
        if self.newer.len() >= REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
    }

    fn get(&self, key: u64) -> Option<Fetch> {
        self.newer.get(&key).or(self.older.get(&key)).copied()
    }
}

fn client_key(client_id: &str, host: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((client_id, host))
}

impl Peers {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, seen: Mutex::default() }
    }

    pub fn connect(self: &Arc<Self>, address: SocketAddr) -> Peer {
        let mut seen = self.seen.lock();
        seen.last_connection += 1;
        let connection = seen.last_connection;
        seen.open.insert(connection);
        let host = format!("/{}", address.ip().to_canonical());
        Peer { peers: self.clone(), connection, host, client_id: String::new(), fetched_at: None }
    }
}

impl Witness for Peers {
    fn is_open(&self, connection: u64) -> bool {
        self.seen.lock().open.contains(&connection)
    }

    fn last_fetch(&self, client_id: &str, host: &str) -> Option<Instant> {
        let fetch = self.seen.lock().fetches.get(client_key(client_id, host))?;
        fetch.shared_at.is_none().then_some(fetch.at)
    }
}

/// The far end of one connection, which is open until this is dropped.
pub struct Peer {
    peers: Arc<Peers>,
    connection: u64,
    host: String,
    /// From the latest request: a copy, so that its frame can go.
    client_id: String,
    fetched_at: Option<Instant>,
}

impl Peer {
    pub fn observe(&mut self, header: &RequestHeader) {
        let client_id = header.client_id.as_deref().unwrap_or_default();
        if self.client_id != client_id {
            (self.client_id, self.fetched_at) = (client_id.to_owned(), None);
        }
        if header.api_key == ApiKey::Fetch {
            let now = self.peers.clock.now();
            if self.fetched_at.is_none_or(|last| now >= last + FETCH_RESOLUTION) {
                self.fetched_at = Some(now);
                let key = client_key(client_id, &self.host);
                self.peers.seen.lock().note_fetch(key, self.connection, now);
            }
        }
    }

    pub fn caller(&self) -> Caller<'_> {
        Caller { client_id: &self.client_id, host: &self.host, connection: self.connection }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.peers.seen.lock().open.remove(&self.connection);
    }
}

#[cfg(test)]
mod tests {
    use ottla_platform::Platform;
    use ottla_protocol::StrBytes;

    use super::*;

    fn request(api_key: ApiKey, client_id: &str) -> RequestHeader {
        let client_id = Some(StrBytes::from_string(client_id.to_owned()));
        RequestHeader { api_key, api_version: 4, correlation_id: 0, client_id }
    }

    fn peers() -> Arc<Peers> {
        Arc::new(Peers::new(Platform::real().clock))
    }

    #[test]
    fn a_fetch_is_remembered_by_client_and_host_after_its_connection_has_closed() {
        let peers = peers();
        let mut peer = peers.connect("[::ffff:10.0.0.7]:4000".parse().unwrap());
        let connection = peer.caller().connection;
        peer.observe(&request(ApiKey::Heartbeat, "billing"));
        assert_eq!(peers.last_fetch("billing", "/10.0.0.7"), None);
        peer.observe(&request(ApiKey::Fetch, "billing"));
        assert!(peers.is_open(connection));

        drop(peer);
        assert!(!peers.is_open(connection));
        assert!(peers.last_fetch("billing", "/10.0.0.7").is_some());
        assert_eq!(peers.last_fetch("billing", "/10.0.0.8"), None);
    }

    #[test]
    fn one_consumers_fetch_is_not_taken_for_that_of_another_with_the_same_id() {
        let peers = peers();
        let fetch = |port: u16| {
            let mut peer = peers.connect(([10, 0, 0, 7], port).into());
            peer.observe(&request(ApiKey::Fetch, "rdkafka"));
            peer
        };
        drop(fetch(4000));
        let reconnected = fetch(4001);
        assert!(peers.last_fetch("rdkafka", "/10.0.0.7").is_some());

        let _survivor = fetch(4002);
        drop(reconnected);
        assert_eq!(peers.last_fetch("rdkafka", "/10.0.0.7"), None);
    }

    #[test]
    fn a_client_that_keeps_changing_its_id_pushes_out_only_the_oldest() {
        let peers = peers();
        let mut peer = peers.connect("10.0.0.7:4000".parse().unwrap());
        (0..2 * REMEMBERED).for_each(|id| peer.observe(&request(ApiKey::Fetch, &id.to_string())));
        assert_eq!(peers.last_fetch("0", "/10.0.0.7"), None);
        assert!(peers.last_fetch(&REMEMBERED.to_string(), "/10.0.0.7").is_some());
    }
}
