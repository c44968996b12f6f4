//! What lies on disk. A change to any of it needs a new format version.

pub mod checkpoint;
pub mod manifest;
pub mod names;
pub mod round;
pub mod run;
pub mod table;

use serde::{Deserialize, Serialize};

/// One life of one partition's replica in this store. Never used twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogId(pub u64);

/// Counts a log's truncations. A run from before one is dead from the cut on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Generation(pub u32);

/// A data file. They are numbered from 1 in the order of writing, with gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileId(pub u32);
