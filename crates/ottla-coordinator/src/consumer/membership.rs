//! How members of either protocol come, change and go.

use std::sync::Arc;

use ottla_platform::Instant;

use super::reconcile::Owned;
use super::{Consumer, JOINING, member_tombstones, weight};
use crate::groups::{Caller, Cause, Context, GroupError, Leaver, Vitals};
use crate::record::{CurrentAssignment, MemberMetadata, Record};

pub(super) const FULL: GroupError =
    GroupError::GroupMaxSizeReached("the group has group.consumer.max.size members");

/// What a member says of itself in a heartbeat or a classic join.
pub(super) struct Report<'a> {
    pub id: &'a Arc<str>,
    /// The member whose place it has: itself, or a static member's earlier life. `None` if new.
    pub place: Option<&'a Arc<str>>,
    pub metadata: MemberMetadata,
    pub owned: Owned<'a>,
    pub caller: Caller<'a>,
    pub reason: Option<&'a str>,
}

impl Consumer {
    /// What is known of the member in this place, with the caller's name and host.
    pub(super) fn metadata_at(
        &self,
        place: Option<&Arc<str>>,
        caller: Caller<'_>,
    ) -> MemberMetadata {
        let mut metadata = place.map(|id| self.members[id].metadata().clone()).unwrap_or_default();
        for (known, said) in
            [(&mut metadata.client_id, caller.client_id), (&mut metadata.client_host, caller.host)]
        {
            if **known != *said {
                *known = said.into();
            }
        }
        metadata
    }

    pub(super) fn id_of(&self, id: &str) -> Option<&Arc<str>> {
        self.members.get_key_value(id).map(|(id, _)| id)
    }

    pub(super) fn check_room(
        &self,
        place: Option<&Arc<str>>,
        cx: &Context<'_, '_>,
    ) -> Result<(), GroupError> {
        if place.is_none() && self.members.len() >= cx.config.consumer.max_size {
            return Err(FULL);
        }
        Ok(())
    }

