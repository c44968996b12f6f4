use ottla_coordinator::groups::{Join, Joined, Reply};
use ottla_protocol::messages::join_group_response::JoinGroupResponseMember;
use ottla_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use ottla_protocol::{ResponseError, StrBytes};

use super::millis;
use crate::api::codes::Coded;
use crate::api::{Context, wire};

pub async fn handle(cx: &Context, request: JoinGroupRequest, version: i16) -> JoinGroupResponse {
    let session_timeout = millis(request.session_timeout_ms).unwrap_or_default();
    let protocols = request.protocols.iter();
    let join = Join {
        caller: cx.peer.caller(),
        group: &request.group_id,
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        session_timeout,
        rebalance_timeout: millis(request.rebalance_timeout_ms).unwrap_or(session_timeout),
        protocol_type: &request.protocol_type,
        protocols: protocols.map(|protocol| (&*protocol.name, &*protocol.metadata)).collect(),
        reason: request.reason.as_deref(),
        requires_member_id: version >= 4,
        can_skip_assignment: version >= 9,
    };
    let groups = &cx.broker.groups;
    let reply = groups.submit(join.group, |groups, ticket, step| groups.join(&join, ticket, step));
    let reply = reply.await;
    // Its frame is not to be held through the wait.
    drop(request);

    match reply.committed().await {
        Ok(Reply::Join(Ok(joined))) => admitted(joined),
        Ok(Reply::Join(Err(refusal))) => {
            refused(refusal.error.code(), version).with_member_id(wire::text(&refusal.member_id))
        }
        Ok(Reply::Sync(_)) => unreachable!("a join is answered as a join"),
        Err(error) => refused(error.code(), version),
    }
}

fn admitted(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(wire::text(&member.member_id))
            .with_group_instance_id(member.instance_id.as_deref().map(wire::text))
            .with_metadata(member.metadata)
    });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation)
        .with_protocol_type(Some(wire::text(&joined.protocol_type)))
        .with_protocol_name(Some(wire::text(&joined.protocol)))
        .with_leader(wire::text(&joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(wire::text(&joined.member_id))
        .with_members(members.collect())
}

fn refused(error: ResponseError, version: i16) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(error.code())
        .with_protocol_name((version < 7).then(StrBytes::default))
}
