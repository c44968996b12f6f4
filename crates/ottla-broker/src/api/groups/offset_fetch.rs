//! OffsetFetch. Below version 8 it asks for one group, in fields of its own; here all is done in
//! the later form.

use std::collections::BTreeSet;

use ottla_coordinator::groups::{GroupError, Groups, OffsetReader, Offsets};
use ottla_coordinator::record::CommittedOffset;
use ottla_coordinator::runtime::Unavailable;
use ottla_metadata::{Image, Topic};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use ottla_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use ottla_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use ottla_records::{LeaderEpoch, TopicId};

use super::Allowance;
use crate::api::codes::Coded;
use crate::api::{Context, wire};

/// `require_stable` asks for nothing more while there are no transactions.
pub async fn handle(
    cx: &Context,
    request: OffsetFetchRequest,
    version: i16,
) -> OffsetFetchResponse {
    let mut asked = if version < 8 { vec![from_single(request)] } else { request.groups };
    // Repeats are left out, here and below, or a small request could ask for a huge reply.
    let mut seen = BTreeSet::new();
    asked.retain(|group| seen.insert(group.group_id.clone()));

    let (allowance, mut held) = (Allowance::default(), Vec::with_capacity(asked.len()));
    for group in &asked {
        let look = |groups: &Groups, image: &Image| look_up(groups, image, group, version >= 10);
        held.push(allowance.read(cx, &group.group_id, look).await);
    }
    let mut groups = Vec::with_capacity(asked.len());
    for (group, held) in asked.into_iter().zip(held) {
        let outcome = held.committed().await.map_err(unavailable);
        let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id);
        groups.push(match outcome.and_then(|found| found.map_err(|error| error.code())) {
            Ok(topics) => answer.with_topics(topics),
            Err(error) if version >= 2 => answer.with_error_code(error.code()),
            // It has no field for the error of a group.
            Err(error) => {
                let topics = group.topics.iter().flatten();
                answer.with_topics(topics.map(|topic| refused(topic, error)).collect())
            }
        });
    }
    match version {
        ..8 => to_single(groups.remove(0)),
        _ => OffsetFetchResponse::default().with_groups(groups),
    }
}

/// Older consumers give up on COORDINATOR_NOT_AVAILABLE from this API.
fn unavailable(error: Unavailable) -> ResponseError {
    match error.code() {
        ResponseError::CoordinatorNotAvailable => ResponseError::NotCoordinator,
        code => code,
    }
}

fn look_up(
    groups: &Groups,
    image: &Image,
    asked: &OffsetFetchRequestGroup,
    by_id: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, GroupError> {
    let offsets = groups.offsets(OffsetReader {
        group: &asked.group_id,
        member_id: asked.member_id.as_deref(),
        member_epoch: asked.member_epoch,
    })?;
    let Some(topics) = &asked.topics else { return Ok(all(offsets, image)) };
    let mut seen = BTreeSet::new();
    let topics = topics.iter().map(|asked| {
        let topic = match by_id {
            true => image.topic(TopicId(asked.topic_id)),
            false => image.topic_named(&asked.name),
        };
        if by_id && topic.is_none() {
            return refused(asked, ResponseError::UnknownTopicId);
        }
        let partitions = asked.partition_indexes.iter().filter_map(|&index| {
            let found = topic.and_then(|topic| {
                let offset = offsets.get(&topic.name, u32::try_from(index).ok()?)?;
                is_of(topic, offset).then_some((topic.id, offset))
            });
            match found {
                Some((id, offset)) => seen.insert((id, index)).then(|| committed(index, offset)),
                None => Some(uncommitted(index)),
            }
        });
        answer_to(asked).with_partitions(partitions.collect())
    });
    Ok(topics.collect())
}

fn all(offsets: &Offsets, image: &Image) -> Vec<OffsetFetchResponseTopics> {
    let topics = offsets.topics().filter_map(|(name, partitions)| {
        let topic = image.topic_named(name)?;
        let partitions = partitions
            .filter(|(_, offset)| is_of(topic, offset))
            .map(|(index, offset)| committed(index.cast_signed(), offset));
        let answer = OffsetFetchResponseTopics::default()
            .with_name(wire::topic_name(name))
            .with_topic_id(topic.id.0);
        Some(answer.with_partitions(partitions.collect()))
    });
    topics.collect()
}

/// The offsets of a deleted topic outlast it while the disk is too full to record their removal.
fn is_of(topic: &Topic, offset: &CommittedOffset) -> bool {
    offset.topic_id.is_none_or(|id| id == topic.id)
}

fn committed(index: i32, offset: &CommittedOffset) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_committed_offset(offset.offset)
        .with_committed_leader_epoch(offset.leader_epoch.map_or(-1, LeaderEpoch::to_wire))
        .with_metadata(Some(wire::text(&offset.metadata)))
}

fn uncommitted(index: i32) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default().with_partition_index(index).with_committed_offset(-1)
}

fn refused(asked: &OffsetFetchRequestTopics, error: ResponseError) -> OffsetFetchResponseTopics {
    let indexes = asked.partition_indexes.iter();
    let partitions = indexes.map(|&index| uncommitted(index).with_error_code(error.code()));
    answer_to(asked).with_partitions(partitions.collect())
}

fn answer_to(asked: &OffsetFetchRequestTopics) -> OffsetFetchResponseTopics {
    OffsetFetchResponseTopics::default().with_name(asked.name.clone()).with_topic_id(asked.topic_id)
}

fn from_single(request: OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics)
}

fn to_single(group: OffsetFetchResponseGroup) -> OffsetFetchResponse {
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code)
        });
        OffsetFetchResponseTopic::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default().with_error_code(group.error_code).with_topics(topics.collect())
}
