//! ConsumerGroupHeartbeat.

use std::sync::Arc;
use std::time::Duration;

use ottla_config::ConsumerGroupConfig;

use super::inspect::by_topic;
use super::membership::Report;
use super::reconcile::Owned;
use super::{AWAY, Consumer, JOINING, LEAVING};
use crate::groups::{
    ConsumerHeartbeat, ConsumerHeartbeatReply, Context, GroupError, Leaver, Limits,
};
use crate::record::{CurrentAssignment, MemberMetadata, MemberState, Record};

/// The checks that need no group.
pub(crate) fn check_heartbeat(
    heartbeat: &ConsumerHeartbeat<'_>,
    config: &ConsumerGroupConfig,
    limits: &Limits,
) -> Result<(), GroupError> {
    let &ConsumerHeartbeat {
        group, member_id, member_epoch, instance_id, rack, regex, caller, ..
    } = heartbeat;
    let is_blank = |text: &str| text.trim().is_empty();
    let is_joining = member_epoch == JOINING;
    let faults = [
        (
            is_blank(member_id) && (heartbeat.requires_member_id || !is_joining),
            "the member id is empty",
        ),
        (is_blank(group), "the group id is empty"),
        (instance_id.is_some_and(is_blank), "the instance id is empty"),
        (rack.is_some_and(is_blank), "the rack id is empty"),
        (
            is_joining && heartbeat.rebalance_timeout.is_none(),
            "a member that joins must give its rebalance timeout",
        ),
        (
            is_joining && heartbeat.owned.as_ref().is_none_or(|owned| !owned.is_empty()),
            "a member that joins must give an empty list of partitions",
        ),
        (
            is_joining && heartbeat.topics.is_none() && regex.is_none(),
            "a member that joins must give topic names or a regular expression",
        ),
        (
            member_epoch == AWAY && instance_id.is_none(),
            "only a static member can leave for a while",
        ),
        (member_epoch < AWAY, "the member epoch is below -2"),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|&(is_so, _)| is_so) {
        return Err(GroupError::InvalidRequest(fault));
    }
    if heartbeat.assignor.is_some_and(|name| config.assignors.iter().all(|a| a.name() != name)) {
        return Err(GroupError::UnsupportedAssignor);
    }
    let names = [group, member_id, caller.client_id, caller.host].into_iter();
    let topics = heartbeat.topics.iter().flatten().copied();
    limits.admit_member(
        names.chain([instance_id, rack, regex].into_iter().flatten()).chain(topics),
        0,
    )
}

impl Consumer {
    pub fn heartbeat(
        &mut self,
        heartbeat: &ConsumerHeartbeat<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        if matches!(heartbeat.member_epoch, LEAVING | AWAY) {
            return self.depart(heartbeat, cx);
        }
        let owned = Owned(heartbeat.owned.as_deref());
        let place = match heartbeat.member_epoch {
            JOINING => self.place_for_joiner(heartbeat, cx)?,
            _ => Some(self.admit(heartbeat, owned)?),
        };
        let place = place.cloned();
        let id = match (&place, heartbeat.member_id) {
            (_, "") => cx.random_uuid().to_string().into(),
            (Some(place), id) if **place == *id => place.clone(),
            (_, id) => id.into(),
        };
        let has_missed_reply = place
            .as_ref()
            .is_some_and(|place| self.members[place].current.epoch != heartbeat.member_epoch);

        let caller = heartbeat.caller;
        let metadata = updated(self.metadata_at(place.as_ref(), caller), heartbeat);
        let report =
            Report { id: &id, place: place.as_ref(), metadata, owned, caller, reason: None };
        let is_changed = self.hear(report, cx)?;

        // A client says everything again after any error, and is then told everything too.
        let says_all = heartbeat.rebalance_timeout.is_some()
            && (heartbeat.topics.is_some() || heartbeat.regex.is_some())
            && heartbeat.owned.is_some();
        let current = &self.members[&id].current;
        Ok(ConsumerHeartbeatReply {
            member_epoch: current.epoch,
            heartbeat_interval: cx.config.consumer.heartbeat_interval,
            assignment: (is_changed || says_all || has_missed_reply)
                .then(|| by_topic(current.assigned.keys())),
            member_id: id,
        })
    }

