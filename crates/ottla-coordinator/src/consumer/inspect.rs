//! What a consumer group shows of itself, and who may use its offsets.

use std::sync::Arc;

use ottla_config::ConsumerGroupConfig;
use ottla_metadata::Image;
use ottla_platform::Instant;
use ottla_records::{PartitionId, Timestamp, TopicId};

use super::{Consumer, Member};
use crate::groups::{
    ConsumerDescription, ConsumerMemberDescription, GroupError, GroupState, GroupType, Identity,
    NamedPartitions, OffsetReader, Vitals,
};
use crate::offsets::Draft;

impl Consumer {
    pub(super) fn member(
        &self,
        instance: Option<&str>,
        id: &str,
    ) -> Result<(&Arc<str>, &Member), GroupError> {
        self.instances.admit(instance, id)?;
        self.members.get_key_value(id).ok_or(GroupError::UnknownMemberId)
    }

    /// A commit races with the heartbeat that raises its member's epoch. So an older epoch is good
    /// for the partitions that the member has owned ever since (KIP-1251).
    pub fn admit_commit(&mut self, draft: &Draft<'_>, now: Instant) -> Result<(), GroupError> {
        let claim = draft.commit.claim;
        if claim.generation < 0 && self.is_empty() {
            return Ok(());
        }
        let member = self.members.get_mut(claim.member_id).ok_or(GroupError::UnknownMemberId)?;
        if !member.is_classic() && !draft.commit.knows_member_epochs {
            return Err(GroupError::UnsupportedVersion(
                "a member that uses the consumer protocol must commit with version 9 or later",
            ));
        }
        let current = &member.current;
        let has_owned = |partition| {
            let since = current.assigned.get(partition).or_else(|| current.revoking.get(partition));
            since.is_some_and(|&since| since <= claim.generation)
        };
        let is_good = claim.generation == current.epoch
            || (claim.generation < current.epoch
                && draft.accepted().all(|(_, commit)| has_owned(&commit.partition)));
        if !is_good {
            return Err(member.wrong_epoch());
        }
        member.vitals.committed(now);
        Ok(())
    }

    pub fn admit_reader(&self, reader: OffsetReader<'_>) -> Result<(), GroupError> {
        if reader.member_id.is_none() && reader.member_epoch < 0 {
            return Ok(());
        }
        let (_, member) = self.member(None, reader.member_id.unwrap_or_default())?;
        if reader.member_epoch == member.current.epoch { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Holds only while the group is empty.
    pub fn emptied_at(&self) -> Option<Timestamp> {
        self.target.computed_at
    }

    pub fn state(&self) -> GroupState {
        if self.is_empty() {
            GroupState::Empty
        } else if self.target.epoch < self.epoch.epoch {
            GroupState::Assigning
        } else if self.members.values().all(|member| self.has_arrived(member)) {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        }
    }

    /// The topics that any member subscribes to.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.subscriptions.topics()
    }

    pub fn vitals(&self) -> impl Iterator<Item = (Identity, Vitals)> {
        self.members.iter().map(|(id, member)| (member.identity(id), member.vitals))
    }

    pub fn describe(&self, config: &ConsumerGroupConfig, image: &Image) -> ConsumerDescription {
        let describe = |(id, member): (&Arc<str>, &Member)| {
            let metadata = member.metadata();
            ConsumerMemberDescription {
                member_id: id.clone(),
                instance_id: metadata.instance_id.clone(),
                rack: metadata.rack_id.clone(),
                member_epoch: member.current.epoch,
                client_id: metadata.client_id.clone(),
                client_host: metadata.client_host.clone(),
                topics: metadata.topics.iter().cloned().collect(),
                regex: metadata.regex.clone(),
                assignment: named(member.current.assigned.keys(), image),
                target: named(member.target.iter(), image),
                member_type: if member.is_classic() {
                    GroupType::Classic
                } else {
                    GroupType::Consumer
                },
            }
        };
        ConsumerDescription {
            state: self.state(),
            group_epoch: self.epoch.epoch,
            assignment_epoch: self.target.epoch,
            assignor: self.assignor(config).name(),
            members: self.members.iter().map(describe).collect(),
        }
    }
}

impl Member {
    fn wrong_epoch(&self) -> GroupError {
        if self.is_classic() { GroupError::IllegalGeneration } else { GroupError::StaleMemberEpoch }
    }
}

/// Takes partitions in their order.
pub(super) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(TopicId, Vec<u32>)> {
    let mut topics: Vec<(TopicId, Vec<u32>)> = Vec::new();
    for partition in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == partition.topic => indexes.push(partition.index),
            _ => topics.push((partition.topic, vec![partition.index])),
        }
    }
    topics
}

/// Leaves out topics that no longer exist.
pub(super) fn named<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    image: &Image,
) -> Vec<NamedPartitions> {
    let name = |(topic_id, partitions)| {
        Some(NamedPartitions { topic_id, topic: image.topic(topic_id)?.name.clone(), partitions })
    };
    by_topic(partitions).into_iter().filter_map(name).collect()
}
