use ottla_coordinator::groups::Leaver;
use ottla_protocol::messages::leave_group_request::MemberIdentity;
use ottla_protocol::messages::leave_group_response::MemberResponse;
use ottla_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::codes::item_code;
use super::outcome;
use crate::api::Context;

pub async fn handle(cx: &Context, request: LeaveGroupRequest, version: i16) -> LeaveGroupResponse {
    let members = match version {
        ..3 => vec![MemberIdentity::default().with_member_id(request.member_id)],
        _ => request.members,
    };
    let leavers = members.iter().map(|member| Leaver {
        member_id: &member.member_id,
        instance_id: member.group_instance_id.as_deref(),
        reason: member.reason.as_deref(),
    });
    let (group, leavers): (&str, Vec<_>) = (&request.group_id, leavers.collect());
    let held = cx.broker.groups.step(group, |groups, step| groups.leave(group, &leavers, step));
    let outcomes = match outcome(held.await).await {
        Ok(outcomes) => outcomes,
        Err(refusal) => return LeaveGroupResponse::default().with_error_code(refusal.code.code()),
    };
    if version < 3 {
        return LeaveGroupResponse::default().with_error_code(item_code(&outcomes[0]));
    }
    let members = members.into_iter().zip(&outcomes).map(|(member, outcome)| {
        MemberResponse::default()
            .with_member_id(member.member_id)
            .with_group_instance_id(member.group_instance_id)
            .with_error_code(item_code(outcome))
    });
    LeaveGroupResponse::default().with_members(members.collect())
}
