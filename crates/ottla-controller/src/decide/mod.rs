//! The controller's rules. Each takes a request, the latest image and perhaps a random seed, and
//! returns records and a reply. None of them waits, reads a clock or changes anything.

mod brokers;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod limits;
mod names;
mod placement;
mod producer_ids;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use ottla_metadata::Record;

pub use brokers::{Registration, register_broker};
pub use create_partitions::{CreatePartitionsError, NewPartitions, create_partitions};
pub use create_topics::{CreateTopicError, CreatedTopic, NewTopic, TopicDefaults, create_topics};
pub use delete_topics::{DeleteTopicError, DeletedTopic, TopicRef, delete_topics};
pub use limits::{LimitError, MAX_PARTITIONS, MAX_PARTITIONS_PER_REQUEST};
pub use names::{NameError, check_topic_name};
pub use placement::{AssignmentError, TooFewBrokers};
pub use producer_ids::{ProducerIdError, allocate_producer_ids};

/// The reply holds only once the records are committed.
#[must_use]
pub struct Decision<T> {
    pub records: Vec<Record>,
    pub reply: T,
}

impl<T> Decision<T> {
    fn unchanged(reply: T) -> Self {
        Self { records: Vec::new(), reply }
    }

    pub fn dry_run_if(self, validate_only: bool) -> Self {
        if validate_only { Self::unchanged(self.reply) } else { self }
    }
}

impl<T, E> Decision<Vec<Result<T, E>>> {
    /// For requests whose topics succeed or fail one by one.
    fn per_topic(outcomes: impl Iterator<Item = Result<(Record, T), E>>) -> Self {
        let mut records = Vec::new();
        let keep_record = |outcome: Result<_, E>| {
            let (record, reply) = outcome?;
            records.push(record);
            Ok(reply)
        };
        let reply = outcomes.map(keep_record).collect();
        Self { records, reply }
    }
}

/// The items that occur more than once.
fn repeated<T: Ord + Copy>(items: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|item| !seen.insert(*item)).collect()
}
