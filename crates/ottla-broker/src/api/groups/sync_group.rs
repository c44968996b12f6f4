use ottla_coordinator::groups::{Claim, Reply, SyncGroup};
use ottla_protocol::ResponseError;
use ottla_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use crate::api::codes::Coded;
use crate::api::{Context, wire};

pub async fn handle(cx: &Context, request: SyncGroupRequest, version: i16) -> SyncGroupResponse {
    if version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return refused(ResponseError::InconsistentGroupProtocol);
    }
    let assignments = request.assignments.iter();
    let sync = SyncGroup {
        claim: Claim {
            group: &request.group_id,
            member_id: &request.member_id,
            instance_id: request.group_instance_id.as_deref(),
            generation: request.generation_id,
        },
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: assignments.map(|one| (&*one.member_id, &*one.assignment)).collect(),
    };
    let (groups, group) = (&cx.broker.groups, sync.claim.group);
    let reply = groups.submit(group, |groups, ticket, step| groups.sync(&sync, ticket, step)).await;
    // Its frame is not to be held through the wait.
    drop(request);

    match reply.committed().await {
        Ok(Reply::Sync(Ok(synced))) => SyncGroupResponse::default()
            .with_protocol_type(Some(wire::text(&synced.protocol_type)))
            .with_protocol_name(Some(wire::text(&synced.protocol)))
            .with_assignment(synced.assignment),
        Ok(Reply::Sync(Err(error))) => refused(error.code()),
        Ok(Reply::Join(_)) => unreachable!("a sync is answered as a sync"),
        Err(error) => refused(error.code()),
    }
}

fn refused(error: ResponseError) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.code())
}
