//! Bounds on what clients can make a group hold, beyond those that Kafka has settings for.

/// One step writes at most a few times `group_bytes`, plus what it takes to name the partitions of
/// the subscribed topics. The internal topic must accept a batch of that size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The member ids that one classic group may have handed out and not yet seen again.
    pub pending_members: usize,
    /// What one member may state about itself: its ids, subscription and protocol metadata.
    pub member_bytes: usize,
    /// What all members of a group may state together. It also bounds a classic leader's
    /// assignment, and the records of one offset commit.
    pub group_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { pending_members: 10_000, member_bytes: 1 << 20, group_bytes: 16 << 20 }
    }
}
