use ottla_coordinator::groups::{ConsumerHeartbeat, ConsumerHeartbeatReply};
use ottla_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use ottla_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use ottla_records::TopicId;

use super::{check_consumer_protocol, millis, outcome, wire_indexes};
use crate::api::codes::Refusal;
use crate::api::{Context, wire};

pub async fn handle(
    cx: &Context,
    request: ConsumerGroupHeartbeatRequest,
    version: i16,
) -> ConsumerGroupHeartbeatResponse {
    let response = ConsumerGroupHeartbeatResponse::default();
    let reply = match beat(cx, &request, version).await {
        Ok(reply) => reply,
        Err(Refusal { code, message }) => {
            return response.with_error_code(code.code()).with_error_message(message);
        }
    };
    let assignment = reply.assignment.map(|topics| {
        let topics = topics.into_iter().map(|(id, partitions)| {
            TopicPartitions::default().with_topic_id(id.0).with_partitions(wire_indexes(partitions))
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    response
        .with_member_id(Some(wire::text(&reply.member_id)))
        .with_member_epoch(reply.member_epoch)
        .with_heartbeat_interval_ms(reply.heartbeat_interval.as_millis() as i32)
        .with_assignment(assignment)
}

async fn beat(
    cx: &Context,
    request: &ConsumerGroupHeartbeatRequest,
    version: i16,
) -> Result<ConsumerHeartbeatReply, Refusal> {
    check_consumer_protocol(cx)?;
    let heartbeat = ConsumerHeartbeat {
        caller: cx.peer.caller(),
        group: &request.group_id,
        member_id: &request.member_id,
        member_epoch: request.member_epoch,
        instance_id: request.instance_id.as_deref(),
        rack: request.rack_id.as_deref(),
        rebalance_timeout: millis(request.rebalance_timeout_ms),
        topics: (request.subscribed_topic_names.as_ref())
            .map(|names| names.iter().map(|name| name.as_str()).collect()),
        regex: request.subscribed_topic_regex.as_deref(),
        assignor: request.server_assignor.as_deref(),
        owned: request.topic_partitions.as_ref().map(|topics| {
            topics.iter().map(|topic| (TopicId(topic.topic_id), &*topic.partitions)).collect()
        }),
        requires_member_id: version >= 1,
    };
    let (groups, group) = (&cx.broker.groups, heartbeat.group);
    let held = groups.step(group, |groups, step| groups.consumer_heartbeat(&heartbeat, step));
    outcome(held.await).await
}
