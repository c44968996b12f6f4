use ottla_protocol::ResponseError;
use ottla_protocol::messages::find_coordinator_response::Coordinator;
use ottla_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::{Context, wire};

const GROUP: i8 = 0;
const SHARE: i8 = 2;

/// No node coordinates groups or transactions. The API is offered all the same, since librdkafka
/// sends lz4 only to a broker that has it, and consumers that assign by hand still ask.
pub async fn handle(
    _: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let (error, message) = match request.key_type {
        GROUP..=SHARE => (
            ResponseError::CoordinatorNotAvailable,
            "this release of Ottla has no consumer groups or transactions",
        ),
        _ => (ResponseError::InvalidRequest, "there is no such kind of coordinator"),
    };
    let (code, message, nobody) = (error.code(), Some(wire::text(message)), BrokerId(-1));
    if version < 4 {
        let response = FindCoordinatorResponse::default();
        return response
            .with_error_code(code)
            .with_error_message(message)
            .with_node_id(nobody)
            .with_port(-1);
    }
    let unavailable = Coordinator::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_node_id(nobody)
        .with_port(-1);
    let coordinators =
        request.coordinator_keys.into_iter().map(|key| unavailable.clone().with_key(key));
    FindCoordinatorResponse::default().with_coordinators(coordinators.collect())
}
