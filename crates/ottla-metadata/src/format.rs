//! Records as bytes, in the log and in snapshots alike: a format level, then a list of records,
//! both in postcard's encoding.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Record;

/// Which records and peer messages a cluster may use. It rises only once every node can read the
/// new ones, so that nodes can be upgraded, and rolled back, one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FormatLevel(pub u16);

impl FormatLevel {
    pub const FIRST: Self = Self(1);
    /// The highest that this release can read, and the one that a new cluster starts with.
    pub const LATEST: Self = Self::FIRST;
}

impl Default for FormatLevel {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for FormatLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the metadata has format level {0}, which this release cannot read")]
    UnknownLevel(FormatLevel),
    #[error("the metadata records are malformed")]
    Malformed,
}

/// Encodes records that a node needs `level` to read.
pub fn encode(level: FormatLevel, records: &[Record]) -> Vec<u8> {
    postcard::to_stdvec(&(level, records)).expect("records are plain data")
}

pub fn decode(bytes: &[u8]) -> Result<Vec<Record>, DecodeError> {
    let (level, bytes) = postcard::take_from_bytes(bytes).map_err(|_| DecodeError::Malformed)?;
    if !(FormatLevel::FIRST..=FormatLevel::LATEST).contains(&level) {
        return Err(DecodeError::UnknownLevel(level));
    }
    match postcard::take_from_bytes(bytes) {
        Ok((records, [])) => Ok(records),
        _ => Err(DecodeError::Malformed),
    }
}
