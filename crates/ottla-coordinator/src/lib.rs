//! Coordinators: state that lives in an internal topic, one shard for each of its partitions.
//!
//! One runtime loads a shard when its partition leads, turns each request into records and a
//! reply, and holds the reply until those records are committed. What runs on it is a pure
//! [`Machine`], which never knows sockets, files or clocks.

pub mod assignor;
mod classic;
mod consumer;
pub mod consumer_protocol;
pub mod groups;
mod machine;
mod offsets;
mod primitives;
pub mod record;
pub mod runtime;

pub use machine::{BadRecord, Machine, Step, Stored, Ticket};
