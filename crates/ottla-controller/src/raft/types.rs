//! The types that openraft is built with. Their encoding is part of the format on disk.

use std::collections::BTreeMap;
use std::fmt;

use bytes::Bytes;
use openraft::TokioRuntime;
use openraft::type_config::alias;
use openraft_rt::deterministic_rng::DeterministicRng;
use ottla_metadata::{DecodeError, Endpoint, FormatLevel, Record};
use ottla_platform::Platform;
use ottla_records::DirectoryId;
use serde::{Deserialize, Serialize};

type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(pub Types: D = Change, R = (), Node = Voter, AsyncRuntime = Runtime);

pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;
pub type Snapshot = alias::SnapshotOf<Types, Bytes>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub type Vote = alias::VoteOf<Types>;
/// One term of one leader.
pub type Term = alias::CommittedLeaderIdOf<Types>;

/// Makes openraft draw its election timeouts from the platform. Whatever calls it runs in here.
pub fn seeded<F: Future>(platform: &Platform, work: F) -> impl Future<Output = F::Output> + use<F> {
    Runtime::scope(platform.random.next_u64(), work)
}

/// Records that are committed together. They stay encoded, which is small and cheap to share.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change(Bytes);

impl Change {
    pub fn new(level: FormatLevel, records: &[Record]) -> Self {
        Self(ottla_metadata::encode(level, records).into())
    }

    pub fn records(&self) -> Result<Vec<Record>, DecodeError> {
        ottla_metadata::decode(&self.0)
    }

    pub fn size(&self) -> u64 {
        self.0.len() as u64
    }
}

impl From<Bytes> for Change {
    fn from(encoded: Bytes) -> Self {
        Self(encoded)
    }
}

/// openraft logs entries, and what is in them is not for logs.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of records", self.size())
    }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A member of the quorum, as in KIP-853.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voter {
    /// The log that it votes with, once that is known.
    pub directory: Option<DirectoryId>,
    /// By listener name. A lone voter needs none.
    pub endpoints: BTreeMap<String, Endpoint>,
}
