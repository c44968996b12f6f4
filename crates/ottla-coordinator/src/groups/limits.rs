//! Bounds on what clients can make a shard hold, beyond those that Kafka has settings for.

use super::GroupError;
use crate::record::MAX_STRING_BYTES;

/// What one string, protocol or record is taken to cost beyond its own bytes.
pub(crate) const OVERHEAD: usize = 32;

/// One step writes at most a few times `group_bytes`, plus what it takes to name topics and
/// partitions that exist. The internal topic must accept a batch of that size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// In one shard.
    pub groups: usize,
    /// The member ids that one classic group may have handed out and not yet seen again.
    pub pending_members: usize,
    /// The different regular expressions that the members of one group may subscribe with.
    pub patterns: usize,
    /// The different subscriptions of one group times its topics, once an expression is among
    /// them. Each assignment takes about that many steps, however short the requests were.
    pub subscribed_pairs: usize,
    /// What one member may state about itself: its ids, subscription and protocol metadata.
    pub member_bytes: usize,
    /// What all members of a group may state together. It also bounds a classic leader's
    /// assignment, and the records of one offset commit.
    pub group_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            groups: 100_000,
            pending_members: 10_000,
            patterns: 64,
            subscribed_pairs: 1_000_000,
            member_bytes: 1 << 20,
            group_bytes: 16 << 20,
        }
    }
}

impl Limits {
    /// Admits a member that states these strings, and `opaque` bytes besides.
    pub(crate) fn admit_member<'a>(
        &self,
        strings: impl IntoIterator<Item = &'a str>,
        opaque: usize,
    ) -> Result<(), GroupError> {
        let mut bytes = opaque;
        for string in strings {
            if string.len() > MAX_STRING_BYTES {
                return Err(GroupError::InvalidRequest("a name is longer than 32,767 bytes"));
            }
            bytes += string.len() + OVERHEAD;
        }
        if bytes > self.member_bytes {
            return Err(GroupError::InvalidRequest("the member's metadata is too large"));
        }
        Ok(())
    }
}

pub(crate) fn weigh<'a>(strings: impl IntoIterator<Item = &'a str>) -> usize {
    strings.into_iter().map(|string| string.len() + OVERHEAD).sum()
}
