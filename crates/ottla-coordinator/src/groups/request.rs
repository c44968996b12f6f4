//! What clients ask of a group. The machine copies whatever it keeps.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use ottla_records::{LeaderEpoch, PartitionId, TopicId};

use super::{Cause, GroupError};
use crate::record::ClassicProtocol;

/// Who sent a request.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub client_id: &'a str,
    /// As Kafka's tools show it: `/127.0.0.1`.
    pub host: &'a str,
    /// Never reused while the node runs.
    pub connection: u64,
}

/// JoinGroup.
#[derive(Clone, Debug)]
pub struct Join<'a> {
    pub caller: Caller<'a>,
    pub group: &'a str,
    /// Empty if it has none yet.
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// Zero for a negative value.
    pub session_timeout: Duration,
    /// The session timeout, if the request has none.
    pub rebalance_timeout: Duration,
    pub protocol_type: &'a str,
    /// Names and metadata, the preferred one first.
    pub protocols: Vec<(&'a str, &'a [u8])>,
    pub reason: Option<&'a str>,
    /// From version 4 (KIP-394).
    pub requires_member_id: bool,
    /// From version 9 (KIP-814).
    pub can_skip_assignment: bool,
}

/// A member as it presents itself in SyncGroup, Heartbeat and OffsetCommit.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub group: &'a str,
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The generation or the member epoch. Negative from one that is not a member.
    pub generation: i32,
}

/// SyncGroup.
#[derive(Clone, Debug)]
pub struct SyncGroup<'a> {
    pub claim: Claim<'a>,
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader sends any.
    pub assignments: Vec<(&'a str, &'a [u8])>,
}

/// One member in a LeaveGroup.
#[derive(Clone, Copy, Debug)]
pub struct Leaver<'a> {
    /// Empty if an administrator removes it by its instance id.
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    pub reason: Option<&'a str>,
}

/// ConsumerGroupHeartbeat. `None` means unchanged.
#[derive(Clone, Debug)]
pub struct ConsumerHeartbeat<'a> {
    pub caller: Caller<'a>,
    pub group: &'a str,
    pub member_id: &'a str,
    /// 0 to join, -1 to leave, -2 for a static member to leave for a while.
    pub member_epoch: i32,
    pub instance_id: Option<&'a str>,
    pub rack: Option<&'a str>,
    pub rebalance_timeout: Option<Duration>,
    pub topics: Option<Vec<&'a str>>,
    pub regex: Option<&'a str>,
    pub assignor: Option<&'a str>,
    pub owned: Option<Vec<(TopicId, &'a [i32])>>,
    /// From version 1 the client makes up its own id (KIP-1082).
    pub requires_member_id: bool,
}

/// OffsetCommit.
#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    pub claim: Claim<'a>,
    /// Versions 2 to 4 may ask for their own.
    pub retention: Option<Duration>,
    /// From version 9.
    pub knows_member_epochs: bool,
    pub offsets: &'a [PartitionCommit<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct PartitionCommit<'a> {
    pub partition: PartitionId,
    /// Kafka stores any value, negative ones too.
    pub offset: i64,
    pub leader_epoch: Option<LeaderEpoch>,
    /// Empty for null.
    pub metadata: &'a str,
}

/// Who reads offsets, in one group of an OffsetFetch.
#[derive(Clone, Copy, Debug)]
pub struct OffsetReader<'a> {
    pub group: &'a str,
    pub member_id: Option<&'a str>,
    /// Negative from one that is not a member.
    pub member_epoch: i32,
}

impl Join<'_> {
    /// Of two with one name, the first counts.
    pub(crate) fn copy_protocols(&self) -> Vec<ClassicProtocol> {
        let mut seen = BTreeSet::new();
        let distinct = self.protocols.iter().filter(|(name, _)| seen.insert(*name));
        let copy = |&(name, metadata): &(&str, &[u8])| ClassicProtocol {
            name: name.into(),
            metadata: Bytes::copy_from_slice(metadata),
        };
        distinct.map(copy).collect()
    }

    /// Whether it must first be told its id, so that its retries leave no ghosts in the group.
    pub(crate) fn needs_id_first(&self) -> bool {
        self.requires_member_id && self.member_id.is_empty() && self.instance_id.is_none()
    }
}

impl SyncGroup<'_> {
    pub(crate) fn check_protocol(
        &self,
        protocol_type: &str,
        protocol: &str,
    ) -> Result<(), GroupError> {
        if self.protocol_type.is_some_and(|claimed| claimed != protocol_type)
            || self.protocol.is_some_and(|claimed| claimed != protocol)
        {
            return Err(GroupError::InconsistentGroupProtocol(
                "the protocol is not the one that the member was told when it joined",
            ));
        }
        Ok(())
    }
}

impl Leaver<'_> {
    pub(crate) fn cause(&self) -> Cause {
        if self.member_id.is_empty() { Cause::Removed } else { Cause::Left }
    }
}
