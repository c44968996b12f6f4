use ottla_protocol::ResponseError;
use ottla_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use ottla_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};

use super::Context;
use super::wire::{self, ALL_CLUSTER_OPERATIONS};

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub async fn handle(
    cx: &Context,
    request: DescribeClusterRequest,
    _: i16,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKER_ENDPOINT {
        let error = match request.endpoint_type {
            CONTROLLER_ENDPOINT => ResponseError::MismatchedEndpointType,
            _ => ResponseError::UnsupportedEndpointType,
        };
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some(wire::text("this listener is a broker's")));
    }
    let image = &cx.broker.view().image;
    let brokers =
        cx.brokers(image).filter(|(broker, ..)| !broker.fenced || request.include_fenced_brokers);
    let brokers = brokers.map(|(broker, host, port)| {
        DescribeClusterBroker::default()
            .with_broker_id(BrokerId(broker.id.0))
            .with_host(host)
            .with_port(port)
            .with_rack(broker.rack.as_deref().map(wire::text))
            .with_is_fenced(broker.fenced)
    });
    let operations =
        wire::operations(request.include_cluster_authorized_operations, ALL_CLUSTER_OPERATIONS);
    DescribeClusterResponse::default()
        .with_cluster_id(wire::text(image.cluster_id()))
        .with_controller_id(BrokerId(cx.broker.id.0))
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(operations)
}
