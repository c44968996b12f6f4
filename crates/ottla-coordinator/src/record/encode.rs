//! Records to bytes, each at the version that Kafka 4.4 writes.

use std::collections::BTreeMap;

use ottla_records::{LeaderEpoch, PartitionId, Timestamp};

use super::{
    ClassicGroup, CommittedOffset, CurrentAssignment, GroupEpoch, MemberMetadata, Record,
    ResolvedRegex, TargetEpoch, kind,
};
use crate::assignor::Partitions;
use crate::primitives::Writer;

pub fn key(record: &Record, out: &mut Vec<u8>) {
    let (kind, name) = match record {
        Record::Offset { topic, .. } => (kind::OFFSET, Some(topic)),
        Record::ClassicGroup { .. } => (kind::CLASSIC_GROUP, None),
        Record::ConsumerGroup { .. } => (kind::CONSUMER_GROUP, None),
        Record::Member { member, .. } => (kind::MEMBER, Some(member)),
        Record::TargetEpoch { .. } => (kind::TARGET_EPOCH, None),
        Record::Target { member, .. } => (kind::TARGET, Some(member)),
        Record::Current { member, .. } => (kind::CURRENT, Some(member)),
        Record::Regex { regex, .. } => (kind::REGEX, Some(regex)),
    };
    let mut w = Writer::new(out);
    w.i16(kind);
    w.string(record.group());
    if let Some(name) = name {
        w.string(name);
    }
    if let Record::Offset { partition, .. } = record {
        w.partition(*partition);
    }
}

pub fn value(record: &Record, out: &mut Vec<u8>) -> bool {
    let written = match record {
        Record::Offset { value, .. } => value.as_ref().map(|v| offset(v, out)),
        Record::ClassicGroup { value, .. } => value.as_ref().map(|v| classic_group(v, out)),
        Record::ConsumerGroup { value, .. } => value.map(|v| group_epoch(v, out)),
        Record::Member { value, .. } => value.as_ref().map(|v| member(v, out)),
        Record::TargetEpoch { value, .. } => value.map(|v| target_epoch(v, out)),
        Record::Target { value, .. } => value.as_ref().map(|v| target(v, out)),
        Record::Current { value, .. } => value.as_ref().map(|v| current(v, out)),
        Record::Regex { value, .. } => value.as_ref().map(|v| regex(v, out)),
    };
    written.is_some()
}

fn open(out: &mut Vec<u8>, version: i16) -> Writer<'_> {
    let mut w = Writer::new(out);
    w.i16(version);
    w
}

fn offset(offset: &CommittedOffset, out: &mut Vec<u8>) {
    // Only version 1 can hold an expiry.
    let version = if offset.expires_at.is_some() { 1 } else { 4 };
    let mut w = open(out, version).flexible(version == 4);
    w.i64(offset.offset);
    if version == 4 {
        w.i32(offset.leader_epoch.map_or(-1, LeaderEpoch::to_wire));
    }
    w.string(&offset.metadata);
    w.i64(offset.committed_at.0);
    if let Some(expiry) = offset.expires_at {
        w.i64(expiry.0);
    }
    w.tag_zero(offset.topic_id, Writer::topic_id);
}

fn classic_group(group: &ClassicGroup, out: &mut Vec<u8>) {
    let mut w = open(out, 3);
    w.string(&group.protocol_type);
    w.i32(group.generation);
    w.nullable_string(group.protocol.as_deref());
    w.nullable_string(group.leader.as_deref());
    w.i64(group.state_changed_at.unwrap_or(Timestamp::NONE).0);
    w.array(&group.members, |w, member| {
        w.string(&member.id);
        w.nullable_string(member.instance_id.as_deref());
        w.string(&member.client_id);
        w.string(&member.client_host);
        w.millis(member.rebalance_timeout);
        w.millis(member.session_timeout);
        w.bytes(&member.subscription);
        w.bytes(&member.assignment);
    });
}

fn group_epoch(group: GroupEpoch, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.i32(group.epoch);
    w.tag_zero(Some(group.metadata_hash).filter(|&hash| hash != 0), Writer::i64);
}

fn member(member: &MemberMetadata, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.nullable_string(member.instance_id.as_deref());
    w.nullable_string(member.rack_id.as_deref());
    w.string(&member.client_id);
    w.string(&member.client_host);
    w.array(member.topics.iter(), |w, topic| w.string(topic));
    // The field may be null, but Kafka writes "" for no pattern.
    w.string(member.regex.as_deref().unwrap_or_default());
    w.millis(member.rebalance_timeout);
    w.nullable_string(member.assignor.as_deref());
    // Kafka writes this tag even when it holds null.
    w.tag_zero(Some(&member.classic), |w, classic| {
        w.u8(classic.is_some().into());
        let Some(classic) = classic else { return };
        w.millis(classic.session_timeout);
        w.array(&classic.protocols, |w, protocol| {
            w.string(&protocol.name);
            w.bytes(&protocol.metadata);
            w.no_tags();
        });
        w.no_tags();
    });
}

fn target_epoch(target: TargetEpoch, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.i32(target.epoch);
    w.tag_zero(target.computed_at.map(|at| at.0), Writer::i64);
}

fn target(target: &Partitions, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.array(target.by_topic(), |w, (topic, partitions)| {
        w.topic_id(topic);
        w.array(partitions, |w, partition| w.partition(partition.index));
        w.no_tags();
    });
    w.no_tags();
}

fn current(current: &CurrentAssignment, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.i32(current.epoch);
    w.i32(current.previous_epoch);
    w.u8(current.state as u8);
    partitions_with_epochs(&mut w, &current.assigned);
    partitions_with_epochs(&mut w, &current.revoking);
    w.no_tags();
}

fn partitions_with_epochs(w: &mut Writer<'_>, partitions: &BTreeMap<PartitionId, i32>) {
    let partitions = Vec::from_iter(partitions);
    w.array(partitions.chunk_by(|(a, _), (b, _)| a.topic == b.topic), |w, run| {
        w.topic_id(run[0].0.topic);
        w.array(run, |w, (partition, _)| w.partition(partition.index));
        w.tag_zero(Some(run), |w, run| w.array(run, |w, (_, epoch)| w.i32(**epoch)));
    });
}

fn regex(regex: &ResolvedRegex, out: &mut Vec<u8>) {
    let mut w = open(out, 0).flexible(true);
    w.array(&regex.topics, |w, topic| w.string(topic));
    w.i64(regex.version.cast_signed());
    w.i64(regex.resolved_at.0);
    w.no_tags();
}
