//! One group id: its offsets, and its members under one protocol or the other.

use std::collections::BTreeSet;
use std::sync::Arc;

use ottla_platform::Instant;

use super::expiry::Expiry;
use super::inspect::NOT_A_CONSUMER_GROUP;
use super::{
    Cause, ConsumerHeartbeat, ConsumerHeartbeatReply, Context, GroupError, GroupState, Join,
    Offsets, Outcomes, earliest,
};
use crate::Ticket;
use crate::classic::{self, Classic};
use crate::consumer::{self, Consumer};
use crate::consumer_protocol::PROTOCOL_TYPE;
use crate::offsets::Draft;
use crate::record::{ClassicGroup, Record};

#[derive(Default)]
pub(super) struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    pub expiry: Expiry,
}

#[derive(Default)]
pub(super) enum Membership {
    /// Only consumers that assign their own partitions have used this id.
    #[default]
    None,
    Classic(Box<Classic>),
    Consumer(Box<Consumer>),
}

/// The topics whose offsets a group's members rely on.
pub(super) enum InUse {
    Topics(BTreeSet<Arc<str>>),
    /// The members' subscriptions cannot be read.
    Any,
}

impl InUse {
    pub fn contains(&self, topic: &str) -> bool {
        match self {
            Self::Topics(topics) => topics.contains(topic),
            Self::Any => true,
        }
    }
}

impl Group {
    /// A tombstone of one protocol never touches the state of the other, so it makes no difference
    /// which records compaction has taken away.
    pub fn apply(&mut self, record: &Record) {
        match (record, &mut self.membership) {
            (Record::Offset { topic, partition, value, .. }, _) => {
                self.offsets.apply(topic, *partition, value.as_ref());
            }
            (Record::ClassicGroup { value: Some(stored), .. }, membership) => {
                *membership = Membership::Classic(Box::new(Classic::new(stored.clone())));
            }
            (Record::ClassicGroup { .. }, Membership::Classic(_))
            | (Record::ConsumerGroup { value: None, .. }, Membership::Consumer(_)) => {
                self.membership = Membership::None;
            }
            (_, Membership::Consumer(consumer)) => consumer.apply(record),
            (_, membership) if consumer::holds_state(record) => {
                let mut consumer = Box::<Consumer>::default();
                consumer.apply(record);
                *membership = Membership::Consumer(consumer);
            }
            _ => {}
        }
    }

    fn write(&mut self, record: Record, cx: &mut Context<'_, '_>) {
        self.apply(&record);
        cx.step.records.push(record);
    }

    /// Brings to life what the records built.
    pub fn resume(&mut self, cx: &mut Context<'_, '_>) {
        match &mut self.membership {
            Membership::None => {}
            Membership::Classic(classic) => classic.resume(cx),
            Membership::Consumer(consumer) => consumer.resume(cx),
        }
        self.expiry.check_soon(cx.step.now);
    }

    pub fn is_void(&self) -> bool {
        matches!(self.membership, Membership::None) && self.offsets.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.offsets.bytes()
            + match &self.membership {
                Membership::None => 0,
                Membership::Classic(classic) => classic.bytes(),
                Membership::Consumer(consumer) => consumer.bytes(),
            }
    }

    pub fn state(&self) -> GroupState {
        match &self.membership {
            Membership::None => GroupState::Empty,
            Membership::Classic(classic) => classic.state(),
            Membership::Consumer(consumer) => consumer.state(),
        }
    }

