//! The cluster's metadata as of one place in the log.

use std::ops::Bound;
use std::sync::Arc;

use imbl::ordmap::{DiffItem, Entry};
use imbl::{OrdMap, OrdSet};
use ottla_records::{DirectoryId, NodeId, PartitionId, TopicId};

use crate::{
    Broker, BrokerEpoch, FormatLevel, LeadershipChange, Partition, Record, Replica, Topic,
};

/// A topic before and after. One side is `None` if it was created or deleted.
pub type TopicChange<'a> = (Option<&'a Arc<Topic>>, Option<&'a Arc<Topic>>);

/// A clone is cheap, and is not affected by what is applied to the original afterwards.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// The index of the last log entry applied.
    pub version: u64,
    revision: u64,
    cluster_id: Arc<str>,
    format_level: FormatLevel,
    brokers: OrdMap<NodeId, Arc<Broker>>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    next_producer_id: i64,

    // The rest follows from `topics`.
    topics_by_name: OrdMap<Arc<str>, Arc<Topic>>,
    names_by_collision_key: OrdSet<(Arc<str>, Arc<str>)>,
    replica_counts: OrdMap<Replica, usize>,
    partition_count: usize,
}

impl Image {
    /// How many records have built it. Unlike the version, an election does not raise it, so it
    /// tells an old copy of the metadata from the current one however often that is started.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Empty until the cluster's first record.
    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    pub fn format_level(&self) -> FormatLevel {
        self.format_level
    }

    pub fn broker(&self, id: NodeId) -> Option<&Arc<Broker>> {
        self.brokers.get(&id)
    }