    fn place_for_joiner(
        &self,
        heartbeat: &ConsumerHeartbeat<'_>,
        cx: &Context<'_, '_>,
    ) -> Result<Option<&Arc<str>>, GroupError> {
        let holder = self.instances.holder(heartbeat.instance_id);
        // The holder itself joins again if it was fenced or missed its first reply. A classic
        // holder has no way to say that it is away.
        if let Some(id) = holder.filter(|&id| **id != *heartbeat.member_id)
            && self.members[id].current.epoch != AWAY
            && !self.members[id].is_classic()
        {
            return Err(GroupError::UnreleasedInstanceId);
        }
        let place = holder.or_else(|| self.id_of(heartbeat.member_id));
        self.check_room(place, cx)?;
        Ok(place)
    }

    fn admit(
        &self,
        heartbeat: &ConsumerHeartbeat<'_>,
        owned: Owned<'_>,
    ) -> Result<&Arc<str>, GroupError> {
        let (id, member) = self.member(heartbeat.instance_id, heartbeat.member_id)?;
        let (current, claimed) = (&member.current, heartbeat.member_epoch);
        // The epoch before is good if the member only missed the reply that ended it.
        let has_missed_reply = claimed < current.epoch
            && claimed == current.previous_epoch
            && owned.is_within(&current.assigned);
        if current.state == MemberState::Unknown || (claimed != current.epoch && !has_missed_reply)
        {
            return Err(GroupError::FencedMemberEpoch);
        }
        Ok(id)
    }

    fn depart(
        &mut self,
        heartbeat: &ConsumerHeartbeat<'_>,
        cx: &mut Context<'_, '_>,
    ) -> Result<ConsumerHeartbeatReply, GroupError> {
        let &ConsumerHeartbeat { member_id, instance_id, member_epoch, .. } = heartbeat;
        let (id, member) = self.member(instance_id, member_id)?;
        let id = id.clone();
        if member_epoch == AWAY {
            // Its partitions wait for its next life, which starts again from epoch 0.
            let current = CurrentAssignment {
                epoch: AWAY,
                assigned: member.current.assigned.keys().map(|&p| (p, JOINING)).collect(),
                revoking: Default::default(),
                ..member.current
            };
            let (group, member) = (cx.group.clone(), id.clone());
            self.write(Record::Current { group, member, value: Some(current) }, cx);
            self.set_duty(&id, None);
        } else {
            self.let_go(&Leaver { member_id, instance_id, reason: None }, cx)?;
            self.update_epoch(true, cx);
        }
        Ok(ConsumerHeartbeatReply {
            member_id: id,
            member_epoch,
            heartbeat_interval: Duration::ZERO,
            assignment: None,
        })
    }
}

fn updated(mut metadata: MemberMetadata, heartbeat: &ConsumerHeartbeat<'_>) -> MemberMetadata {
    for (known, said) in [
        (&mut metadata.instance_id, heartbeat.instance_id),
        (&mut metadata.rack_id, heartbeat.rack),
        (&mut metadata.assignor, heartbeat.assignor),
        (&mut metadata.regex, heartbeat.regex),
    ] {
        if let Some(said) = said.filter(|&said| known.as_deref() != Some(said)) {
            *known = (!said.is_empty()).then(|| said.into());
        }
    }
    if let Some(topics) = &heartbeat.topics {
        metadata.topics = Arc::new(topics.iter().map(|&topic| topic.into()).collect());
    }
    metadata.rebalance_timeout = heartbeat.rebalance_timeout.unwrap_or(metadata.rebalance_timeout);
    metadata.classic = None;
    metadata
}
