//! All that clients were promised and shown, checked as it comes in.

mod log;
mod offsets;

use std::collections::{BTreeMap, BTreeSet};

use ottla_records::{PartitionId, ProducerId, TopicId};

pub(crate) use log::{Ends, Log};

use self::offsets::CommittedOffset;
use crate::{Invariant, Violation};

#[derive(Default)]
pub struct Ledger {
    topics: BTreeMap<TopicId, Fate>,
    logs: BTreeMap<PartitionId, Log>,
    producer_ids: BTreeSet<ProducerId>,
    offsets: BTreeMap<&'static str, BTreeMap<PartitionId, CommittedOffset>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Created,
    /// A request to delete it may have been carried out.
    Doomed,
    Deleted,
}

impl Ledger {
    /// Over all topics that there ever were.
    pub fn acknowledged_batches(&self) -> usize {
        self.logs.values().map(Log::acknowledged_batches).sum()
    }

    /// The partitions of the topics that must exist.
    pub(crate) fn partitions(&self) -> Vec<PartitionId> {
        self.logs.keys().copied().filter(|partition| self.must_exist(partition.topic)).collect()
    }

    pub(crate) fn log(&mut self, partition: PartitionId) -> &mut Log {
        self.logs.get_mut(&partition).expect("clients use only the partitions that were created")
    }

    pub(crate) fn groups(&self) -> Vec<&'static str> {
        self.offsets.keys().copied().collect()
    }

    pub(crate) fn committed_offset(
        &mut self,
        group: &'static str,
        partition: PartitionId,
    ) -> &mut CommittedOffset {
        self.offsets.entry(group).or_default().entry(partition).or_default()
    }

    pub(crate) fn newest_offsets(&self, group: &str) -> Vec<(PartitionId, Option<i64>)> {
        self.offsets[group].iter().map(|(id, committed)| (*id, committed.newest())).collect()
    }

    pub(crate) fn producer_id_given(&mut self, id: ProducerId) -> Result<(), Violation> {
        if !self.producer_ids.insert(id) {
            return Invariant::ProducerIdsAreNeverReused.broken(format!("{id:?} was given twice"));
        }
        Ok(())
    }

    pub(crate) fn created(&mut self, topic: TopicId, partitions: u32) -> Result<(), Violation> {
        if self.topics.insert(topic, Fate::Created).is_some() {
            return Invariant::DeletedTopicsStayGone.broken(format!("{topic} was given twice"));
        }
        let partitions = (0..partitions).map(|index| PartitionId { topic, index });
        self.logs.extend(partitions.map(|partition| (partition, Log::new(partition))));
        Ok(())
    }

    pub(crate) fn doomed(&mut self, topic: TopicId) {
        self.topics.insert(topic, Fate::Doomed);
    }

    pub(crate) fn deleted(&mut self, topic: TopicId) {
        self.topics.insert(topic, Fate::Deleted);
    }

    /// A node said that it does not know `topic`.
    pub(crate) fn found_missing(&self, topic: TopicId) -> Result<(), Violation> {
        if self.must_exist(topic) {
            return Invariant::CreatedTopicsStay.broken(format!("{topic} is unknown"));
        }
        Ok(())
    }

    /// A node listed all partitions, with their leader epochs, while no topic was being changed.
    pub(crate) fn listed(&mut self, epochs: &BTreeMap<PartitionId, i32>) -> Result<(), Violation> {
        if let Some(missing) = self.partitions().iter().find(|id| !epochs.contains_key(id)) {
            return Invariant::CreatedTopicsStay.broken(format!("{missing} is not listed"));
        }
        for (&partition, &epoch) in epochs {
            if !self.must_exist(partition.topic) {
                return Invariant::DeletedTopicsStayGone.broken(format!("{partition} is listed"));
            }
            self.log(partition).listed_in_epoch(epoch)?;
        }
        Ok(())
    }

    fn must_exist(&self, topic: TopicId) -> bool {
        self.topics.get(&topic) == Some(&Fate::Created)
    }
}
