//! Classic members inside a consumer group.
//!
//! Each rebalances alone: a heartbeat tells it to join, the join reports what it owns and moves it
//! on, and the sync hands it the result. Its generation is its member epoch, and none is a leader.

use std::sync::Arc;

use bytes::Bytes;
use ottla_metadata::Image;
use ottla_records::{PartitionId, TopicId};

use super::inspect::named;
use super::membership::Report;
use super::reconcile::Owned;
use super::{Consumer, Member};
use crate::classic::NO_COMMON_PROTOCOL;
use crate::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription, TopicPartitions};
use crate::groups::{
    Caller, Cause, Claim, Context, GroupError, Join, Joined, Reply, SyncGroup, Synced,
};
use crate::record::{ClassicMetadata, ClassicProtocol, MemberMetadata, MemberState};

impl Consumer {
    pub fn classic_join(
        &mut self,
        join: &Join<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<Reply, GroupError> {
        if !cx.config.consumer.allows_upgrade && !cx.config.consumer.allows_downgrade {
            return Err(GroupError::InconsistentGroupProtocol(
                "group.consumer.migration.policy keeps classic members out of consumer groups",
            ));
        }
        let place = self.instances.holder(join.instance_id).or_else(|| self.id_of(join.member_id));
        let place = place.cloned();
        self.check_room(place.as_ref(), cx)?;
        if join.protocol_type != PROTOCOL_TYPE
            || !join.protocols.iter().any(|(name, _)| self.all_classic_members_support(name))
        {
            return Err(NO_COMMON_PROTOCOL);
        }
        let id: Arc<str> = match join.member_id {
            "" => cx.random_uuid().to_string().into(),
            id => self.instances.admit(join.instance_id, id).map(|()| id.into())?,
        };
        if join.needs_id_first() {
            return Ok(Reply::refuse_join(GroupError::MemberIdRequired, id));
        }

        let protocols = join.copy_protocols();
        let protocol = protocols[0].name.clone();
        let subscription = Subscription::decode(&protocols[0].metadata).map_err(|_| {
            GroupError::InconsistentGroupProtocol("the member's subscription is malformed")
        })?;
        cx.limits.admit_member(subscription.topics.iter().map(|topic| &**topic), 0)?;
        let indexes = indexes_by_id(&subscription.owned, cx.step.image);
        let owned = Vec::from_iter(indexes.iter().map(|(topic, indexes)| (*topic, &indexes[..])));
        let known = self.metadata_at(place.as_ref(), join.caller);
        let metadata = MemberMetadata {
            instance_id: join.instance_id.map(Arc::from).or(known.instance_id),
            rack_id: subscription.rack_id.or(known.rack_id),
            topics: Arc::new(subscription.topics.into_iter().collect()),
            regex: None,
            rebalance_timeout: join.rebalance_timeout,
            classic: Some(ClassicMetadata { session_timeout: join.session_timeout, protocols }),
            ..known
        };
        let (place, owned) = (place.as_ref(), Owned(Some(&owned)));
        self.hear(
            Report { id: &id, place, metadata, owned, caller: join.caller, reason: join.reason },
            cx,
        )?;
        self.set_duty(&id, Some((cx.step.now + join.rebalance_timeout, Cause::SyncTimeout)));
        Ok(Reply::Join(Ok(Joined {
            generation: self.members[&id].current.epoch,
            member_id: id,
            protocol_type: PROTOCOL_TYPE.into(),
            protocol,
            leader: Arc::default(),
            skip_assignment: false,
            members: Vec::new(),
        })))
    }

    pub fn classic_sync(
        &mut self,
        sync: &SyncGroup<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<Synced, GroupError> {
        let (id, member, protocol) = self.classic_member(sync.claim)?;
        sync.check_protocol(PROTOCOL_TYPE, &protocol.name)?;
        let (id, current) = (id.clone(), &member.current);
        // One that has partitions to give up must hear of that first.
        if current.epoch < self.target.epoch && current.state != MemberState::UnrevokedPartitions {
            return self.ask_to_join(&id, cx);
        }
        let synced = Synced {
            protocol_type: PROTOCOL_TYPE.into(),
            protocol: protocol.name.clone(),
            assignment: encode_assignment(current.assigned.keys(), protocol, cx.step.image),
        };
        self.set_duty(&id, member.duty.filter(|&(_, cause)| cause != Cause::SyncTimeout));
        self.extend_session(&id, None, cx);
        Ok(synced)
    }

    pub fn classic_heartbeat(
        &mut self,
        claim: Claim<'_>,
        caller: Caller<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let id = self.classic_member(claim)?.0.clone();
        self.extend_session(&id, Some(caller), cx);
        self.update_epoch(false, cx);
        self.update_targets(false, cx);

        let member = &self.members[&id];
        let can_move = match member.current.state {
            _ if member.current.epoch < self.target.epoch => true,
            MemberState::Stable => false,
            // Each join stops an eager member, so it waits until all that it lacks is free.
            MemberState::UnreleasedPartitions => {
                self.missing(member, cx.step.image).all(|partition| self.held.of(&partition) == 0)
            }
            MemberState::UnrevokedPartitions | MemberState::Unknown => true,
        };
        if can_move { self.ask_to_join(&id, cx) } else { Ok(()) }
    }

    fn ask_to_join<T>(&mut self, id: &Arc<str>, cx: &Context<'_, '_>) -> Result<T, GroupError> {
        let member = &self.members[id];
        let by = cx.step.now + member.metadata().rebalance_timeout;
        self.set_duty(id, member.duty.or(Some((by, Cause::JoinTimeout))));
        Err(GroupError::RebalanceInProgress)
    }

    /// With the protocol that it prefers.
    fn classic_member(
        &self,
        claim: Claim<'_>,
    ) -> Result<(&Arc<str>, &Member, &ClassicProtocol), GroupError> {
        let (id, member) = self.member(claim.instance_id, claim.member_id)?;
        let protocol = member.metadata().classic.as_ref().and_then(|c| c.protocols.first());
        let protocol = protocol.ok_or(GroupError::UnknownMemberId)?;
        if claim.generation != member.current.epoch {
            return Err(GroupError::IllegalGeneration);
        }
        Ok((id, member, protocol))
    }

    pub(super) fn all_classic_members_support(&self, protocol: &str) -> bool {
        self.classic_protocols.of(protocol) == self.classic_members
    }
}

/// Leaves out topics that do not exist.
fn indexes_by_id(topics: &[TopicPartitions], image: &Image) -> Vec<(TopicId, Vec<i32>)> {
    let resolve = |TopicPartitions { topic, partitions }: &TopicPartitions| {
        Some((image.topic_named(topic)?.id, partitions.iter().map(|p| p.cast_signed()).collect()))
    };
    topics.iter().filter_map(resolve).collect()
}

/// In the version that the member's own subscription has.
pub(super) fn encode_assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    protocol: &ClassicProtocol,
    image: &Image,
) -> Bytes {
    let version = protocol.metadata.first_chunk().map_or(0, |&bytes| i16::from_be_bytes(bytes));
    let topics = named(partitions, image).into_iter();
    let partitions = topics.map(|t| TopicPartitions { topic: t.topic, partitions: t.partitions });
    Assignment { version, partitions: partitions.collect(), user_data: None }.encode()
}
