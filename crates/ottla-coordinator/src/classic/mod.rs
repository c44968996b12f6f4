//! The classic protocol: members join, one of them assigns, and all sync.
//!
//! Only a finished generation is stored. A rebalance lives in memory, ahead of that record; if it
//! is lost, its members are refused by the generation before, and join again.

mod gathering;
mod join;
mod rebalance;
mod roster;
mod storage;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use gathering::{Gathering, Stragglers};
pub(crate) use join::check_offer;
use ottla_platform::Instant;
use ottla_records::Timestamp;
pub(crate) use roster::{Member, NO_COMMON_PROTOCOL, weigh_protocols};
use roster::{Parked, Roster};
pub(crate) use storage::Handover;

use crate::Ticket;
use crate::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use crate::groups::{
    Agenda, Caller, Claim, ClassicDescription, ClassicMemberDescription, Context, GroupError,
    GroupState, Leaver, Reply, SyncGroup, Synced,
};
use crate::record::ClassicGroup;

pub(crate) struct Classic {
    /// The group's last record.
    stored: ClassicGroup,
    phase: Phase,
    generation: i32,
    protocol_type: Arc<str>,
    /// Of this generation. Empty if it has no members.
    protocol: Arc<str>,
    leader: Option<Arc<str>>,
    roster: Roster,
    /// Ids that were handed out, each until it is used or its session would have ended (KIP-394).
    pending: Agenda,
    /// When those that have not synced in this generation are removed.
    sync_by: Option<Instant>,
    /// Of the leader's last assignment.
    assigned_bytes: usize,
    stragglers: Option<Stragglers>,
}

enum Phase {
    Empty,
    /// Waits until the gathering is over, and then for all members, but only until `join_by`.
    Preparing {
        gathering: Option<Gathering>,
        join_by: Instant,
    },
    /// Waits for the leader's assignment.
    Completing,
    Stable,
}

impl Classic {
    /// Unless it fails, the ticket is answered or parked.
    pub fn sync(
        &mut self,
        sync: &SyncGroup<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let id = self.admit(sync.claim)?.id().clone();
        sync.check_protocol(&self.protocol_type, &self.protocol)?;
        if matches!(self.phase, Phase::Preparing { .. }) {
            return Err(GroupError::RebalanceInProgress);
        }
        if matches!(self.phase, Phase::Completing) && self.leader.as_ref() == Some(&id) {
            let bytes: usize = sync.assignments.iter().map(|(_, bytes)| bytes.len()).sum();
            if bytes > cx.limits.group_bytes {
                return Err(GroupError::InvalidRequest("the group's assignment is too large"));
            }
            if bytes > self.assigned_bytes.max(4 * self.roster.bytes()) {
                cx.admit_more()?;
            }
            self.assigned_bytes = bytes;
            self.roster.assign(&sync.assignments);
            self.phase = Phase::Stable;
            self.store(cx);
            for id in self.roster.ids() {
                self.answer_sync(&id, cx);
            }
        }
        self.roster.park(&id, Parked::Sync(ticket), cx);
        if matches!(self.phase, Phase::Stable) {
            self.answer_sync(&id, cx);
        }
        Ok(())
    }

    fn answer_sync(&mut self, id: &str, cx: &mut Context<'_, '_>) {
        let (protocol_type, protocol) = (self.protocol_type.clone(), self.protocol.clone());
        self.roster.answer(id, cx, |member| {
            let assignment = member.assignment.clone();
            Reply::Sync(Ok(Synced { protocol_type, protocol, assignment }))
        });
    }

