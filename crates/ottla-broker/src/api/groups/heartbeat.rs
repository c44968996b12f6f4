use ottla_coordinator::groups::Claim;
use ottla_coordinator::runtime::Unavailable;
use ottla_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::codes::item_code;
use crate::api::Context;
use crate::api::codes::Coded;

pub async fn handle(cx: &Context, request: HeartbeatRequest, _: i16) -> HeartbeatResponse {
    let claim = Claim {
        group: &request.group_id,
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_deref(),
        generation: request.generation_id,
    };
    let (groups, caller) = (&cx.broker.groups, cx.peer.caller());
    let held = groups.step(claim.group, |groups, step| groups.heartbeat(claim, caller, step)).await;
    let code = match held.committed().await {
        Ok(outcome) => item_code(&outcome),
        // The group cannot change meanwhile, so its members may as well go on consuming.
        Err(Unavailable::Loading | Unavailable::DiskFull) => 0,
        Err(error) => error.code().code(),
    };
    HeartbeatResponse::default().with_error_code(code)
}
