//! The assignors of consumer groups (KIP-848): who should own which partition.

mod partitions;
mod range;
mod subscriptions;
mod uniform;

pub use ottla_config::Assignor;
use ottla_records::TopicId;
pub use partitions::Partitions;
use subscriptions::Subscriptions;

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
    let subscriptions = Subscriptions::new(members);
    match assignor {
        Assignor::Uniform => uniform::assign(members, &subscriptions),
        Assignor::Range => range::assign(members, &subscriptions),
    }
}