    pub fn heartbeat(
        &mut self,
        claim: Claim<'_>,
        caller: Caller<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let member = self.admit(claim)?;
        member.vitals.heard(caller, cx.step.now);
        member.extend_session(cx.step.now);
        match self.phase {
            Phase::Preparing { .. } => Err(GroupError::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    /// A member may commit while the group prepares a rebalance: that is its last chance.
    pub fn admit_commit(
        &mut self,
        claim: Claim<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let state = self.state();
        if claim.generation < 0 && state == GroupState::Empty {
            return Ok(());
        }
        let member = self.admit(claim)?;
        if state == GroupState::CompletingRebalance {
            return Err(GroupError::RebalanceInProgress);
        }
        member.vitals.committed(cx.step.now);
        member.extend_session(cx.step.now);
        Ok(())
    }

    fn admit(&mut self, claim: Claim<'_>) -> Result<&mut Member, GroupError> {
        let member = self.roster.admit(claim.instance_id, claim.member_id)?;
        if claim.generation != self.generation {
            return Err(GroupError::IllegalGeneration);
        }
        Ok(member)
    }

    pub fn leave(
        &mut self,
        leavers: &[Leaver<'_>],
        cx: &mut Context<'_, '_>,
    ) -> Vec<Result<(), GroupError>> {
        let size = self.roster.len();
        let remove = |leaver: &Leaver<'_>| {
            if !self.pending.cancel(leaver.member_id) {
                let id = self.roster.instances().resolve(leaver)?;
                let member = self.roster.remove(&id, GroupError::UnknownMemberId, cx);
                let member = member.ok_or(GroupError::UnknownMemberId)?;
                cx.note_departure(
                    self.generation,
                    leaver.cause(),
                    member.identity,
                    member.vitals,
                    leaver.reason,
                );
            }
            Ok(())
        };
        let outcomes = leavers.iter().map(remove).collect();
        if self.roster.len() < size {
            self.start_rebalance(cx);
        }
        self.advance(cx);
        outcomes
    }

    /// Sends all that wait here back to join again.
    pub fn dismiss(&mut self, cx: &mut Context<'_, '_>) {
        self.roster.refuse_all(cx);
    }

    pub fn state(&self) -> GroupState {
        match self.phase {
            Phase::Empty => GroupState::Empty,
            Phase::Preparing { .. } => GroupState::PreparingRebalance,
            Phase::Completing => GroupState::CompletingRebalance,
            Phase::Stable => GroupState::Stable,
        }
    }

    pub fn generation(&self) -> i32 {
        self.generation
    }

    pub fn protocol_type(&self) -> &Arc<str> {
        &self.protocol_type
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.roster.iter()
    }

    /// What a member said for the protocol in force, or else for the one that it prefers.
    pub fn metadata<'a>(&self, member: &'a Member) -> &'a Bytes {
        member.metadata(&self.protocol)
    }

    /// Holds only while the group is empty.
    pub fn emptied_at(&self) -> Option<Timestamp> {
        self.stored.state_changed_at
    }

    /// The topics that the members subscribe to. `None` if they do not say in a way we can read.
    pub fn topics(&self) -> Option<BTreeSet<Arc<str>>> {
        if self.roster.len() > 0 && *self.protocol_type != *PROTOCOL_TYPE {
            return None;
        }
        let mut topics = BTreeSet::new();
        for metadata in BTreeSet::from_iter(self.members().map(|member| self.metadata(member))) {
            topics.extend(Subscription::decode_topics(metadata).ok()?);
        }
        Some(topics)
    }

    pub fn bytes(&self) -> usize {
        self.roster.bytes() + self.pending.bytes() + self.assigned_bytes
    }

    pub fn describe(&self) -> ClassicDescription {
        let is_stable = matches!(self.phase, Phase::Stable);
        let if_stable = |bytes: &Bytes| if is_stable { bytes.clone() } else { Bytes::new() };
        let describe = |member: &Member| ClassicMemberDescription {
            member_id: member.id().clone(),
            instance_id: member.identity.instance_id.clone(),
            client_id: member.identity.client_id.clone(),
            client_host: member.identity.client_host.clone(),
            metadata: if_stable(self.metadata(member)),
            assignment: member.assignment.clone(),
        };
        ClassicDescription {
            state: self.state(),
            protocol_type: self.protocol_type.clone(),
            protocol: if is_stable { self.protocol.clone() } else { Arc::default() },
            members: self.members().map(describe).collect(),
        }
    }
}
