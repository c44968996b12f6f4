//! A set of partitions that is cheap to copy and to compare.

use std::ops::Deref;
use std::sync::Arc;

use ottla_records::{PartitionId, TopicId};

/// Ordered by topic id and index, with no repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(Arc<[PartitionId]>);

impl Partitions {
    pub fn contains(&self, partition: &PartitionId) -> bool {
        self.0.binary_search(partition).is_ok()
    }

    pub fn by_topic(&self) -> impl Iterator<Item = (TopicId, &[PartitionId])> + Clone {
        self.0.chunk_by(|a, b| a.topic == b.topic).map(|run| (run[0].topic, run))
    }
}

impl Deref for Partitions {
    type Target = [PartitionId];

    fn deref(&self) -> &[PartitionId] {
        &self.0
    }
}

impl FromIterator<PartitionId> for Partitions {
    fn from_iter<I: IntoIterator<Item = PartitionId>>(partitions: I) -> Self {
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort_unstable();
        partitions.dedup();
        Self(partitions.into())
    }
}
