//! The logs of all partitions on one disk, written once into one shared log.
//!
//! Appends wait in a queue. The writer gathers them into a round, which it writes and syncs as
//! one, and only then shows them to readers and tells their owners. The keeper does all that can
//! wait: it seals full files, indexes them and takes checkpoints. `docs/storage.md` has the
//! formats and their failure cases.
//!
//! This crate never knows about the network or who leads a partition. What its callers derive
//! from a log, it checkpoints as opaque bytes.

mod aligned;
mod cache;
mod error;
mod files;
mod format;
mod index;
mod keep;
mod log;
mod options;
mod read;
mod recover;
mod shared;
mod store;
mod write;

pub use error::{AppendError, ReadError, StoreError};
pub use log::{Log, Owner, Recover};
pub use options::{Options, Sizes};
pub use read::{Cut, FoundRecord, ReadLimits, Records};
pub use store::{Opened, Store};
