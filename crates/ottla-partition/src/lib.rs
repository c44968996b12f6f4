//! This node's replica of one partition.
//!
//! A pure `Replica` makes every decision. It sits behind one mutex with those who wait for it:
//! producers for a commit, fetches for new records. [`Partition`] joins it to its log.
//!
//! This crate never knows Kafka's wire format.

mod epochs;
mod error;
mod partition;
mod producers;
mod replica;
mod state;
mod waiters;

pub use error::PartitionError;
pub use partition::{Directory, Partition};
pub use producers::SequenceError;
pub use replica::{Accepted, FetchPosition, Readable, Watermarks};
pub use waiters::{Commit, Watch};