    /// By id, the fenced ones too.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Arc<Broker>> {
        self.brokers.values()
    }

    pub fn last_broker_epoch(&self) -> BrokerEpoch {
        self.brokers().map(|broker| broker.epoch).max().unwrap_or_default()
    }

    pub fn topic(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    pub fn topic_named(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    /// By name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
    }

    /// By name, beginning with `first` or with what would follow it.
    pub fn topics_from<'a>(&'a self, first: &str) -> impl Iterator<Item = &'a Arc<Topic>> {
        let names = (Bound::Included(first), Bound::Unbounded);
        self.topics_by_name.range::<_, str>(names).map(|(_, topic)| topic)
    }

    /// The name of a topic that differs from `name` only where one has '.' and the other '_'.
    pub fn colliding_name(&self, name: &str) -> Option<&Arc<str>> {
        let key = collision_key(name)?;
        self.names_by_collision_key
            .range((key.clone(), Arc::default())..)
            .take_while(|(other_key, _)| *other_key == key)
            .map(|(_, other)| other)
            .find(|other| ***other != *name)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Arc<Partition>> {
        self.topic(id.topic)?.partition(id.index)
    }

    /// Over all topics.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// The directories that hold replicas of `broker`, whether or not it registered them last
    /// time, each with its number of replicas.
    pub fn directories_in_use(&self, broker: NodeId) -> impl Iterator<Item = (DirectoryId, usize)> {
        self.replica_counts
            .iter()
            .filter(move |(place, _)| place.broker == broker)
            .map(|(place, count)| (place.directory, *count))
    }

    /// The first producer id that was never handed out.
    pub fn next_producer_id(&self) -> i64 {
        self.next_producer_id
    }

    /// The topics that differ from those in `since`, by id: a topic that was created again shows
    /// as one deleted and one created, in either order. What the two images share is skipped.
    pub fn changed_topics<'a>(&'a self, since: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        since.topics.diff(&self.topics).map(|item| match item {
            DiffItem::Add(_, after) => (None, Some(after)),
            DiffItem::Update { old: (_, before), new: (_, after) } => (Some(before), Some(after)),
            DiffItem::Remove(_, before) => (Some(before), None),
        })
    }

    /// Records that build this image from an empty one, all but its version.
    pub fn to_records(&self) -> Vec<Record> {
        let cluster = [
            Record::ClusterId(self.cluster_id.to_string()),
            Record::FormatLevel(self.format_level),
            Record::NextProducerId(self.next_producer_id),
        ];
        let brokers = self.brokers().cloned().map(Record::RegisterBroker);
        let topics = self.topics().cloned().map(Record::CreateTopic);
        cluster
            .into_iter()
            .chain(brokers)
            .chain(topics)
            .chain([Record::Revision(self.revision)])
            .collect()
    }

    /// # Panics
    /// If the record was not decided against this image, and so does not fit it.
    pub fn apply(&mut self, record: &Record) {
        self.revision += 1;
        match record {
            Record::Revision(revision) => self.revision = *revision,
            Record::ClusterId(id) => self.cluster_id = id.as_str().into(),
            Record::FormatLevel(level) => self.format_level = *level,
            Record::RegisterBroker(broker) => drop(self.brokers.insert(broker.id, broker.clone())),
            Record::CreateTopic(topic) => self.create_topic(topic),
            Record::DeleteTopic(id) => self.delete_topic(*id),
            Record::AddPartitions { topic, partitions } => {
                self.count_in(partitions);
                self.update_topic(*topic, |topic| topic.partitions.extend(partitions.clone()));
            }
            Record::ChangeLeadership(topics) => {
                for (topic, changes) in topics {
                    self.update_topic(*topic, |topic| change_leadership(topic, changes));
                }
            }
            Record::NextProducerId(next) => self.next_producer_id = *next,
        }
    }

    fn create_topic(&mut self, topic: &Arc<Topic>) {
        let same_id = self.topics.insert(topic.id, topic.clone());
        let same_name = self.topics_by_name.insert(topic.name.clone(), topic.clone());
        assert!(same_id.or(same_name).is_none(), "topic {} was created twice", topic.name);
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.insert((key, topic.name.clone()));
        }
        self.count_in(&topic.partitions);
    }

    fn delete_topic(&mut self, id: TopicId) {
        let topic = self.topics.remove(&id).expect("a record deletes a topic that exists");
        self.topics_by_name.remove(&topic.name);
        if let Some(key) = collision_key(&topic.name) {
            self.names_by_collision_key.remove(&(key, topic.name.clone()));
        }
        self.count_out(&topic.partitions);
    }

    fn update_topic(&mut self, id: TopicId, update: impl FnOnce(&mut Topic)) {
        let topic = self.topics.get_mut(&id).expect("a record changes a topic that exists");
        update(Arc::make_mut(topic));
        self.topics_by_name.insert(topic.name.clone(), topic.clone());
    }

    fn count_in<'a>(&mut self, partitions: impl IntoIterator<Item = &'a Arc<Partition>>) {
        for partition in partitions {
            self.partition_count += 1;
            for replica in &partition.replicas {
                *self.replica_counts.entry(*replica).or_default() += 1;
            }
        }
    }

    fn count_out<'a>(&mut self, partitions: impl IntoIterator<Item = &'a Arc<Partition>>) {
        for partition in partitions {
            self.partition_count -= 1;
            for replica in &partition.replicas {
                match self.replica_counts.entry(*replica) {
                    Entry::Occupied(count) if *count.get() == 1 => _ = count.remove(),
                    Entry::Occupied(mut count) => *count.get_mut() -= 1,
                    Entry::Vacant(_) => unreachable!("every replica was counted in"),
                }
            }
        }
    }
}

fn change_leadership(topic: &mut Topic, changes: &[LeadershipChange]) {
    for change in changes {
        let partition = Arc::make_mut(&mut topic.partitions[change.index as usize]);
        partition.isr.clone_from(&change.isr);
        partition.leader = change.leader;
        partition.leader_epoch = change.leader_epoch;
        partition.partition_epoch = change.partition_epoch;
    }
}

/// Kafka's metric names write '.' as '_', so topics with the same key would share metrics.
fn collision_key(name: &str) -> Option<Arc<str>> {
    name.contains(['.', '_']).then(|| name.replace('.', "_").into())
}
