//! Kafka's error code for each of our errors.

use ottla_config::InvalidTopicConfig;
use ottla_controller::{
    ControllerError, CreatePartitionsError, CreateTopicError, DeleteTopicError,
};
use ottla_partition::{PartitionError, SequenceError};
use ottla_protocol::{ResponseError, StrBytes};
use ottla_records::{BatchError, EpochError};

pub trait Coded: std::fmt::Display {
    fn code(&self) -> ResponseError;
}

/// An error as a reply carries it.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: ResponseError,
    pub message: Option<StrBytes>,
}

impl Refusal {
    pub fn new(code: ResponseError, message: impl Into<String>) -> Self {
        // Messages quote what the client sent, and older versions cannot carry a long string.
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(1024));
        Self { code, message: Some(message.into()) }
    }
}

impl From<ResponseError> for Refusal {
    fn from(code: ResponseError) -> Self {
        Self { code, message: None }
    }
}

pub fn refusal(error: impl Coded) -> Refusal {
    Refusal::new(error.code(), error.to_string())
}

/// The fields that most results have.
pub fn code_and_message<T>(result: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    result
        .as_ref()
        .err()
        .map_or((0, None), |refusal| (refusal.code.code(), refusal.message.clone()))
}

impl Coded for PartitionError {
    fn code(&self) -> ResponseError {
        match self {
            Self::NotLeader => ResponseError::NotLeaderOrFollower,
            Self::Epoch(EpochError::Fenced) => ResponseError::FencedLeaderEpoch,
            Self::Epoch(EpochError::Unknown) => ResponseError::UnknownLeaderEpoch,
            Self::Sequence(SequenceError::StaleEpoch { .. }) => ResponseError::InvalidProducerEpoch,
            Self::Sequence(SequenceError::OutOfOrder { .. }) => {
                ResponseError::OutOfOrderSequenceNumber
            }
            Self::Storage(_) | Self::Unreadable => ResponseError::KafkaStorageError,
            Self::OffsetOutOfRange => ResponseError::OffsetOutOfRange,
            Self::Damaged => ResponseError::CorruptMessage,
        }
    }
}

impl Coded for BatchError {
    fn code(&self) -> ResponseError {
        match self {
            Self::Corrupt(_) => ResponseError::CorruptMessage,
            Self::TooLarge { .. } => ResponseError::MessageTooLarge,
            Self::InvalidTimestamps(_) => ResponseError::InvalidTimestamp,
            Self::UnsupportedCodec => ResponseError::UnsupportedCompressionType,
            Self::Invalid(_) | Self::InvalidRecords(_) | Self::ExpandsTooFar { .. } => {
                ResponseError::InvalidRecord
            }
            Self::Undecodable(_) => ResponseError::UnknownServerError,
        }
    }
}

impl Coded for ControllerError {
    fn code(&self) -> ResponseError {
        match self {
            Self::NotActive => ResponseError::NotController,
            Self::DiskFull => ResponseError::KafkaStorageError,
        }
    }
}

impl Coded for InvalidTopicConfig {
    fn code(&self) -> ResponseError {
        ResponseError::InvalidConfig
    }
}

impl Coded for CreateTopicError {
    fn code(&self) -> ResponseError {
        match self {
            Self::Repeated | Self::Reserved | Self::AssignmentWithCounts => {
                ResponseError::InvalidRequest
            }
            Self::Exists(_) => ResponseError::TopicAlreadyExists,
            Self::Name(_) | Self::Collides(_) => ResponseError::InvalidTopicException,
            Self::Assignment(_) => ResponseError::InvalidReplicaAssignment,
            Self::ReplicationFactor(_) | Self::TooFewBrokers(_) => {
                ResponseError::InvalidReplicationFactor
            }
            Self::Partitions(_) => ResponseError::InvalidPartitions,
            Self::Limit(_) => ResponseError::PolicyViolation,
        }
    }
}

impl Coded for CreatePartitionsError {
    fn code(&self) -> ResponseError {
        match self {
            Self::Repeated => ResponseError::InvalidRequest,
            Self::UnknownTopic => ResponseError::UnknownTopicOrPartition,
            Self::NoIncrease { .. } => ResponseError::InvalidPartitions,
            Self::Assignment(_) => ResponseError::InvalidReplicaAssignment,
            Self::TooFewBrokers(_) => ResponseError::InvalidReplicationFactor,
            Self::Limit(_) => ResponseError::PolicyViolation,
        }
    }
}

impl Coded for DeleteTopicError {
    fn code(&self) -> ResponseError {
        match self {
            Self::Repeated | Self::ByNameAndId(_) => ResponseError::InvalidRequest,
            Self::UnknownName => ResponseError::UnknownTopicOrPartition,
            Self::UnknownId => ResponseError::UnknownTopicId,
        }
    }
}

/// A client too old to know KAFKA_STORAGE_ERROR would give up on it, so it gets one that it retries.
pub fn for_client(code: ResponseError, knows_storage_error: bool) -> i16 {
    match code {
        ResponseError::KafkaStorageError if !knows_storage_error => {
            ResponseError::NotLeaderOrFollower.code()
        }
        _ => code.code(),
    }
}
