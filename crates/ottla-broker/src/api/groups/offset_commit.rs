//! OffsetCommit, in two halves like Produce: a consumer that commits asynchronously has many in
//! flight, and they share their syncs.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use ottla_coordinator::groups::{Claim, Commit, GroupError, Outcomes, PartitionCommit};
use ottla_coordinator::runtime::Held;
use ottla_metadata::Image;
use ottla_protocol::messages::offset_commit_request::OffsetCommitRequestTopic;
use ottla_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use ottla_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use ottla_protocol::{Outbox, ResponseError};
use ottla_records::{LeaderEpoch, PartitionId, TopicId};
use tokio::time::Sleep;

use super::codes::item_code;
use super::{millis, partition_of};
use crate::api::codes::Coded;
use crate::api::{RequestError, wire};
use crate::broker::Broker;

const FIRST_BY_ID: i16 = 10;

pub struct PendingCommit {
    /// The partitions that have no error yet are those that the group was asked for.
    response: OffsetCommitResponse,
    version: i16,
    correlation_id: i32,
    /// `None` if none of the partitions exists.
    held: Option<Held<Outcomes>>,
    weight: usize,
}

pub async fn begin(
    broker: &Broker,
    request: OffsetCommitRequest,
    version: i16,
    correlation_id: i32,
) -> PendingCommit {
    let partitions = request.topics.iter().map(|topic| topic.partitions.len()).sum();
    let (view, mut offsets) = (broker.view(), Vec::with_capacity(partitions));
    let topics = request.topics.iter().map(|topic| sort(topic, &view.image, version, &mut offsets));
    let response = OffsetCommitResponse::default().with_topics(topics.collect());
    let commit = Commit {
        claim: Claim {
            group: &request.group_id,
            member_id: &request.member_id,
            instance_id: request.group_instance_id.as_deref(),
            generation: request.generation_id_or_member_epoch,
        },
        retention: millis(request.retention_time_ms),
        knows_member_epochs: version >= 9,
        offsets: &offsets,
    };
    let step =
        broker.groups.step(commit.claim.group, |groups, step| groups.commit_offsets(&commit, step));
    let held = if offsets.is_empty() { None } else { Some(step.await) };
    // Records wait in the store's queue, which the memory budget does not cover. Each repeats
    // the group's id.
    let bytes = offsets.iter().map(|offset| request.group_id.len() + offset.metadata.len());
    let kilobytes = bytes.sum::<usize>() >> 10;
    let weight = 1 + request.topics.len() + partitions + kilobytes;
    PendingCommit { response, version, correlation_id, held, weight }
}

/// Refuses the partitions that do not exist, and adds the others to `offsets`.
fn sort<'a>(
    asked: &'a OffsetCommitRequestTopic,
    image: &Image,
    version: i16,
    offsets: &mut Vec<PartitionCommit<'a>>,
) -> OffsetCommitResponseTopic {
    let topic = match version {
        ..FIRST_BY_ID => image.topic_named(&asked.name),
        _ => image.topic(TopicId(asked.topic_id)),
    };
    let partitions = asked.partitions.iter().map(|asked| {
        let answer =
            OffsetCommitResponsePartition::default().with_partition_index(asked.partition_index);
        let Some(topic) = topic else { return answer.with_error_code(unknown_topic(version)) };
        let Some(index) = partition_of(topic, asked.partition_index) else {
            return answer.with_error_code(ResponseError::UnknownTopicOrPartition.code());
        };
        offsets.push(PartitionCommit {
            partition: PartitionId { topic: topic.id, index },
            offset: asked.committed_offset,
            leader_epoch: LeaderEpoch::from_wire(asked.committed_leader_epoch),
            metadata: asked.committed_metadata.as_deref().unwrap_or_default(),
        });
        answer
    });
    OffsetCommitResponseTopic::default()
        // A copy, so that the frame is free while the answer waits.
        .with_name(wire::topic_name(&asked.name))
        .with_topic_id(asked.topic_id)
        .with_partitions(partitions.collect())
}

fn unknown_topic(version: i16) -> i16 {
    match version {
        ..FIRST_BY_ID => ResponseError::UnknownTopicOrPartition.code(),
        _ => ResponseError::UnknownTopicId.code(),
    }
}

impl PendingCommit {
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn poll_commit(&mut self, cx: &mut Context<'_>, timer: Pin<&mut Sleep>) -> Poll<()> {
        let Some(held) = &mut self.held else { return Poll::Ready(()) };
        let outcomes = ready!(held.poll(cx, timer));
        let answers = self.response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (item, answer) in answers.filter(|answer| answer.error_code == 0).enumerate() {
            answer.error_code = match outcomes {
                Ok(Ok(outcomes)) => match &outcomes[item] {
                    Err(GroupError::UnknownTopic) => unknown_topic(self.version),
                    outcome => item_code(outcome),
                },
                Ok(Err(error)) => error.code().code(),
                Err(error) => error.code().code(),
            };
        }
        self.held = None;
        Poll::Ready(())
    }

    pub fn answer(self, outbox: &mut Outbox) -> Result<(), RequestError> {
        Ok(outbox.push_response(self.correlation_id, &self.response, self.version, Vec::new())?)
    }
}
