//! The controller: it decides every change to the cluster's metadata, and commits it to a Raft log.
//!
//! - `decide` holds the rules, as pure functions from a request and an image to records.
//! - `driver` takes requests in turn, and answers each once its records are committed.
//! - `raft` fits the log and the image to openraft.
//! - `journal` keeps the log on disk.
//!
//! It never knows record data, nor Kafka's wire types.

mod controller;
mod decide;
mod driver;
mod error;
mod journal;
mod raft;

pub use controller::{Committed, Controller, Options};
pub use decide::{
    AssignmentError, CreatePartitionsError, CreateTopicError, CreatedTopic, DeleteTopicError,
    DeletedTopic, LimitError, MAX_PARTITIONS, MAX_PARTITIONS_PER_REQUEST, NameError, NewPartitions,
    NewTopic, ProducerIdError, Registration, TooFewBrokers, TopicDefaults, TopicRef,
    check_topic_name,
};
pub use error::{ControllerError, Failure, StartError};
pub use journal::JournalError;
