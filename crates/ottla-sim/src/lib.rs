//! Whole Ottla nodes under simulated time, network and disks, on one thread and under one seed.
//!
//! A [`Cluster`] runs the shipped code on `turmoil` hosts. The [`workload`]s tell a [`Ledger`] all
//! that they are promised and shown, and it holds the nodes to each [`Invariant`]. [`chaos`] puts
//! those together with random faults.
//!
//! A seed repeats exactly only while nothing depends on tokio's randomness, which only an unstable
//! API can seed. So every `select!` is `biased`, and no two tasks wait on one `watch` channel.
//!
//! It never knows a node's internals: it sees what a client or an operator would.

pub mod chaos;
mod cluster;
mod host;
mod invariant;
mod ledger;
mod network;
mod panics;
mod trace;
pub mod workload;

pub use cluster::{Cluster, Task};
pub use host::DiskFault;
pub use invariant::{Invariant, Violation};
pub use ledger::Ledger;
pub use ottla_platform::sim::Crash;
pub use trace::Trace;
