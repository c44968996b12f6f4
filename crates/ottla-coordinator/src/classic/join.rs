//! JoinGroup: who may join, and whether that takes a rebalance.

use std::sync::Arc;

use super::{Classic, Member, NO_COMMON_PROTOCOL, Parked, Phase};
use crate::Ticket;
use crate::groups::{Cause, Context, GroupError, Identity, Join, Joined, JoinedMember, Reply};

/// Of a client's name, at the start of the ids that it is given.
const MAX_ID_PREFIX_BYTES: usize = 255;

pub(crate) fn check_offer(join: &Join<'_>) -> Result<(), GroupError> {
    if join.protocol_type.is_empty() || join.protocols.is_empty() {
        return Err(GroupError::InconsistentGroupProtocol("the member offers no protocol"));
    }
    Ok(())
}

impl Classic {
    /// Unless it fails, the ticket is answered or parked.
    pub fn join(
        &mut self,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        self.check_room(join, cx)?;
        check_offer(join)?;
        let is_supported = *self.protocol_type == *join.protocol_type
            && join.protocols.iter().any(|(name, _)| self.roster.all_support(name));
        if self.roster.len() > 0 && !is_supported {
            return Err(NO_COMMON_PROTOCOL);
        }

        if join.needs_id_first() {
            self.hand_out_id(join, ticket, cx)
        } else if join.member_id.is_empty() {
            let member = candidate(join, new_id(join, cx), cx);
            match self.roster.instances().holder(join.instance_id).cloned() {
                Some(holder) => self.replace(&holder, member, join, ticket, cx),
                None => self.add(member, join, ticket, cx),
            }
        } else if join.instance_id.is_none() && self.pending.contains(join.member_id) {
            self.add(candidate(join, join.member_id.into(), cx), join, ticket, cx)
        } else {
            self.rejoin(join, ticket, cx)
        }
    }

    /// During a rebalance the places go to those that join first, which is how a group shrinks to
    /// a lowered limit.
    fn check_room(&mut self, join: &Join<'_>, cx: &mut Context<'_, '_>) -> Result<(), GroupError> {
        let holder = self.roster.instances().holder(join.instance_id);
        let id = holder.filter(|_| join.member_id.is_empty()).map_or(join.member_id, |id| id);
        let member = self.roster.get(id);
        let (has_place, taken) = match self.phase {
            Phase::Preparing { .. } => {
                (member.is_some_and(Member::has_joined), self.roster.joined())
            }
            _ => (member.is_some(), self.roster.len()),
        };
        if has_place || taken < cx.config.classic.max_size {
            return Ok(());
        }
        self.pending.cancel(join.member_id);
        self.roster.remove(join.member_id, GroupError::UnknownMemberId, cx);
        self.advance(cx);
        Err(GroupError::GroupMaxSizeReached("the group has group.max.size members"))
    }

    fn hand_out_id(
        &mut self,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        if self.pending.len() >= cx.limits.pending_members {
            return Err(GroupError::GroupMaxSizeReached(
                "too many members have been given an id and have not joined with it",
            ));
        }
        cx.admit_more()?;
        let id = new_id(join, cx);
        self.pending.wake_by(&id, cx.step.now + join.session_timeout);
        cx.reply(ticket, Reply::refuse_join(GroupError::MemberIdRequired, id));
        Ok(())
    }

    fn add(
        &mut self,
        member: Member,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        cx.admit_growth(self.roster.bytes(), 0, member.weight(cx.group))?;
        let id = member.id().clone();
        if self.roster.len() == 0 {
            self.protocol_type = join.protocol_type.into();
            self.leader = Some(id.clone());
        }
        self.pending.cancel(&id);
        self.roster.insert(member, cx);
        if let Phase::Preparing { gathering: Some(gathering), .. } = &mut self.phase {
            gathering.on_arrival(cx.step.now);
        }
        self.await_generation(&id, Parked::FirstJoin(ticket), Cause::Joined, join, cx);
        Ok(())
    }

