//! Bytes to records, at every version that Kafka has written.

use std::collections::BTreeMap;
use std::sync::Arc;

use ottla_records::{LeaderEpoch, PartitionId, Timestamp};

use super::{
    ClassicGroup, ClassicMember, ClassicMetadata, ClassicProtocol, CommittedOffset,
    CurrentAssignment, GroupEpoch, MemberMetadata, MemberState, Record, ResolvedRegex, TargetEpoch,
    kind,
};
use crate::BadRecord;
use crate::assignor::Partitions;
use crate::primitives::{Read, Reader};

pub fn record(key: &[u8], value: Option<&[u8]>) -> Read<Option<Record>> {
    let mut key = Reader::new(key);
    Ok(Some(match key.i16()? {
        kind::LEGACY_OFFSET | kind::OFFSET => Record::Offset {
            group: key.string()?,
            topic: key.string()?,
            partition: key.partition()?,
            value: open(value, 4, offset)?,
        },
        kind::CLASSIC_GROUP => {
            Record::ClassicGroup { group: key.string()?, value: open(value, 4, classic_group)? }
        }
        kind::CONSUMER_GROUP => {
            Record::ConsumerGroup { group: key.string()?, value: open(value, 0, group_epoch)? }
        }
        kind::MEMBER => Record::Member {
            group: key.string()?,
            member: key.string()?,
            value: open(value, 0, member)?.map(Arc::new),
        },
        kind::TARGET_EPOCH => {
            Record::TargetEpoch { group: key.string()?, value: open(value, 0, target_epoch)? }
        }
        kind::TARGET => Record::Target {
            group: key.string()?,
            member: key.string()?,
            value: open(value, 0, target)?,
        },
        kind::CURRENT => Record::Current {
            group: key.string()?,
            member: key.string()?,
            value: open(value, 0, current)?,
        },
        kind::REGEX => Record::Regex {
            group: key.string()?,
            regex: key.string()?,
            value: open(value, 0, regex)?,
        },
        _ => return Ok(None),
    }))
}

