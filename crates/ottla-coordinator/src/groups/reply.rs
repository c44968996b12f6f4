//! What a group answers.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ottla_records::TopicId;

use super::GroupError;

/// The answer to a request that may have to wait for the rest of its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Join(Result<Joined, JoinRefused>),
    Sync(Result<Synced, GroupError>),
}

impl Reply {
    pub(crate) fn refuse_join(error: GroupError, member_id: impl Into<Arc<str>>) -> Self {
        Self::Join(Err(JoinRefused { error, member_id: member_id.into() }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Joined {
    pub member_id: Arc<str>,
    pub generation: i32,
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    /// Empty if the coordinator does the assigning.
    pub leader: Arc<str>,
    pub skip_assignment: bool,
    /// Empty for all but the leader.
    pub members: Vec<JoinedMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinedMember {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub metadata: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinRefused {
    pub error: GroupError,
    /// What the reply's member id must be: with MEMBER_ID_REQUIRED, the one to join with.
    pub member_id: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synced {
    pub protocol_type: Arc<str>,
    pub protocol: Arc<str>,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerHeartbeatReply {
    pub member_id: Arc<str>,
    pub member_epoch: i32,
    /// Zero for a member that left.
    pub heartbeat_interval: Duration,
    /// `None` if unchanged.
    pub assignment: Option<Vec<(TopicId, Vec<u32>)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupType {
    Classic,
    Consumer,
}

impl GroupType {
    /// As ListGroups spells it. Its filter ignores case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Assigning,
    Reconciling,
    Stable,
}

impl GroupState {
    /// As Kafka spells it. The filter of ListGroups ignores case and surrounding blanks.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Assigning => "Assigning",
            Self::Reconciling => "Reconciling",
            Self::Stable => "Stable",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupListing {
    pub group: Arc<str>,
    pub group_type: GroupType,
    pub state: GroupState,
    /// Empty for a group that only holds offsets.
    pub protocol_type: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicDescription {
    pub state: GroupState,
    pub protocol_type: Arc<str>,
    /// Empty unless the group is stable, as are its members' metadata and assignments.
    pub protocol: Arc<str>,
    pub members: Vec<ClassicMemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicMemberDescription {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub metadata: Bytes,
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerDescription {
    pub state: GroupState,
    pub group_epoch: i32,
    pub assignment_epoch: i32,
    pub assignor: &'static str,
    pub members: Vec<ConsumerMemberDescription>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerMemberDescription {
    pub member_id: Arc<str>,
    pub instance_id: Option<Arc<str>>,
    pub rack: Option<Arc<str>>,
    pub member_epoch: i32,
    pub client_id: Arc<str>,
    pub client_host: Arc<str>,
    pub topics: Vec<Arc<str>>,
    pub regex: Option<Arc<str>>,
    pub assignment: Vec<NamedPartitions>,
    pub target: Vec<NamedPartitions>,
    /// The protocol that the member speaks.
    pub member_type: GroupType,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedPartitions {
    pub topic_id: TopicId,
    pub topic: Arc<str>,
    pub partitions: Vec<u32>,
}
