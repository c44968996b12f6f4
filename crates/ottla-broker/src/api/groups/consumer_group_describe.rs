use ottla_coordinator::groups::{
    ConsumerDescription, ConsumerMemberDescription, GroupError, GroupType, NamedPartitions,
};
use ottla_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use ottla_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::{
    ALL_GROUP_OPERATIONS, Allowance, check_consumer_protocol, for_each_group, wire_indexes,
};
use crate::api::{Context, wire};

pub async fn handle(
    cx: &Context,
    request: ConsumerGroupDescribeRequest,
    _: i16,
) -> ConsumerGroupDescribeResponse {
    let outcomes = match check_consumer_protocol(cx) {
        Ok(()) => {
            let allowance = Allowance::default();
            let described = for_each_group(&request.group_ids, |id| {
                allowance.read(cx, id, |groups, image| match id.as_str() {
                    "" => Err(GroupError::InvalidGroupId),
                    id => groups.describe_consumer(id, image),
                })
            });
            described.await
        }
        Err(refusal) => {
            request.group_ids.into_iter().map(|id| (id, Err(refusal.clone()))).collect()
        }
    };
    let operations = wire::operations(request.include_authorized_operations, ALL_GROUP_OPERATIONS);
    let groups = outcomes.into_iter().map(|(id, outcome)| {
        let described = match outcome {
            Ok(group) => describe(group).with_authorized_operations(operations),
            Err(refusal) => DescribedGroup::default()
                .with_error_code(refusal.code.code())
                .with_error_message(refusal.message),
        };
        described.with_group_id(id)
    });
    ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
}

fn describe(group: ConsumerDescription) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(group.state.name().into())
        .with_group_epoch(group.group_epoch)
        .with_assignment_epoch(group.assignment_epoch)
        .with_assignor_name(group.assignor.into())
        .with_members(group.members.into_iter().map(member).collect())
}

fn member(member: ConsumerMemberDescription) -> Member {
    Member::default()
        .with_member_id(wire::text(&member.member_id))
        .with_instance_id(member.instance_id.as_deref().map(wire::text))
        .with_rack_id(member.rack.as_deref().map(wire::text))
        .with_member_epoch(member.member_epoch)
        .with_client_id(wire::text(&member.client_id))
        .with_client_host(wire::text(&member.client_host))
        .with_subscribed_topic_names(member.topics.iter().map(|t| wire::topic_name(t)).collect())
        .with_subscribed_topic_regex(member.regex.as_deref().map(wire::text))
        .with_assignment(assignment(member.assignment))
        .with_target_assignment(assignment(member.target))
        .with_member_type(match member.member_type {
            GroupType::Classic => 0,
            GroupType::Consumer => 1,
        })
}

fn assignment(topics: Vec<NamedPartitions>) -> Assignment {
    let topics = topics.into_iter().map(|topic| {
        TopicPartitions::default()
            .with_topic_id(topic.topic_id.0)
            .with_topic_name(wire::topic_name(&topic.topic))
            .with_partitions(wire_indexes(topic.partitions))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
