//! An Ottla node: its listeners, one handler for each of Kafka's APIs, and the wiring between the
//! controller, the partitions and their stores.
//!
//! A node is a value started with a platform. It has no globals, so the simulator and tests run
//! several in one process.

mod api;
mod broker;
mod connection;
mod groups;
mod node;
mod view;
mod witness;

pub use groups::ActivityError;
pub use node::{BoundListener, Node, NodeError};
