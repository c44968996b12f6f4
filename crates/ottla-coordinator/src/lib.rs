//! Coordinators: state that lives in an internal topic, one shard for each of its partitions.
//!
//! One runtime loads a shard when its partition leads, turns each request into records and a
//! reply, and holds the reply until those records are committed. What runs on it is a pure
//! [`Machine`], which never knows sockets, files or clocks.

pub mod assignor;
pub mod consumer_protocol;
pub mod groups;
mod machine;
mod primitives;
pub mod record;

pub use machine::{BadRecord, Machine, Step, Stored, Ticket};
