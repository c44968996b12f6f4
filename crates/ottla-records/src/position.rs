//! Places in a partition: by offset, by leader epoch and by time.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// A record's place in a partition. An end offset is one past the last record.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Offset(pub u64);

impl Offset {
    /// `None` for the negative values that mean "absent" on the wire.
    pub fn from_wire(offset: i64) -> Option<Self> {
        u64::try_from(offset).ok().map(Self)
    }

    pub fn to_wire(self) -> i64 {
        self.0.cast_signed()
    }
}

impl Add<u64> for Offset {
    type Output = Self;

    fn add(self, records: u64) -> Self {
        Self(self.0 + records)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One term of one leader of a partition.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LeaderEpoch(pub u32);

/// The sender of a request believes in another leader epoch than the current one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EpochError {
    #[error("the leader epoch is older than the broker's")]
    Fenced,
    #[error("the leader epoch is newer than the broker's")]
    Unknown,
}

impl LeaderEpoch {
    /// `None` for the negative values that mean "absent" on the wire.
    pub fn from_wire(epoch: i32) -> Option<Self> {
        u32::try_from(epoch).ok().map(Self)
    }

    pub fn to_wire(self) -> i32 {
        self.0.cast_signed()
    }

    /// Admits a request only if its sender believes in this very epoch, or names none.
    pub fn admit(self, claimed: Option<Self>) -> Result<(), EpochError> {
        match claimed.map_or(Ordering::Equal, |claimed| claimed.cmp(&self)) {
            Ordering::Less => Err(EpochError::Fenced),
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(EpochError::Unknown),
        }
    }
}

/// Milliseconds since the Unix epoch. Records may carry any value, and -1 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NONE: Self = Self(-1);
}
