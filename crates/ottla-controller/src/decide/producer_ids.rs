//! Producer ids, which brokers take in blocks.

use std::ops::Range;

use ottla_metadata::{Image, Record};
use ottla_records::NodeId;

use super::Decision;

const BLOCK_SIZE: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProducerIdError {
    /// STALE_BROKER_EPOCH.
    #[error("broker {0} is not registered")]
    UnknownBroker(NodeId),
    /// UNKNOWN_SERVER_ERROR.
    #[error("every producer id has been used")]
    Exhausted,
}

pub fn allocate_producer_ids(
    image: &Image,
    broker: NodeId,
) -> Decision<Result<Range<i64>, ProducerIdError>> {
    if image.broker(broker).is_none() {
        return Decision::unchanged(Err(ProducerIdError::UnknownBroker(broker)));
    }
    let start = image.next_producer_id();
    match start.checked_add(BLOCK_SIZE) {
        Some(end) => Decision { records: vec![Record::NextProducerId(end)], reply: Ok(start..end) },
        None => Decision::unchanged(Err(ProducerIdError::Exhausted)),
    }
}
