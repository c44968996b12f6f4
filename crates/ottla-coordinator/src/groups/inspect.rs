//! The requests that only read.

use std::sync::Arc;

use ottla_metadata::Image;
use ottla_platform::Instant;

use super::{
    Activity, ClassicDescription, ConsumerDescription, GroupError, GroupListing, GroupState,
    GroupType, Groups, Identity, Membership, OffsetReader, Offsets, Vitals,
};
use crate::consumer_protocol::PROTOCOL_TYPE;

pub(super) const NOT_FOUND: GroupError = GroupError::GroupIdNotFound("there is no such group");
pub(super) const NOT_A_CONSUMER_GROUP: GroupError =
    GroupError::GroupIdNotFound("the group is not a consumer group");

impl Groups {
    /// An unknown group has no offsets, and that is no error. Every offset is of a topic that
    /// exists in the latest metadata, so a topic's id can be turned into its name there.
    pub fn offsets(&self, reader: OffsetReader<'_>) -> Result<&Offsets, GroupError> {
        let Some(group) = self.group(reader.group) else { return Ok(Offsets::none()) };
        if let Membership::Consumer(consumer) = &group.membership {
            consumer.admit_reader(reader)?;
        }
        Ok(&group.offsets)
    }

    pub fn list(&self) -> impl Iterator<Item = GroupListing> {
        self.slots.values().map(|slot| {
            let (group_type, state, protocol_type) = match &slot.group.membership {
                Membership::None => (GroupType::Classic, GroupState::Empty, Arc::default()),
                Membership::Classic(classic) => {
                    (GroupType::Classic, classic.state(), classic.protocol_type().clone())
                }
                Membership::Consumer(consumer) => {
                    (GroupType::Consumer, consumer.state(), PROTOCOL_TYPE.into())
                }
            };
            GroupListing { group: slot.id.clone(), group_type, state, protocol_type }
        })
    }

    /// DescribeGroups shows a group that is not found as `Dead`, and the error only from version 6.
    pub fn describe_classic(&self, group: &str) -> Result<ClassicDescription, GroupError> {
        match &self.group(group).ok_or(NOT_FOUND)?.membership {
            Membership::None => Ok(ClassicDescription {
                state: GroupState::Empty,
                protocol_type: Arc::default(),
                protocol: Arc::default(),
                members: Vec::new(),
            }),
            Membership::Classic(classic) => Ok(classic.describe()),
            Membership::Consumer(_) => {
                Err(GroupError::GroupIdNotFound("the group is not a classic group"))
            }
        }
    }

    pub fn describe_consumer(
        &self,
        group: &str,
        image: &Image,
    ) -> Result<ConsumerDescription, GroupError> {
        match &self.group(group).ok_or(NOT_FOUND)?.membership {
            Membership::Consumer(consumer) => Ok(consumer.describe(&self.config.consumer, image)),
            _ => Err(NOT_A_CONSUMER_GROUP),
        }
    }

    /// The group's last rebalances, and how its members are doing.
    pub fn activity(&self, group: &str, now: Instant) -> Result<Activity, GroupError> {
        let slot = self.slots.get(group).ok_or(NOT_FOUND)?;
        let examine = |(member, vitals): (Identity, Vitals)| {
            let evidence = vitals.evidence(&member, &*self.witness, now);
            (member, evidence)
        };
        let members = match &slot.group.membership {
            Membership::None => Vec::new(),
            Membership::Classic(classic) => {
                classic.members().map(|m| examine((m.identity.clone(), m.vitals))).collect()
            }
            Membership::Consumer(consumer) => consumer.vitals().map(examine).collect(),
        };
        Ok(Activity { rebalances: slot.history.to_vec(), members })
    }
}
