//! The consumer protocol (KIP-848): the coordinator computes a target for each member, and moves
//! the member towards it, one heartbeat at a time.
//!
//! This file holds the state and how records change it.

mod classic_members;
mod conversion;
mod heartbeat;
mod inspect;
mod membership;
mod reconcile;
mod subscriptions;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use conversion::{records_of_new_group, records_of_upgrade};
pub(crate) use heartbeat::check_heartbeat;
use ottla_platform::Instant;
use ottla_records::PartitionId;
use subscriptions::Subscriptions;
pub(crate) use subscriptions::compile;

use crate::assignor::Partitions;
use crate::classic::weigh_protocols;
use crate::groups::{Agenda, Cause, Context, Count, Identity, Instances, Tally, Vitals, weigh};
use crate::record::{CurrentAssignment, GroupEpoch, MemberMetadata, Record, TargetEpoch};

/// The member epochs that are not epochs.
pub(crate) const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const AWAY: i32 = -2;

/// Of a group that has assigned nothing yet.
pub(crate) const FIRST_EPOCH: i32 = 1;

pub(crate) struct Consumer {
    /// Rises whenever the targets need computing again.
    epoch: GroupEpoch,
    target: TargetEpoch,
    members: BTreeMap<Arc<str>, Member>,
    subscriptions: Subscriptions,
    deadlines: Agenda,

    // The rest follows from `members`.
    instances: Instances,
    /// The partitions that some member has been given and has not yet given up.
    held: Tally<PartitionId>,
    assignors: Tally<Arc<str>>,
    classic_members: usize,
    classic_protocols: Tally<Arc<str>>,
    bytes: usize,
}

#[derive(Default)]
struct Member {
    /// `None` only during replay: after compaction, a member's records come in any order.
    metadata: Option<Arc<MemberMetadata>>,
    target: Partitions,
    current: CurrentAssignment,
    vitals: Vitals,
    session_ends: Option<Instant>,
    /// By when it must take the next step in a rebalance, and what it is called if it does not.
    duty: Option<(Instant, Cause)>,
}

impl Default for Consumer {
    fn default() -> Self {
        Self {
            epoch: GroupEpoch { epoch: FIRST_EPOCH, metadata_hash: 0 },
            target: TargetEpoch { epoch: FIRST_EPOCH, computed_at: None },
            members: BTreeMap::new(),
            subscriptions: Subscriptions::default(),
            deadlines: Agenda::default(),
            instances: Instances::default(),
            held: Tally::default(),
            assignors: Tally::default(),
            classic_members: 0,
            classic_protocols: Tally::default(),
            bytes: 0,
        }
    }
}

/// Whether it is a record of a consumer group, and not a tombstone.
pub(crate) fn holds_state(record: &Record) -> bool {
    matches!(
        record,
        Record::ConsumerGroup { value: Some(_), .. }
            | Record::Member { value: Some(_), .. }
            | Record::TargetEpoch { value: Some(_), .. }
            | Record::Target { value: Some(_), .. }
            | Record::Current { value: Some(_), .. }
            | Record::Regex { value: Some(_), .. }
    )
}

impl Consumer {
    pub fn apply(&mut self, record: &Record) {
        match record {
            Record::ConsumerGroup { value: Some(epoch), .. } => self.epoch = *epoch,
            Record::TargetEpoch { value: Some(target), .. } => self.target = *target,
            Record::Regex { regex, value, .. } => self.subscriptions.apply(regex, value.as_ref()),
            Record::Member { group, member, value } => {
                self.set_metadata(group, member, value.as_ref())
            }
            Record::Target { member, value, .. } => {
                if let Some(member) = member_for(&mut self.members, member, value.is_some()) {
                    member.target = value.clone().unwrap_or_default();
                }
            }
            Record::Current { member, value, .. } => self.set_current(member, value.as_ref()),
            _ => {}
        }
    }

    fn write(&mut self, record: Record, cx: &mut Context<'_, '_>) {
        self.apply(&record);
        cx.step.records.push(record);
    }