    fn rejoin(
        &mut self,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let known = self.roster.admit(join.instance_id, join.member_id)?;
        known.vitals.heard(join.caller, cx.step.now);
        let id = known.id().clone();
        let mut member = candidate(join, id.clone(), cx);
        member.identity.instance_id.clone_from(&known.identity.instance_id);
        let is_unchanged = member.protocols == known.protocols;

        // It has only missed our answer. A stable group's leader is the exception: joining again
        // is how it asks for a rebalance.
        let is_leader = self.leader.as_ref() == Some(&id);
        let is_repeat = match self.phase {
            Phase::Completing => is_unchanged,
            Phase::Stable => is_unchanged && !is_leader,
            Phase::Empty | Phase::Preparing { .. } => false,
        };
        if is_repeat {
            known.extend_session(cx.step.now);
            cx.reply(ticket, Reply::Join(Ok(self.joined(&id))));
            return Ok(());
        }
        self.succeed(&id, member, GroupError::RebalanceInProgress, join, cx)?;
        let cause = if is_unchanged { Cause::Rejoined } else { Cause::SubscriptionChanged };
        self.await_generation(&id, Parked::Join(ticket), cause, join, cx);
        Ok(())
    }

    /// A static member has restarted. It takes its old self's place under a new id (KIP-345).
    fn replace(
        &mut self,
        old_id: &Arc<str>,
        member: Member,
        join: &Join<'_>,
        ticket: Ticket,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let id = member.id().clone();
        self.succeed(old_id, member, GroupError::FencedInstanceId, join, cx)?;
        let is_leader = self.leader.as_ref() == Some(old_id);
        if is_leader {
            self.leader = Some(id.clone());
        }
        // While the group completes a rebalance, its leader is assigning to the old id.
        if !matches!(self.phase, Phase::Stable) || self.roster.elect_protocol() != self.protocol {
            self.await_generation(&id, Parked::Join(ticket), Cause::Joined, join, cx);
            return Ok(());
        }
        self.store(cx);
        let mut joined = self.joined(&id);
        if is_leader && join.can_skip_assignment {
            joined.skip_assignment = true;
        } else if is_leader {
            // An older client would assign if it knew that it leads, and nobody would hear of it.
            joined.leader = old_id.clone();
            joined.members.clear();
        }
        cx.reply(ticket, Reply::Join(Ok(joined)));
        Ok(())
    }

    /// Puts `member` in the place of another, whose waiting request gets `error`.
    fn succeed(
        &mut self,
        old_id: &str,
        mut member: Member,
        error: GroupError,
        join: &Join<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<(), GroupError> {
        let before = self.roster.get(old_id).map_or(0, |old| old.weight(cx.group));
        cx.admit_growth(self.roster.bytes(), before, member.weight(cx.group))?;
        if let Some(old) = self.roster.remove(old_id, error, cx) {
            (member.assignment, member.vitals) = (old.assignment, old.vitals);
            member.vitals.heard(join.caller, cx.step.now);
        }
        self.roster.insert(member, cx);
        Ok(())
    }

    fn await_generation(
        &mut self,
        id: &str,
        request: Parked,
        cause: Cause,
        join: &Join<'_>,
        cx: &mut Context<'_, '_>,
    ) {
        if self.start_rebalance(cx) {
            let member = self.roster.get(id).map(|member| member.identity.clone());
            cx.note(self.generation, cause, member, join.reason);
            if matches!(request, Parked::FirstJoin(_)) {
                self.gather_stragglers(cx);
            }
        }
        self.roster.park(id, request, cx);
        self.advance(cx);
    }

    /// What a member is told of the current generation.
    pub(super) fn joined(&self, id: &Arc<str>) -> Joined {
        let leader = self.leader.clone().unwrap_or_default();
        let introduce = |member: &Member| JoinedMember {
            member_id: member.id().clone(),
            instance_id: member.identity.instance_id.clone(),
            metadata: self.metadata(member).clone(),
        };
        Joined {
            member_id: id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            members: if leader == *id {
                self.members().map(introduce).collect()
            } else {
                Vec::new()
            },
            leader,
            skip_assignment: false,
        }
    }
}

fn new_id(join: &Join<'_>, cx: &mut Context<'_, '_>) -> Arc<str> {
    let name = join.instance_id.unwrap_or(join.caller.client_id);
    format!("{}-{}", &name[..name.floor_char_boundary(MAX_ID_PREFIX_BYTES)], cx.random_uuid())
        .into()
}

fn candidate(join: &Join<'_>, member_id: Arc<str>, cx: &Context<'_, '_>) -> Member {
    let identity = Identity {
        member_id,
        instance_id: join.instance_id.map(Arc::from),
        client_id: join.caller.client_id.into(),
        client_host: join.caller.host.into(),
    };
    let mut member =
        Member::new(identity, join.rebalance_timeout, join.session_timeout, join.copy_protocols());
    member.vitals.heard(join.caller, cx.step.now);
    member
}