/// A format's first flexible version is also its last: from there it grows by tags (KIP-915).
fn open<T>(
    value: Option<&[u8]>,
    newest: i16,
    fields: impl FnOnce(&mut Reader<'_>, i16) -> Read<T>,
) -> Read<Option<T>> {
    let Some(mut r) = value.map(Reader::new) else { return Ok(None) };
    let version = r.version()?;
    if version > newest {
        return Err(BadRecord("its value has a version that this release does not know"));
    }
    fields(&mut r.flexible(version == newest), version).map(Some)
}

fn offset(r: &mut Reader<'_>, version: i16) -> Read<CommittedOffset> {
    Ok(CommittedOffset {
        offset: r.i64()?,
        leader_epoch: if version >= 3 { LeaderEpoch::from_wire(r.i32()?) } else { None },
        metadata: r.string()?,
        committed_at: r.timestamp()?,
        expires_at: if version == 1 { optional_timestamp(r)? } else { None },
        topic_id: r.tag_zero(Reader::topic_id)?.filter(|id| !id.0.is_nil()),
    })
}

fn classic_group(r: &mut Reader<'_>, version: i16) -> Read<ClassicGroup> {
    let group = ClassicGroup {
        protocol_type: r.string()?,
        generation: r.i32()?,
        protocol: r.nullable_string()?,
        leader: r.nullable_string()?,
        state_changed_at: if version >= 2 { optional_timestamp(r)? } else { None },
        members: r.array(|r| classic_member(r, version))?,
    };
    r.end(group)
}

fn classic_member(r: &mut Reader<'_>, version: i16) -> Read<ClassicMember> {
    let id = r.string()?;
    let instance_id = if version >= 3 { r.nullable_string()? } else { None };
    let (client_id, client_host) = (r.string()?, r.string()?);
    let rebalance_timeout = r.millis()?;
    let member = ClassicMember {
        id,
        instance_id,
        client_id,
        client_host,
        rebalance_timeout,
        // Version 0 has one timeout for both.
        session_timeout: if version >= 1 { r.millis()? } else { rebalance_timeout },
        subscription: r.bytes()?,
        assignment: r.bytes()?,
    };
    r.end(member)
}

fn group_epoch(r: &mut Reader<'_>, _: i16) -> Read<GroupEpoch> {
    Ok(GroupEpoch { epoch: r.i32()?, metadata_hash: r.tag_zero(Reader::i64)?.unwrap_or(0) })
}

fn member(r: &mut Reader<'_>, _: i16) -> Read<MemberMetadata> {
    Ok(MemberMetadata {
        instance_id: r.nullable_string()?,
        rack_id: r.nullable_string()?,
        client_id: r.string()?,
        client_host: r.string()?,
        topics: Arc::new(r.array(Reader::string)?),
        regex: r.nullable_string()?.filter(|regex| !regex.is_empty()),
        rebalance_timeout: r.millis()?,
        assignor: r.nullable_string()?,
        classic: r.tag_zero(classic_metadata)?.flatten(),
    })
}

fn classic_metadata(r: &mut Reader<'_>) -> Read<Option<ClassicMetadata>> {
    let is_null = r.u8()? == 0;
    if is_null {
        return Ok(None);
    }
    let session_timeout = r.millis()?;
    let protocols = r.array(|r| {
        let protocol = ClassicProtocol { name: r.string()?, metadata: r.bytes()? };
        r.end(protocol)
    })?;
    r.end(Some(ClassicMetadata { session_timeout, protocols }))
}

fn target_epoch(r: &mut Reader<'_>, _: i16) -> Read<TargetEpoch> {
    let epoch = r.i32()?;
    Ok(TargetEpoch { epoch, computed_at: r.tag_zero(Reader::timestamp)?.filter(|at| at.0 != 0) })
}

fn target(r: &mut Reader<'_>, _: i16) -> Read<Partitions> {
    let topics: Vec<_> = r.array(|r| {
        let partitions = topic_partitions(r)?;
        r.end(partitions)
    })?;
    r.end(topics.into_iter().flatten().collect())
}

fn current(r: &mut Reader<'_>, _: i16) -> Read<CurrentAssignment> {
    let epoch = r.i32()?;
    let current = CurrentAssignment {
        epoch,
        previous_epoch: r.i32()?,
        state: match r.u8()? {
            0 => MemberState::Stable,
            1 => MemberState::UnrevokedPartitions,
            2 => MemberState::UnreleasedPartitions,
            _ => MemberState::Unknown,
        },
        assigned: partitions_with_epochs(r, epoch)?,
        revoking: partitions_with_epochs(r, epoch)?,
    };
    r.end(current)
}

fn partitions_with_epochs(
    r: &mut Reader<'_>,
    member_epoch: i32,
) -> Read<BTreeMap<PartitionId, i32>> {
    let topics: Vec<_> = r.array(|r| {
        let partitions = topic_partitions(r)?;
        // Records from before KIP-1251 have only the member's epoch.
        let epochs = r.tag_zero(|r| r.nullable_array(Reader::i32))?.flatten();
        let epochs = epochs.unwrap_or_else(|| vec![member_epoch.max(0); partitions.len()]);
        if epochs.len() != partitions.len() {
            return Err(BadRecord("its partitions and their epochs differ in number"));
        }
        Ok(partitions.into_iter().zip(epochs))
    })?;
    Ok(topics.into_iter().flatten().collect())
}

fn topic_partitions(r: &mut Reader<'_>) -> Read<Vec<PartitionId>> {
    let topic = r.topic_id()?;
    r.array(|r| Ok(PartitionId { topic, index: r.partition()? }))
}

fn regex(r: &mut Reader<'_>, _: i16) -> Read<ResolvedRegex> {
    let regex = ResolvedRegex {
        topics: r.array(Reader::string)?,
        version: r.i64()?.try_into().unwrap_or(0),
        resolved_at: r.timestamp()?,
    };
    r.end(regex)
}

fn optional_timestamp(r: &mut Reader<'_>) -> Read<Option<Timestamp>> {
    Ok(Some(r.timestamp()?).filter(|&at| at != Timestamp::NONE))
}
