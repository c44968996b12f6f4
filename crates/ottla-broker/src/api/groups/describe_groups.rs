use ottla_coordinator::groups::ClassicDescription;
use ottla_protocol::ResponseError;
use ottla_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use ottla_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::{ALL_GROUP_OPERATIONS, Allowance, for_each_group};
use crate::api::codes::Refusal;
use crate::api::{Context, wire};

pub async fn handle(
    cx: &Context,
    request: DescribeGroupsRequest,
    version: i16,
) -> DescribeGroupsResponse {
    let allowance = Allowance::default();
    let outcomes = for_each_group(&request.groups, |id| {
        allowance.read(cx, id, |groups, _| groups.describe_classic(id))
    });
    let groups = outcomes.await.into_iter().map(|(id, outcome)| {
        let group = outcome.map_or_else(|refusal| refused(refusal, version), describe);
        let asked_for = request.include_authorized_operations && group.error_code == 0;
        group
            .with_group_id(id)
            .with_authorized_operations(wire::operations(asked_for, ALL_GROUP_OPERATIONS))
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}

fn describe(group: ClassicDescription) -> DescribedGroup {
    let members = group.members.into_iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_id(wire::text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(wire::text))
            .with_client_id(wire::text(&member.client_id))
            .with_client_host(wire::text(&member.client_host))
            .with_member_metadata(member.metadata)
            .with_member_assignment(member.assignment)
    });
    DescribedGroup::default()
        .with_group_state(group.state.name().into())
        .with_protocol_type(wire::text(&group.protocol_type))
        .with_protocol_data(wire::text(&group.protocol))
        .with_members(members.collect())
}

fn refused(refusal: Refusal, version: i16) -> DescribedGroup {
    let is_dead = refusal.code == ResponseError::GroupIdNotFound;
    DescribedGroup::default()
        .with_group_state(if is_dead { "Dead" } else { "" }.into())
        // Before KIP-1043, only its state said that a group is not there.
        .with_error_code(if is_dead && version < 6 { 0 } else { refusal.code.code() })
        .with_error_message(refusal.message.filter(|_| version >= 6))
}