    /// Takes in a report, and moves its member on. Returns whether its partitions have changed.
    /// Nothing is written if it fails.
    pub(super) fn hear(
        &mut self,
        report: Report<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<bool, GroupError> {
        let Report { id, place, ref metadata, owned, caller, reason } = report;
        let old = place.map(|place| self.members[place].metadata());
        let is_first_member = self.is_empty();
        let resubscribed = match old {
            Some(old) => old.topics != metadata.topics || old.regex != metadata.regex,
            None => !metadata.topics.is_empty() || metadata.regex.is_some(),
        };

        let mut cause = None;
        if place != Some(id) || old != Some(metadata) {
            self.check_limits(&report, cx)?;
            let (assignor, size) = (self.assignor(&cx.config.consumer), self.members.len());
            if let Some(place) = place.filter(|&place| place != id) {
                self.pass_on(place, id, cx);
            }
            let (group, value) = (cx.group.clone(), Some(Arc::new(report.metadata)));
            self.write(Record::Member { group, member: id.clone(), value }, cx);
            // The group shrinks if one member has taken another's instance id.
            cause = match place {
                None if resubscribed => Some(Cause::Joined),
                _ if resubscribed || self.members.len() < size => Some(Cause::SubscriptionChanged),
                _ if assignor != self.assignor(&cx.config.consumer) => Some(Cause::AssignorChanged),
                _ => None,
            };
        }
        if let Some(cause) = cause {
            cx.note(self.epoch.epoch, cause, Some(self.members[id].identity(id)), reason);
        }
        self.update_epoch(cause.is_some(), cx);
        self.update_targets(is_first_member, cx);
        self.extend_session(id, Some(caller), cx);
        Ok(self.reconcile(id, owned, resubscribed, cx))
    }

    fn check_limits(&self, report: &Report<'_>, cx: &Context<'_, '_>) -> Result<(), GroupError> {
        let new = &report.metadata;
        if let Some(pattern) = &new.regex {
            self.subscriptions.admit_pattern(pattern, cx.limits.patterns)?;
            self.subscriptions.admit_beside_pattern(&new.topics, cx.limits.subscribed_pairs)?;
        }
        let mut before = 0;
        if let Some(place) = report.place {
            let old = self.members[place].metadata();
            before = weight(cx.group, place, old);
            if old.topics != new.topics {
                before += self.subscriptions.weight_beyond(&old.topics, 1);
            }
        }
        let after =
            weight(cx.group, report.id, new) + self.subscriptions.weight_beyond(&new.topics, 0);
        cx.admit_growth(self.bytes(), before, after)
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.subscriptions.bytes()
    }

    /// Gives a static member's partitions to its next life, so that nobody else notices.
    fn pass_on(&mut self, from: &Arc<str>, to: &Arc<str>, cx: &mut Context<'_, '_>) {
        let old = &self.members[from];
        let target = Some(old.target.clone());
        let current =
            CurrentAssignment { epoch: JOINING, previous_epoch: JOINING, ..old.current.clone() };
        self.remove(from, cx);
        let (group, member) = (cx.group.clone(), to.clone());
        self.write(
            Record::Target { group: group.clone(), member: member.clone(), value: target },
            cx,
        );
        self.write(Record::Current { group, member, value: Some(current) }, cx);
    }

    fn remove(&mut self, id: &Arc<str>, cx: &mut Context<'_, '_>) {
        for tombstone in member_tombstones(cx.group, id) {
            self.write(tombstone, cx);
        }
    }

    pub fn leave(
        &mut self,
        leavers: &[Leaver<'_>],
        cx: &mut Context<'_, '_>,
    ) -> Vec<Result<(), GroupError>> {
        let size = self.members.len();
        let outcomes = leavers.iter().map(|leaver| self.let_go(leaver, cx)).collect();
        if self.members.len() < size {
            self.update_epoch(true, cx);
        }
        outcomes
    }

    /// A new epoch must follow.
    pub(super) fn let_go(
        &mut self,
        leaver: &Leaver<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let id = self.instances.resolve(leaver)?;
        let member = self.members.get(&id).ok_or(GroupError::UnknownMemberId)?;
        cx.note_departure(
            self.epoch.epoch,
            leaver.cause(),
            member.identity(&id),
            member.vitals,
            leaver.reason,
        );
        self.remove(&id, cx);
        Ok(())
    }

    /// Starts the timers of members that records have brought.
    pub fn resume(&mut self, cx: &mut Context<'_, '_>) {
        for id in Vec::from_iter(self.members.keys().cloned()) {
            // Only a damaged log lacks it. Such a member wants nothing, and soon times out.
            if self.members[&id].metadata.is_none() {
                self.set_metadata(cx.group, &id, Some(&Arc::default()));
            }
            self.extend_session(&id, None, cx);
            let member = &self.members[&id];
            if !member.current.revoking.is_empty() && !member.is_classic() {
                let by = cx.step.now + member.metadata().rebalance_timeout;
                self.set_duty(&id, Some((by, Cause::RevocationTimeout)));
            }
        }
    }

    /// Keeps what a classic group knew of these members.
    pub fn inherit(&mut self, vitals: Vec<(Arc<str>, Vitals)>) {
        for (id, vitals) in vitals {
            self.members.entry(id).and_modify(|member| member.vitals = vitals);
        }
    }

    pub(super) fn extend_session(
        &mut self,
        id: &Arc<str>,
        caller: Option<Caller<'_>>,
        cx: &Context<'_, '_>,
    ) {
        let Some(member) = self.members.get_mut(id) else { return };
        let classic = member.metadata().classic.as_ref();
        let timeout = classic.map_or(cx.config.consumer.session_timeout, |c| c.session_timeout);
        member.session_ends = Some(cx.step.now + timeout);
        self.deadlines.wake_by(id, cx.step.now + timeout);
        if let Some(caller) = caller {
            member.vitals.heard(caller, cx.step.now);
        }
    }

    pub(super) fn set_duty(&mut self, id: &Arc<str>, duty: Option<(Instant, Cause)>) {
        let Some(member) = self.members.get_mut(id) else { return };
        member.duty = duty;
        if let Some((by, _)) = duty {
            self.deadlines.wake_by(id, by);
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next()
    }

    pub fn on_deadline(&mut self, cx: &mut Context<'_, '_>) {
        let size = self.members.len();
        while let Some(id) = self.deadlines.pop_due(cx.step.now) {
            let member = &self.members[&id];
            let session = member.session_ends.map(|ends| (ends, Cause::SessionTimeout));
            match session.into_iter().chain(member.duty).min_by_key(|&(at, _)| at) {
                Some((at, cause)) if at <= cx.step.now => {
                    cx.note_departure(
                        self.epoch.epoch,
                        cause,
                        member.identity(&id),
                        member.vitals,
                        None,
                    );
                    self.remove(&id, cx);
                }
                Some((at, _)) => self.deadlines.wake_by(&id, at),
                None => {}
            }
        }
        if self.members.len() < size {
            self.update_epoch(true, cx);
        }
    }
}
