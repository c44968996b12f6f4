//! One member's next step towards its target.
//!
//! A partition never has two owners because of two rules here: it stays held until its owner says
//! that it has let go, and nobody is given a partition that is held.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_metadata::Image;
use ottla_records::{PartitionId, TopicId};

use super::{Consumer, Member};
use crate::groups::{Cause, Context};
use crate::record::{CurrentAssignment, MemberState, Record};

type Epochs = BTreeMap<PartitionId, i32>;

/// What a member says that it owns. If it does not say, it may own anything.
#[derive(Clone, Copy)]
pub(super) struct Owned<'a>(pub Option<&'a [(TopicId, &'a [i32])]>);

impl Owned<'_> {
    fn iter(self) -> impl Iterator<Item = PartitionId> {
        self.0.into_iter().flatten().flat_map(|&(topic, indexes)| {
            indexes.iter().map(move |index| PartitionId { topic, index: index.cast_unsigned() })
        })
    }

    fn may_include_any(self, partitions: &Epochs) -> bool {
        !partitions.is_empty()
            && (self.0.is_none() || self.iter().any(|p| partitions.contains_key(&p)))
    }

    pub fn is_within(self, partitions: &Epochs) -> bool {
        self.0.is_some() && self.iter().all(|partition| partitions.contains_key(&partition))
    }
}

impl Consumer {
    /// Returns whether the partitions that the member may use have changed.
    pub(super) fn reconcile(
        &mut self,
        id: &Arc<str>,
        owned: Owned<'_>,
        resubscribed: bool,
        cx: &mut Context<'_, '_>,
    ) -> bool {
        let member = &self.members[id];
        let current = &member.current;
        let next = if owned.may_include_any(&current.revoking) {
            resubscribed.then(|| self.revoke_unwanted(member, cx.step.image))
        } else {
            (resubscribed || !self.has_arrived(member))
                .then(|| self.approach(member, owned, cx.step.image))
        };
        let is_news = |next: &CurrentAssignment| {
            (next.epoch, next.state, &next.assigned, &next.revoking)
                != (current.epoch, current.state, &current.assigned, &current.revoking)
        };
        let Some(next) = next.filter(is_news) else { return false };

        let is_changed = !next.assigned.keys().eq(current.assigned.keys());
        if !member.is_classic() {
            let by = cx.step.now + member.metadata().rebalance_timeout;
            self.set_duty(
                id,
                (!next.revoking.is_empty()).then_some((by, Cause::RevocationTimeout)),
            );
        }
        let (group, member) = (cx.group.clone(), id.clone());
        self.write(Record::Current { group, member, value: Some(next) }, cx);
        is_changed
    }

    pub(super) fn has_arrived(&self, member: &Member) -> bool {
        member.current.state == MemberState::Stable && member.current.epoch == self.target.epoch
    }

    /// For a member that has let go of all that it was told to.
    fn approach(&self, member: &Member, owned: Owned<'_>, image: &Image) -> CurrentAssignment {
        let current = &member.current;
        let is_due =
            |p: &PartitionId| member.target.contains(p) && self.wants(member, p.topic, image);
        let (mut assigned, revoking): (Epochs, Epochs) =
            current.assigned.iter().partition(|(partition, _)| is_due(partition));
        let previous_epoch = current.epoch;
        if owned.may_include_any(&revoking) {
            let state = MemberState::UnrevokedPartitions;
            return CurrentAssignment {
                epoch: current.epoch,
                previous_epoch,
                state,
                assigned,
                revoking,
            };
        }

        let (epoch, mut state) = (self.target.epoch, MemberState::Stable);
        for partition in self.missing(member, image) {
            if self.held.of(&partition) == 0 || current.revoking.contains_key(&partition) {
                assigned.insert(partition, epoch);
            } else {
                state = MemberState::UnreleasedPartitions;
            }
        }
        CurrentAssignment { epoch, previous_epoch, state, assigned, revoking: Epochs::new() }
    }

    /// For a member that changes its subscription while it still has partitions to give up.
    fn revoke_unwanted(&self, member: &Member, image: &Image) -> CurrentAssignment {
        let mut next = member.current.clone();
        next.previous_epoch = next.epoch;
        next.revoking
            .extend(next.assigned.extract_if(.., |p, _| !self.wants(member, p.topic, image)));
        next
    }

    /// What the member should have and has not been given.
    pub(super) fn missing(
        &self,
        member: &Member,
        image: &Image,
    ) -> impl Iterator<Item = PartitionId> {
        // The target may be older than the member's subscription.
        let wanted =
            member.target.by_topic().filter(|&(topic, _)| self.wants(member, topic, image));
        let partitions = wanted.flat_map(|(_, partitions)| partitions).copied();
        partitions.filter(|partition| !member.current.assigned.contains_key(partition))
    }

    fn wants(&self, member: &Member, topic: TopicId, image: &Image) -> bool {
        image.topic(topic).is_some_and(|t| self.subscriptions.wants(member.metadata(), &t.name))
    }
}
