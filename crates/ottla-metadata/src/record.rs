//! The changes that a controller can commit.

use std::sync::Arc;

use ottla_records::{LeaderEpoch, NodeId, TopicId};
use serde::{Deserialize, Serialize};

use crate::{Broker, FormatLevel, Partition, Topic};

/// One outcome.
///
/// The encoding goes by position. So variants are only ever added, at the end and under a new
/// [`FormatLevel`], and neither a variant nor a type inside it changes once it is released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// The first record of a cluster.
    ClusterId(String),
    FormatLevel(FormatLevel),
    /// Replaces any earlier registration of the same id.
    RegisterBroker(Arc<Broker>),
    CreateTopic(Arc<Topic>),
    DeleteTopic(TopicId),
    /// The new partitions follow the topic's last.
    AddPartitions {
        topic: TopicId,
        partitions: Vec<Arc<Partition>>,
    },
    /// Any number of partitions in one step, as when a broker comes or goes.
    ChangeLeadership(Vec<(TopicId, Vec<LeadershipChange>)>),
    /// Every producer id below this one may be in use.
    NextProducerId(i64),
    /// Ends a snapshot, which has fewer records than built its image.
    Revision(u64),
}

/// The new leader and in-sync set of one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeadershipChange {
    pub index: u32,
    pub isr: Box<[NodeId]>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: u32,
}
