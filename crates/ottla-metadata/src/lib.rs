//! What a cluster knows about itself: the [`Record`]s that its controller commits, and the
//! [`Image`] that every node builds from them.
//!
//! Records list outcomes, so applying them decides nothing and gives the same image on every node
//! and in every release. This crate knows nothing of consensus and does no I/O.

mod broker;
mod format;
mod image;
mod record;
mod topic;

pub use broker::{Broker, BrokerEpoch, Endpoint};
pub use format::{DecodeError, FormatLevel, decode, encode};
pub use image::{Image, TopicChange};
pub use record::{LeadershipChange, Record};
pub use topic::{Partition, Replica, Topic};
