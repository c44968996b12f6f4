//! Kafka's vocabulary (ids, offsets, epochs) and its record batches, with their validation and
//! codecs. It holds no state and does no I/O.

mod ids;
mod position;

pub use ids::{DirectoryId, NodeId, PartitionId, ProducerId, TopicId};
pub use position::{EpochError, LeaderEpoch, Offset, Timestamp};
