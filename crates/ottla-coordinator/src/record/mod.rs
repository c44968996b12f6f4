//! The records of `__consumer_offsets`, byte for byte as Kafka 4.4 writes them.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_records::{LeaderEpoch, PartitionId, Timestamp, TopicId};

use crate::assignor::Partitions;
pub use crate::primitives::MAX_STRING_BYTES;
use crate::{BadRecord, Stored};

/// A key, and a `value` that is `None` in a tombstone.
///
/// No string in it may be longer than [`MAX_STRING_BYTES`]: refuse the request that brings one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Offset { group: Arc<str>, topic: Arc<str>, partition: u32, value: Option<CommittedOffset> },
    ClassicGroup { group: Arc<str>, value: Option<ClassicGroup> },
    ConsumerGroup { group: Arc<str>, value: Option<GroupEpoch> },
    Member { group: Arc<str>, member: Arc<str>, value: Option<Arc<MemberMetadata>> },
    TargetEpoch { group: Arc<str>, value: Option<TargetEpoch> },
    Target { group: Arc<str>, member: Arc<str>, value: Option<Partitions> },
    Current { group: Arc<str>, member: Arc<str>, value: Option<CurrentAssignment> },
    Regex { group: Arc<str>, regex: Arc<str>, value: Option<ResolvedRegex> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    /// Whatever the client sent, even if negative.
    pub offset: i64,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Arc<str>,
    pub committed_at: Timestamp,
    /// Only OffsetCommit 2 to 4 can ask for this. The format that holds it has no room for
    /// `leader_epoch` and `topic_id`.
    pub expires_at: Option<Timestamp>,
    pub topic_id: Option<TopicId>,
}

/// One generation of a classic group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicGroup {
    /// Empty for a group that only holds offsets.
    pub protocol_type: Arc<str>,
    pub generation: i32,
    pub protocol: Option<Arc<str>>,
    pub leader: Option<Arc<str>>,
    pub state_changed_at: Option<Timestamp>,
    pub members: Vec<ClassicMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicMember {
    pub id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub rebalance_timeout: Duration,
    pub session_timeout: Duration,
    /// Its metadata for the group's protocol.
    pub subscription: Bytes,
    pub assignment: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupEpoch {
    pub epoch: i32,
    /// Of the subscribed topics, as they were when the epoch began. 0 if unknown.
    pub metadata_hash: i64,
}

/// What a member of a consumer group has said about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberMetadata {
    pub instance_id: Option<Arc<str>>,
    pub rack_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    /// Shared, so that equal subscriptions can be held once.
    pub topics: Arc<BTreeSet<Arc<str>>>,
    /// Never empty.
    pub regex: Option<Arc<str>>,
    pub rebalance_timeout: Duration,
    pub assignor: Option<Arc<str>>,
    /// Set while the member speaks the classic protocol.
    pub classic: Option<ClassicMetadata>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicMetadata {
    pub session_timeout: Duration,
    /// In the member's order of preference.
    pub protocols: Vec<ClassicProtocol>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProtocol {
    pub name: Arc<str>,
    pub metadata: Bytes,
}

/// The group epoch that the members' targets were computed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetEpoch {
    pub epoch: i32,
    pub computed_at: Option<Timestamp>,
}

/// How far a member has come towards its target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CurrentAssignment {
    /// -2 for a static member that has left for now.
    pub epoch: i32,
    pub previous_epoch: i32,
    pub state: MemberState,
    /// Each with the member epoch at which the member got it (KIP-1251).
    pub assigned: BTreeMap<PartitionId, i32>,
    /// What it has been told to give up, with the same epochs.
    pub revoking: BTreeMap<PartitionId, i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum MemberState {
    #[default]
    Stable = 0,
    /// It must give up partitions before it moves to the next epoch.
    UnrevokedPartitions = 1,
    /// It waits for partitions that others still hold.
    UnreleasedPartitions = 2,
    /// Written by a newer release. Such a member must join again.
    Unknown = 127,
}

/// The topics that a subscription pattern matched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedRegex {
    pub topics: BTreeSet<Arc<str>>,
    /// The version of the metadata that it was matched against.
    pub version: u64,
    pub resolved_at: Timestamp,
}

/// The number that opens each key.
mod kind {
    pub const LEGACY_OFFSET: i16 = 0;
    pub const OFFSET: i16 = 1;
    pub const CLASSIC_GROUP: i16 = 2;
    pub const CONSUMER_GROUP: i16 = 3;
    pub const MEMBER: i16 = 5;
    pub const TARGET_EPOCH: i16 = 6;
    pub const TARGET: i16 = 7;
    pub const CURRENT: i16 = 8;
    pub const REGEX: i16 = 16;
}

impl Record {
    pub fn group(&self) -> &Arc<str> {
        match self {
            Self::Offset { group, .. }
            | Self::ClassicGroup { group, .. }
            | Self::ConsumerGroup { group, .. }
            | Self::Member { group, .. }
            | Self::TargetEpoch { group, .. }
            | Self::Target { group, .. }
            | Self::Current { group, .. }
            | Self::Regex { group, .. } => group,
        }
    }
}

impl Stored for Record {
    fn encode_key(&self, key: &mut Vec<u8>) {
        encode::key(self, key);
    }

    fn encode_value(&self, value: &mut Vec<u8>) -> bool {
        encode::value(self, value)
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Option<Self>, BadRecord> {
        decode::record(key, value)
    }
}
