//! Why a batch is refused.

use crate::Timestamp;

/// The most records that one [`BatchError`] names.
pub const MAX_RECORD_ERRORS: usize = 100;

/// Each variant stands for one of Kafka's error codes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    /// CORRUPT_MESSAGE (2): the framing or the CRC is wrong.
    #[error("{0}")]
    Corrupt(&'static str),
    /// MESSAGE_TOO_LARGE (10).
    #[error("the batch has {size} bytes, and max.message.bytes is {limit}")]
    TooLarge { size: usize, limit: usize },
    /// INVALID_TIMESTAMP (32): records were refused, at least one of them for its timestamp.
    #[error("the batch has records whose timestamps the topic does not accept")]
    InvalidTimestamps(Vec<RecordError>),
    /// UNSUPPORTED_COMPRESSION_TYPE (76).
    #[error("zstd needs version 7 of Produce or a later one")]
    UnsupportedCodec,
    /// INVALID_RECORD (87): the batch arrived intact, but breaks a rule of the format.
    #[error("{0}")]
    Invalid(&'static str),
    /// INVALID_RECORD (87): records were refused, none of them for its timestamp.
    #[error("the batch has records that the topic does not accept")]
    InvalidRecords(Vec<RecordError>),
    /// INVALID_RECORD (87), as for one record that expands too far. Kafka has no such limit.
    #[error("the batch expands to more than {limit} bytes")]
    ExpandsTooFar { limit: usize },
    /// UNKNOWN_SERVER_ERROR (-1): the codec is unknown, or cannot read the records.
    #[error("{0}")]
    Undecodable(&'static str),
}

/// One record that made its whole batch fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordError {
    /// The record's place in the batch, from 0.
    pub index: i32,
    pub fault: RecordFault,
}

/// What is wrong with a record. Its text is the message for the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordFault {
    #[error("the record has no key, and the topic is compacted")]
    MissingKey,
    #[error("the timestamp {} is not between {} and {}", timestamp.0, earliest.0, latest.0)]
    TimestampOutOfRange { timestamp: Timestamp, earliest: Timestamp, latest: Timestamp },
    #[error("only the broker may mark a timestamp as LogAppendTime")]
    ClaimsAppendTime,
}

impl BatchError {
    /// The first records at fault, for a Produce reply. Empty if the batch as a whole is at fault.
    pub fn record_errors(&self) -> &[RecordError] {
        match self {
            Self::InvalidTimestamps(errors) | Self::InvalidRecords(errors) => errors,
            _ => &[],
        }
    }
}
