use ottla_protocol::ResponseError;
use ottla_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use ottla_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::codes::item_code;
use super::{outcome, partition_of};
use crate::api::Context;

pub async fn handle(cx: &Context, request: OffsetDeleteRequest, _: i16) -> OffsetDeleteResponse {
    let image = &cx.broker.view().image;
    let known = |topic: &str, index| partition_of(image.topic_named(topic)?, index);
    let topics = request.topics.iter().map(|topic| {
        let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
        (topic.name.as_str(), indexes.filter_map(|index| known(&topic.name, index)).collect())
    });
    let (group, topics): (&str, Vec<_>) = (&request.group_id, topics.collect());
    let groups = &cx.broker.groups;
    let held = groups.step(group, |groups, step| groups.delete_offsets(group, &topics, step));
    let outcomes = match outcome(held.await).await {
        Ok(outcomes) => outcomes,
        Err(refusal) => {
            return OffsetDeleteResponse::default().with_error_code(refusal.code.code());
        }
    };

    let topics = request.topics.iter().zip(&outcomes).map(|(topic, outcome)| {
        let partitions = topic.partitions.iter().map(|partition| {
            let code = match known(&topic.name, partition.partition_index) {
                Some(_) => item_code(outcome),
                None => ResponseError::UnknownTopicOrPartition.code(),
            };
            OffsetDeleteResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code)
        });
        OffsetDeleteResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    OffsetDeleteResponse::default().with_topics(topics.collect())
}
