//! Kafka's vocabulary (ids, offsets, epochs) and its record batches, with their validation and
//! codecs. It does no I/O, and holds no state but each thread's scratch space for the codecs.

mod batch;
mod builder;
mod codec;
mod error;
mod ids;
mod position;
mod record;
mod sequence;
mod validate;
mod varint;

pub use batch::{
    BATCH_HEADER_SIZE, BATCH_PREFIX_SIZE, Batch, TimestampType, batches, set_producer, stamp,
};
pub use builder::BatchBuilder;
pub use codec::{Codec, Compression, MAX_EXPANDED_BYTES};
pub use error::{BatchError, MAX_RECORD_ERRORS, RecordError, RecordFault};
pub use ids::{DirectoryId, NodeId, PartitionId, ProducerId, TopicId};
pub use position::{EpochError, LeaderEpoch, Offset, Timestamp};
pub use record::{Header, Headers, Record};
pub use sequence::{Sequenced, sequence_after};
pub use validate::{Rules, ValidBatch, validate};
