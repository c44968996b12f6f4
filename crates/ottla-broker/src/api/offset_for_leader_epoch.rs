use ottla_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use ottla_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use ottla_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use ottla_records::LeaderEpoch;

use super::Context;
use super::codes::Coded;
use crate::view::{TopicKey, View};

pub async fn handle(
    cx: &Context,
    request: OffsetForLeaderEpochRequest,
    _: i16,
) -> OffsetForLeaderEpochResponse {
    let view = cx.broker.view();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().map(|query| look_up(&view, &topic.topic, query)).collect();
        OffsetForLeaderTopicResult::default().with_topic(topic.topic).with_partitions(partitions)
    });
    OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
}

fn look_up(view: &View, topic: &str, query: &OffsetForLeaderPartition) -> EpochEndOffset {
    let (claimed, epoch) = (
        LeaderEpoch::from_wire(query.current_leader_epoch),
        LeaderEpoch::from_wire(query.leader_epoch),
    );
    let partition = view.partition(&TopicKey::Name(topic), query.partition);
    let answer = EpochEndOffset::default().with_partition(query.partition);
    match partition
        .and_then(|partition| partition.end_of_epoch(claimed, epoch).map_err(|error| error.code()))
    {
        Ok(Some((epoch, end))) => {
            answer.with_leader_epoch(epoch.to_wire()).with_end_offset(end.to_wire())
        }
        Ok(None) => answer,
        Err(error) => answer.with_error_code(error.code()),
    }
}
