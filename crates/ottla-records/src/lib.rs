//! Kafka's vocabulary (ids, offsets, epochs) and its record batches, with their validation and
//! codecs. It holds no state and does no I/O.

mod batch;
mod codec;
mod error;
mod ids;
mod position;
mod sequence;

pub use batch::{BATCH_HEADER_SIZE, BATCH_PREFIX_SIZE, Batch, batches, stamp};
pub use codec::Codec;
pub use error::BatchError;
pub use ids::{DirectoryId, NodeId, PartitionId, ProducerId, TopicId};
pub use position::{EpochError, LeaderEpoch, Offset, Timestamp};
pub use sequence::{Sequenced, sequence_after};
