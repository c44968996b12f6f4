//! From a classic group to a consumer group and back, while the members keep their partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_metadata::Image;
use ottla_records::PartitionId;

use super::classic_members::encode_assignment;
use super::membership::FULL;
use super::{Consumer, FIRST_EPOCH};
use crate::classic::{self, Classic, Handover};
use crate::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription, TopicPartitions};
use crate::groups::{ConsumerHeartbeat, Context, GroupError, GroupState};
use crate::record::{
    ClassicMetadata, CurrentAssignment, GroupEpoch, MemberMetadata, MemberState, Record,
    TargetEpoch,
};

const MALFORMED: GroupError = GroupError::GroupIdNotFound(
    "the classic group cannot be upgraded: a member's subscription or assignment is malformed",
);

pub(crate) fn records_of_new_group(group: &Arc<str>, epoch: i32) -> Vec<Record> {
    vec![
        Record::ConsumerGroup {
            group: group.clone(),
            value: Some(GroupEpoch { epoch, metadata_hash: 0 }),
        },
        Record::TargetEpoch {
            group: group.clone(),
            value: Some(TargetEpoch { epoch, computed_at: None }),
        },
    ]
}

/// A consumer group with the members of this classic one.
pub(crate) fn records_of_upgrade(
    classic: &Classic,
    joiner: &ConsumerHeartbeat<'_>,
    cx: &Context<'_, '_>,
) -> Result<Vec<Record>, GroupError> {
    check_upgrade(classic, joiner, cx)?;
    let (epoch, image) = (classic.generation(), cx.step.image);
    let mut taken = BTreeSet::new();
    let mut take = |topics: &[TopicPartitions]| -> BTreeMap<_, _> {
        existing(topics, image).filter(|&p| taken.insert(p)).map(|p| (p, epoch)).collect()
    };
    let assigned = classic.members().map(|member| Ok(take(&assignment_of(member)?)));
    let assigned = assigned.collect::<Result<Vec<_>, GroupError>>()?;

    let mut records = records_of_new_group(cx.group, epoch.max(FIRST_EPOCH));
    for (member, assigned) in classic.members().zip(assigned) {
        let subscription = Subscription::decode(classic.metadata(member)).map_err(|_| MALFORMED)?;
        // A cooperative member may still be letting go of what its last assignment took from it.
        let revoking = take(&subscription.owned);
        let state = if revoking.is_empty() {
            MemberState::Stable
        } else {
            MemberState::UnrevokedPartitions
        };
        let target = Some(assigned.keys().copied().collect());
        let current = CurrentAssignment { epoch, previous_epoch: epoch, state, assigned, revoking };
        let metadata = Some(Arc::new(metadata_of(member, subscription)));
        let (group, id) = (cx.group, member.id());
        records.extend([
            Record::Member { group: group.clone(), member: id.clone(), value: metadata },
            Record::Target { group: group.clone(), member: id.clone(), value: target },
            Record::Current { group: group.clone(), member: id.clone(), value: Some(current) },
        ]);
    }
    Ok(records)
}

fn check_upgrade(
    classic: &Classic,
    joiner: &ConsumerHeartbeat<'_>,
    cx: &Context<'_, '_>,
) -> Result<(), GroupError> {
    let (size, config) = (classic.members().len(), &cx.config.consumer);
    let obstacle = if !config.allows_upgrade {
        "the group is a classic group, and group.consumer.migration.policy forbids upgrades"
    } else if **classic.protocol_type() != *PROTOCOL_TYPE {
        "the classic group cannot be upgraded: its members are not consumers"
    } else if size > config.max_size {
        "the classic group cannot be upgraded: it has more than group.consumer.max.size members"
    } else {
        let mut instances = classic.members().filter_map(|m| m.identity.instance_id.as_deref());
        let has_place = instances.any(|instance| Some(instance) == joiner.instance_id);
        return if size < config.max_size || has_place { Ok(()) } else { Err(FULL) };
    };
    Err(GroupError::GroupIdNotFound(obstacle))
}

fn assignment_of(member: &classic::Member) -> Result<Vec<TopicPartitions>, GroupError> {
    if member.assignment.is_empty() {
        return Ok(Vec::new());
    }
    let assignment = Assignment::decode(&member.assignment).map_err(|_| MALFORMED)?;
    if assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return Err(GroupError::GroupIdNotFound(
            "the classic group cannot be upgraded: its assignor sends data of its own, which \
             would be lost; change to a standard assignor first",
        ));
    }
    Ok(assignment.partitions)
}

fn existing(topics: &[TopicPartitions], image: &Image) -> impl Iterator<Item = PartitionId> {
    let known = topics.iter().filter_map(|t| Some((image.topic_named(&t.topic)?, &t.partitions)));
    known.flat_map(|(topic, indexes)| {
        let indexes = indexes.iter().filter(|&&index| topic.partition(index).is_some());
        indexes.map(|&index| PartitionId { topic: topic.id, index })
    })
}

fn metadata_of(member: &classic::Member, subscription: Subscription) -> MemberMetadata {
    MemberMetadata {
        instance_id: member.identity.instance_id.clone(),
        rack_id: subscription.rack_id,
        client_id: member.identity.client_id.clone(),
        client_host: member.identity.client_host.clone(),
        topics: Arc::new(subscription.topics.into_iter().collect()),
        regex: None,
        rebalance_timeout: member.rebalance_timeout,
        assignor: None,
        classic: Some(ClassicMetadata {
            session_timeout: member.session_timeout,
            protocols: member.protocols.clone(),
        }),
    }
}

impl Consumer {
    /// `None` unless the group should become a classic one now.
    pub fn downgrade(&self, cx: &Context<'_, '_>) -> Option<Handover> {
        let size = self.members.len();
        if self.classic_members != size
            || size > cx.config.classic.max_size
            || !cx.config.consumer.allows_downgrade
            || !self.classic_protocols.keys().any(|name| self.all_classic_members_support(name))
        {
            return None;
        }
        let members = self.members.iter().map(|(id, member)| {
            let (metadata, current) = (member.metadata(), &member.current);
            let ClassicMetadata { session_timeout, protocols } = metadata.classic.clone()?;
            let held = BTreeSet::from_iter(current.assigned.keys().chain(current.revoking.keys()));
            let assignment = encode_assignment(held, protocols.first()?, cx.step.image);
            let mut classic = classic::Member::new(
                member.identity(id),
                metadata.rebalance_timeout,
                session_timeout,
                protocols,
            );
            (classic.assignment, classic.vitals) = (assignment, member.vitals);
            Some(classic)
        });
        Some(Handover {
            // Not the group's epoch, which no member has yet: they could not commit a last time.
            generation: self.members.values().map(|member| member.current.epoch).max()?,
            members: members.collect::<Option<_>>()?,
            is_settled: self.state() == GroupState::Stable,
        })
    }
}
