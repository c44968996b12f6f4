use ottla_protocol::ResponseError;
use ottla_protocol::messages::find_coordinator_response::Coordinator;
use ottla_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::{Context, wire};

/// No node coordinates groups or transactions. The API is offered all the same, since librdkafka
/// sends lz4 only to a broker that has it, and consumers that assign by hand still ask.
pub async fn handle(
    _: &Context,
    request: FindCoordinatorRequest,
    version: i16,
) -> FindCoordinatorResponse {
    let (code, nobody) = (ResponseError::CoordinatorNotAvailable.code(), BrokerId(-1));
    let message = Some(wire::text("this release of Ottla has no consumer groups or transactions"));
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
