//! Between a classic group and its record.

use std::sync::Arc;

use super::{Classic, Member, Phase, Roster};
use crate::consumer_protocol::PROTOCOL_TYPE;
use crate::groups::{Agenda, Cause, Context, Identity};
use crate::record::{ClassicGroup, ClassicMember, ClassicProtocol, Record};

/// What is left of a consumer group that has only classic members.
pub(crate) struct Handover {
    pub generation: i32,
    /// They have a protocol in common.
    pub members: Vec<Member>,
    /// Whether each holds just what it should, so that no rebalance is needed.
    pub is_settled: bool,
}

impl Classic {
    /// Its members wait in the record until it is resumed, since replay may yet bring a later one.
    pub fn new(stored: ClassicGroup) -> Self {
        Self {
            phase: Phase::Empty,
            generation: stored.generation,
            protocol_type: stored.protocol_type.clone(),
            protocol: stored.protocol.clone().unwrap_or_default(),
            leader: stored.leader.clone(),
            roster: Roster::default(),
            pending: Agenda::default(),
            assigned_bytes: stored.members.iter().map(|member| member.assignment.len()).sum(),
            sync_by: None,
            stragglers: None,
            stored,
        }
    }

    pub fn resume(&mut self, cx: &mut Context<'_, '_>) {
        for stored in &self.stored.members {
            let identity = Identity {
                member_id: stored.id.clone(),
                instance_id: stored.instance_id.clone(),
                client_id: stored.client_id.clone(),
                client_host: stored.client_host.clone(),
            };
            let (name, metadata) = (self.protocol.clone(), stored.subscription.clone());
            let protocols = vec![ClassicProtocol { name, metadata }];
            let mut member =
                Member::new(identity, stored.rebalance_timeout, stored.session_timeout, protocols);
            member.assignment = stored.assignment.clone();
            self.roster.insert(member, cx);
            self.phase = Phase::Stable;
        }
        let cause = match self.roster.len() {
            0 => return,
            size if size > cx.config.classic.max_size => Cause::TooManyMembers,
            _ if self.leader.is_none() => Cause::Downgraded,
            _ => return,
        };
        cx.note(self.generation, cause, None, None);
        self.start_rebalance(cx);
    }

    /// A group that needs a rebalance is stored without a leader. Otherwise it would come back
    /// from a reload as stable, with partitions that nobody reads.
    pub fn take_over(handover: Handover, cx: &mut Context<'_, '_>) -> Self {
        let Handover { generation, members, is_settled } = handover;
        let mut classic = Self::new(ClassicGroup {
            protocol_type: PROTOCOL_TYPE.into(),
            generation,
            protocol: None,
            leader: members.first().filter(|_| is_settled).map(|first| first.id().clone()),
            state_changed_at: None,
            members: Vec::new(),
        });
        for member in members {
            classic.roster.insert(member, cx);
        }
        classic.protocol = classic.roster.elect_protocol();
        classic.phase = Phase::Stable;
        classic.store(cx);
        cx.note(generation, Cause::Downgraded, None, None);
        if !is_settled {
            classic.start_rebalance(cx);
        }
        classic
    }

    /// Writes the current generation.
    pub(super) fn store(&mut self, cx: &mut Context<'_, '_>) {
        let store = |member: &Member| ClassicMember {
            id: member.id().clone(),
            instance_id: member.identity.instance_id.clone(),
            client_id: member.identity.client_id.clone(),
            client_host: member.identity.client_host.clone(),
            rebalance_timeout: member.rebalance_timeout,
            session_timeout: member.session_timeout,
            subscription: self.metadata(member).clone(),
            assignment: member.assignment.clone(),
        };
        self.stored = ClassicGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: (self.roster.len() > 0).then(|| self.protocol.clone()),
            leader: self.leader.clone(),
            state_changed_at: Some(cx.step.wall_clock),
            members: self.members().map(store).collect(),
        };
        self.write(cx);
    }

    /// Static members that restarted during the rebalance are about to learn their new ids. Were
    /// the old ones to come back with a reload, these members would be fenced, which ends them.
    pub(super) fn store_new_ids(&mut self, cx: &mut Context<'_, '_>) {
        let mut is_changed = false;
        for stored in &mut self.stored.members {
            let holder = self.roster.instances().holder(stored.instance_id.as_deref());
            if let Some(holder) = holder.filter(|&holder| *holder != stored.id) {
                let old = std::mem::replace(&mut stored.id, Arc::clone(holder));
                if self.stored.leader == Some(old) {
                    self.stored.leader = Some(holder.clone());
                }
                is_changed = true;
            }
        }
        if is_changed {
            self.write(cx);
        }
    }

    fn write(&self, cx: &mut Context<'_, '_>) {
        let value = Some(self.stored.clone());
        cx.step.records.push(Record::ClassicGroup { group: cx.group.clone(), value });
    }
}
