//! The assignors of consumer groups (KIP-848): who should own which partition.

mod partitions;
mod pool;
mod range;
#[cfg(test)]
mod tests;
mod uniform;

pub use ottla_config::Assignor;
use ottla_records::{PartitionId, TopicId};
pub use partitions::Partitions;

#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The existing topics that it subscribes to, in any order, repeats allowed. Give members with
    /// equal subscriptions the very same slice, which is then read only once.
    pub topics: &'a [Topic],
    /// Its target so far, which may name partitions that are gone.
    pub target: &'a Partitions,
}

/// A topic has the same number of partitions for all members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    pub id: TopicId,
    pub partitions: u32,
}

/// Gives each partition of each subscribed topic to one of its subscribers.
///
/// Returns only the targets that change, each with its member's index, in that order.
pub fn assign(assignor: Assignor, members: &[Member<'_>]) -> Vec<(usize, Partitions)> {
    let pools = pool::pools(members);
    let mut targets = Vec::from_iter(members.iter().map(|m| Vec::with_capacity(m.target.len())));
    match assignor {
        Assignor::Uniform => uniform::assign(members, &pools, &mut targets),
        Assignor::Range => range::assign(members, pools, &mut targets),
    }
    let changes = targets.into_iter().enumerate().filter_map(|(index, mut target)| {
        target.sort_unstable();
        (target != **members[index].target).then(|| (index, Partitions::from_iter(target)))
    });
    changes.collect()
}

impl Topic {
    fn partition_ids(self) -> impl Iterator<Item = PartitionId> {
        (0..self.partitions).map(move |index| PartitionId { topic: self.id, index })
    }
}