    fn set_metadata(&mut self, group: &str, id: &Arc<str>, value: Option<&Arc<MemberMetadata>>) {
        let new = value.map(|metadata| self.subscriptions.share(metadata));
        if let Some(new) = &new {
            self.count(group, id, new, Count::In);
        }
        let old = match &new {
            Some(new) => self.members.entry(id.clone()).or_default().metadata.replace(new.clone()),
            None => {
                self.set_current(id, None);
                self.deadlines.cancel(id);
                self.members.remove(id).and_then(|member| member.metadata)
            }
        };
        if let Some(old) = old {
            self.count(group, id, &old, Count::Out);
            self.instances.count(old.instance_id.as_ref(), id, Count::Out);
        }
        if let Some(new) = new {
            self.instances.count(new.instance_id.as_ref(), id, Count::In);
        }
    }

    fn count(&mut self, group: &str, id: &str, metadata: &MemberMetadata, count: Count) {
        self.subscriptions.count(metadata, count);
        if let Some(assignor) = &metadata.assignor {
            self.assignors.count(assignor, count);
        }
        if let Some(classic) = &metadata.classic {
            count.adjust(&mut self.classic_members, 1);
            for protocol in &classic.protocols {
                self.classic_protocols.count(&protocol.name, count);
            }
        }
        count.adjust(&mut self.bytes, weight(group, id, metadata));
    }

    fn set_current(&mut self, id: &Arc<str>, value: Option<&CurrentAssignment>) {
        let Some(member) = member_for(&mut self.members, id, value.is_some()) else { return };
        let old = std::mem::replace(&mut member.current, value.cloned().unwrap_or_default());
        for (current, count) in [(&member.current, Count::In), (&old, Count::Out)] {
            for partition in current.assigned.keys().chain(current.revoking.keys()) {
                self.held.count(partition, count);
            }
        }
    }

    /// The records that take the whole group away, in the order that Kafka expects.
    pub fn tombstones(&self, group: &Arc<str>) -> Vec<Record> {
        let members = self.members.keys().flat_map(|member| member_tombstones(group, member));
        let patterns = self.subscriptions.resolved_patterns().map(|regex| Record::Regex {
            group: group.clone(),
            regex: regex.clone(),
            value: None,
        });
        let epochs = [
            Record::TargetEpoch { group: group.clone(), value: None },
            Record::ConsumerGroup { group: group.clone(), value: None },
        ];
        members.chain(patterns).chain(epochs).collect()
    }
}

impl Member {
    fn metadata(&self) -> &MemberMetadata {
        self.metadata.as_ref().expect("every member has metadata once its group has resumed")
    }

    fn is_classic(&self) -> bool {
        self.metadata().classic.is_some()
    }

    fn identity(&self, id: &Arc<str>) -> Identity {
        let metadata = self.metadata();
        Identity {
            member_id: id.clone(),
            instance_id: metadata.instance_id.clone(),
            client_id: metadata.client_id.clone(),
            client_host: metadata.client_host.clone(),
        }
    }
}

fn member_for<'a>(
    members: &'a mut BTreeMap<Arc<str>, Member>,
    id: &Arc<str>,
    create: bool,
) -> Option<&'a mut Member> {
    if create { Some(members.entry(id.clone()).or_default()) } else { members.get_mut(id) }
}

fn member_tombstones(group: &Arc<str>, member: &Arc<str>) -> [Record; 3] {
    [
        Record::Current { group: group.clone(), member: member.clone(), value: None },
        Record::Target { group: group.clone(), member: member.clone(), value: None },
        Record::Member { group: group.clone(), member: member.clone(), value: None },
    ]
}

/// Leaves out the member's topics, which it may share with others.
fn weight(group: &str, id: &str, metadata: &MemberMetadata) -> usize {
    let MemberMetadata { instance_id, rack_id, regex, client_id, client_host, .. } = metadata;
    let optional = [instance_id, rack_id, regex].into_iter().flatten();
    3 * weigh([group, id])
        + weigh(optional.chain([client_id, client_host]).map(|string| &**string))
        + metadata.classic.as_ref().map_or(0, |classic| weigh_protocols(&classic.protocols))
}
