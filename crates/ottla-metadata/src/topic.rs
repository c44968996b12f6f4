//! A topic and its partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::Vector;
use ottla_records::{DirectoryId, LeaderEpoch, NodeId, PartitionId, TopicId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// Only what was set on the topic itself.
    pub configs: BTreeMap<String, String>,
    /// By index. A change to one partition shares all others with the earlier image.
    pub partitions: Vector<Arc<Partition>>,
}

impl Topic {
    pub fn partition(&self, index: u32) -> Option<&Arc<Partition>> {
        self.partitions.get(index as usize)
    }

    /// The partitions with their ids, by index.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &Arc<Partition>)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(&self.partitions)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// In assignment order: the first is the preferred leader.
    pub replicas: Box<[Replica]>,
    pub isr: Box<[NodeId]>,
    pub leader: Option<NodeId>,
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change to the partition.
    pub partition_epoch: u32,
}

impl Partition {
    pub fn replica_on(&self, broker: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.broker == broker)
    }
}

/// Where one copy of a partition lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Replica {
    pub broker: NodeId,
    pub directory: DirectoryId,
}
