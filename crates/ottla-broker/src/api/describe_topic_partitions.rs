use std::collections::BTreeSet;

use ottla_controller::check_topic_name;
use ottla_metadata::{Image, Topic};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use ottla_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::Context;
use super::wire::{self, ALL_TOPIC_OPERATIONS, Replicas};
use crate::view::is_internal;

/// One page of partitions, by topic name and index (KIP-966).
pub async fn handle(
    cx: &Context,
    request: DescribeTopicPartitionsRequest,
    _: i16,
) -> DescribeTopicPartitionsResponse {
    let image = &cx.broker.view().image;
    let asked: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let (first_topic, first_index) = request
        .cursor
        .as_ref()
        .map_or(("", 0), |cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    if first_index < 0
        || (request.cursor.is_some() && !asked.is_empty() && !asked.contains(first_topic))
    {
        let refused =
            request.topics.iter().map(|topic| failed(&topic.name, ResponseError::InvalidRequest));
        return DescribeTopicPartitionsResponse::default().with_topics(refused.collect());
    }
    let all = asked.is_empty().then(|| image.topics_from(first_topic).map(|topic| &*topic.name));
    let names = all.into_iter().flatten().chain(asked.range(first_topic..).copied());

    let limit = usize::try_from(request.response_partition_limit).unwrap_or(0);
    let mut room = limit.min(cx.broker.config.max_request_partition_size_limit).max(1);
    let mut response = DescribeTopicPartitionsResponse::default();
    let resume_at = |name, index: usize| {
        Some(
            Cursor::default()
                .with_topic_name(wire::topic_name(name))
                .with_partition_index(index as i32),
        )
    };
    for name in names {
        if room == 0 {
            response.next_cursor = resume_at(name, 0);
            break;
        }
        let Some(topic) = image.topic_named(name) else {
            let error = check_topic_name(name).map_or(ResponseError::InvalidTopicException, |()| {
                ResponseError::UnknownTopicOrPartition
            });
            response
                .topics
                .push(failed(name, error).with_topic_authorized_operations(ALL_TOPIC_OPERATIONS));
            continue;
        };
        let start = if name == first_topic { first_index as usize } else { 0 };
        let page = start..topic.partitions.len().min(start + room);
        room -= page.len();
        response.topics.push(describe(topic, page.clone(), image));
        if page.end < topic.partitions.len() {
            response.next_cursor = resume_at(name, page.end);
            break;
        }
    }
    response
}

fn describe(
    topic: &Topic,
    page: std::ops::Range<usize>,
    image: &Image,
) -> DescribeTopicPartitionsResponseTopic {
    let partitions = page.map(|index| {
        let partition = &topic.partitions[index];
        let replicas = Replicas::of(partition, image);
        DescribeTopicPartitionsResponsePartition::default()
            .with_partition_index(index as i32)
            .with_leader_id(replicas.leader)
            .with_leader_epoch(partition.leader_epoch.to_wire())
            .with_replica_nodes(replicas.assigned)
            .with_isr_nodes(replicas.in_sync)
            .with_eligible_leader_replicas(Some(Vec::new()))
            .with_last_known_elr(Some(Vec::new()))
            .with_offline_replicas(replicas.offline)
    });
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(wire::topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_internal(&topic.name))
        .with_partitions(partitions.collect())
        .with_topic_authorized_operations(ALL_TOPIC_OPERATIONS)
}

fn failed(name: &str, error: ResponseError) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(wire::topic_name(name)))
        .with_error_code(error.code())
}