    pub fn topics_in_use(&self) -> InUse {
        match &self.membership {
            Membership::None => InUse::Topics(BTreeSet::new()),
            Membership::Classic(classic) => classic.topics().map_or(InUse::Any, InUse::Topics),
            Membership::Consumer(consumer) => InUse::Topics(consumer.topics().cloned().collect()),
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let members = match &self.membership {
            Membership::None => None,
            Membership::Classic(classic) => classic.next_deadline(),
            Membership::Consumer(consumer) => consumer.next_deadline(),
        };
        earliest([members, self.expiry.next_check()])
    }

    pub fn on_deadline(&mut self, cx: &mut Context<'_, '_>) {
        match &mut self.membership {
            Membership::None => {}
            Membership::Classic(classic) => classic.on_deadline(cx),
            Membership::Consumer(consumer) => consumer.on_deadline(cx),
        }
        self.expire_if_due(cx);
    }

    /// Unless it fails, the ticket is answered or parked.
    pub fn join(
        &mut self,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        match &mut self.membership {
            Membership::Classic(classic) => classic.join(join, ticket, cx),
            Membership::Consumer(consumer) if !consumer.is_empty() => {
                let reply = consumer.classic_join(join, cx)?;
                cx.reply(ticket, reply);
                Ok(())
            }
            _ if !join.member_id.is_empty() => Err(GroupError::UnknownMemberId),
            _ => {
                classic::check_offer(join)?;
                self.become_empty_classic(cx);
                self.join(join, ticket, cx)
            }
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        heartbeat: &ConsumerHeartbeat<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        if let Membership::Consumer(consumer) = &mut self.membership {
            return consumer.heartbeat(heartbeat, cx);
        }
        if heartbeat.member_epoch != consumer::JOINING {
            return Err(NOT_A_CONSUMER_GROUP);
        }
        // A member that is going to be refused must not disturb the group.
        heartbeat.regex.map(consumer::compile).transpose()?;
        self.upgrade(heartbeat, cx)?;
        self.consumer_heartbeat(heartbeat, cx)
    }

    pub fn commit(
        &mut self,
        draft: &Draft<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        match &mut self.membership {
            Membership::None if draft.commit.claim.generation < 0 => {}
            Membership::None => return Err(GroupError::UnknownMemberId),
            Membership::Classic(classic) => classic.admit_commit(draft.commit.claim, cx)?,
            Membership::Consumer(consumer) => consumer.admit_commit(draft, cx.step.now)?,
        }
        self.offsets.commit(draft, cx)?;
        let retention = draft.commit.retention.unwrap_or(cx.config.offsets_retention);
        self.expiry.check_within(retention, cx.step.now);
        Ok(())
    }

    pub fn delete_offsets(
        &mut self,
        topics: &[(&str, Vec<u32>)],
        cx: &mut Context<'_, '_>,
    ) -> Outcomes {
        if let Membership::Classic(classic) = &self.membership
            && classic.state() != GroupState::Empty
            && **classic.protocol_type() != *PROTOCOL_TYPE
        {
            return Err(GroupError::NonEmptyGroup);
        }
        let in_use = self.topics_in_use();
        let delete = |(topic, partitions): &(&str, Vec<u32>)| {
            if in_use.contains(topic) {
                return Err(GroupError::GroupSubscribedToTopic);
            }
            self.offsets.delete(topic, partitions, cx);
            Ok(())
        };
        let outcomes = topics.iter().map(delete).collect();
        if self.is_void() {
            // Whoever deletes a group's offsets expects to find the group still there.
            self.become_empty_classic(cx);
        }
        Ok(outcomes)
    }

    pub fn delete(&mut self, cx: &mut Context<'_, '_>) -> Result<(), GroupError> {
        if self.state() != GroupState::Empty {
            return Err(GroupError::NonEmptyGroup);
        }
        self.offsets.delete_where(|_, _| true, cx);
        self.erase_membership(cx);
        Ok(())
    }

    pub fn erase_membership(&mut self, cx: &mut Context<'_, '_>) {
        let tombstones = match &mut self.membership {
            Membership::None => Vec::new(),
            Membership::Classic(classic) => {
                classic.dismiss(cx);
                vec![Record::ClassicGroup { group: cx.group.clone(), value: None }]
            }
            Membership::Consumer(consumer) => consumer.tombstones(cx.group),
        };
        for tombstone in tombstones {
            self.write(tombstone, cx);
        }
    }

    fn become_empty_classic(&mut self, cx: &mut Context<'_, '_>) {
        self.erase_membership(cx);
        let empty = ClassicGroup {
            protocol_type: Arc::default(),
            generation: 0,
            protocol: None,
            leader: None,
            state_changed_at: Some(cx.step.wall_clock),
            members: Vec::new(),
        };
        self.write(Record::ClassicGroup { group: cx.group.clone(), value: Some(empty) }, cx);
    }

    /// Makes this a consumer group, in which any classic members carry on.
    fn upgrade(
        &mut self,
        joiner: &ConsumerHeartbeat<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let mut vitals = Vec::new();
        let records = match &self.membership {
            Membership::Classic(classic) if classic.members().len() > 0 => {
                let records = consumer::records_of_upgrade(classic, joiner, cx)?;
                vitals.extend(classic.members().map(|m| (m.id().clone(), m.vitals)));
                cx.note(classic.generation(), Cause::Upgraded, None, None);
                records
            }
            _ => consumer::records_of_new_group(cx.group, consumer::FIRST_EPOCH),
        };
        self.erase_membership(cx);
        for record in records {
            self.write(record, cx);
        }
        if let Membership::Consumer(consumer) = &mut self.membership {
            consumer.inherit(vitals);
            consumer.resume(cx);
        }
        Ok(())
    }

    /// Makes this a classic group again, once only classic members are left.
    pub fn downgrade_if_due(&mut self, cx: &mut Context<'_, '_>) {
        let Membership::Consumer(consumer) = &self.membership else { return };
        let Some(handover) = consumer.downgrade(cx) else { return };
        self.erase_membership(cx);
        self.membership = Membership::Classic(Box::new(Classic::take_over(handover, cx)));
    }
}
