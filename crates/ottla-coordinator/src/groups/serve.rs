//! The requests that may change a group: their checks, and which protocol serves them.

use super::inspect::NOT_FOUND;
use super::{
    Caller, Claim, Commit, ConsumerHeartbeat, ConsumerHeartbeatReply, GroupError, Groups, Join,
    Leaver, Membership, Reply, SyncGroup,
};
use crate::offsets::Draft;
use crate::record::MAX_STRING_BYTES;
use crate::{Step, Ticket, consumer};

/// One result for each item of a request, in its order, unless the whole request is refused.
pub type Outcomes = Result<Vec<Result<(), GroupError>>, GroupError>;

const UNKNOWN_MEMBER: GroupError = GroupError::UnknownMemberId;

impl Groups {
    /// The ticket gets one [`Reply::Join`], in this step or a later one.
    pub fn join(&mut self, join: &Join<'_>, ticket: Ticket, step: &mut Step<'_, Self>) {
        if let Err(error) = self.try_join(join, ticket, step) {
            let is_out = matches!(error, GroupError::GroupMaxSizeReached(_));
            let member_id = if is_out { "" } else { join.member_id };
            step.replies.push((ticket, Reply::refuse_join(error, member_id)));
        }
    }

    fn try_join(
        &mut self,
        join: &Join<'_>,
        ticket: Ticket,
        step: &mut Step<'_, Self>,
    ) -> Result<(), GroupError> {
        check_id(join.group)?;
        if !self.config.classic.session_timeouts.contains(&join.session_timeout) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        let names = [join.member_id, join.caller.client_id, join.caller.host, join.protocol_type];
        let protocols = join.protocols.iter().map(|&(name, _)| name);
        let metadata = join.protocols.iter().map(|(_, metadata)| metadata.len()).sum();
        self.limits
            .admit_member(names.into_iter().chain(join.instance_id).chain(protocols), metadata)?;
        if join.member_id.is_empty() {
            self.make_room(join.group)?;
        }
        self.visit(join.group, step, |group, cx| group.join(join, ticket, cx))
            .unwrap_or(Err(UNKNOWN_MEMBER))
    }

    /// The ticket gets one [`Reply::Sync`], in this step or a later one.
    pub fn sync(&mut self, sync: &SyncGroup<'_>, ticket: Ticket, step: &mut Step<'_, Self>) {
        let accepted = check_id(sync.claim.group).and_then(|()| {
            self.visit(sync.claim.group, step, |group, cx| match &mut group.membership {
                Membership::Classic(classic) => classic.sync(sync, ticket, cx),
                Membership::Consumer(consumer) => {
                    let synced = consumer.classic_sync(sync, cx)?;
                    cx.reply(ticket, Reply::Sync(Ok(synced)));
                    Ok(())
                }
                Membership::None => Err(UNKNOWN_MEMBER),
            })
            .unwrap_or(Err(UNKNOWN_MEMBER))
        });
        if let Err(error) = accepted {
            step.replies.push((ticket, Reply::Sync(Err(error))));
        }
    }

    pub fn heartbeat(
        &mut self,
        claim: Claim<'_>,
        caller: Caller<'_>,
        step: &mut Step<'_, Self>,
    ) -> Result<(), GroupError> {
        check_id(claim.group)?;
        self.visit(claim.group, step, |group, cx| match &mut group.membership {
            Membership::Classic(classic) => classic.heartbeat(claim, caller, cx),
            Membership::Consumer(consumer) => consumer.classic_heartbeat(claim, caller, cx),
            Membership::None => Err(UNKNOWN_MEMBER),
        })
        .unwrap_or(Err(UNKNOWN_MEMBER))
    }

    /// Below version 3 there is one leaver, whose error is the reply's.
    pub fn leave(
        &mut self,
        group: &str,
        leavers: &[Leaver<'_>],
        step: &mut Step<'_, Self>,
    ) -> Outcomes {
        check_id(group)?;
        let outcomes = self.visit(group, step, |group, cx| match &mut group.membership {
            Membership::Classic(classic) => Some(classic.leave(leavers, cx)),
            Membership::Consumer(consumer) => Some(consumer.leave(leavers, cx)),
            Membership::None => None,
        });
        Ok(outcomes.flatten().unwrap_or_else(|| vec![Err(UNKNOWN_MEMBER); leavers.len()]))
    }

    pub fn consumer_heartbeat(
        &mut self,
        heartbeat: &ConsumerHeartbeat<'_>,
        step: &mut Step<'_, Self>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        consumer::check_heartbeat(heartbeat, &self.config.consumer, &self.limits)?;
        if heartbeat.member_epoch == consumer::JOINING {
            self.make_room(heartbeat.group)?;
        }
        self.visit(heartbeat.group, step, |group, cx| group.consumer_heartbeat(heartbeat, cx))
            .unwrap_or(Err(NOT_FOUND))
    }

    /// As in Kafka, an error of the group's goes on each partition that exists.
    pub fn commit_offsets(&mut self, commit: &Commit<'_>, step: &mut Step<'_, Self>) -> Outcomes {
        let Claim { group, generation, .. } = commit.claim;
        // Kafka still lets the empty id hold offsets.
        if !group.is_empty() {
            check_id(group)?;
        }
        let draft = Draft::new(commit, step.image, self.config.offset_metadata_max_bytes);
        let room = if generation < 0 { self.make_room(group) } else { Ok(()) };
        let verdict = room.and_then(|()| {
            let unknown =
                if commit.knows_member_epochs { NOT_FOUND } else { GroupError::IllegalGeneration };
            self.visit(group, step, |group, cx| group.commit(&draft, cx)).unwrap_or(Err(unknown))
        });
        Ok(draft.into_outcomes(verdict))
    }

    /// One outcome for each topic.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        topics: &[(&str, Vec<u32>)],
        step: &mut Step<'_, Self>,
    ) -> Outcomes {
        check_id(group)?;
        self.visit(group, step, |group, cx| group.delete_offsets(topics, cx))
            .unwrap_or(Err(NOT_FOUND))
    }

    pub fn delete_group(
        &mut self,
        group: &str,
        step: &mut Step<'_, Self>,
    ) -> Result<(), GroupError> {
        self.visit(group, step, |group, cx| group.delete(cx)).unwrap_or(Err(NOT_FOUND))
    }
}

fn check_id(group: &str) -> Result<(), GroupError> {
    if group.is_empty() || group.len() > MAX_STRING_BYTES {
        return Err(GroupError::InvalidGroupId);
    }
    Ok(())
}
