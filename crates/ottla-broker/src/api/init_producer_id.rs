use ottla_protocol::ResponseError;
use ottla_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::Context;
use crate::broker::Broker;

pub async fn handle(
    cx: &Context,
    request: InitProducerIdRequest,
    _: i16,
) -> InitProducerIdResponse {
    let id = match request.transactional_id {
        _ if (request.producer_id.0 == -1) != (request.producer_epoch == -1) => {
            Err(ResponseError::InvalidRequest)
        }
        Some(id) if id.is_empty() => Err(ResponseError::InvalidRequest),
        Some(_) => Err(ResponseError::NotCoordinator),
        // One that comes back with its old id gets a new one too.
        None => next_id(&cx.broker).await.ok_or(ResponseError::CoordinatorLoadInProgress),
    };
    match id {
        Ok(id) => InitProducerIdResponse::default().with_producer_id(ProducerId(id)),
        Err(error) => {
            InitProducerIdResponse::default().with_error_code(error.code()).with_producer_epoch(-1)
        }
    }
}

async fn next_id(broker: &Broker) -> Option<i64> {
    let mut block = broker.producer_ids.lock().await;
    if block.is_empty() {
        let committed = broker.controller.allocate_producer_ids(broker.id).await.ok()?;
        *block = broker.caught_up(committed).await.ok()?;
    }
    block.next()
}
