//! The metadata as this broker has acted on it: every partition that the image places here exists.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use ottla_config::{Config, TopicConfig};
use ottla_metadata::{Image, Topic};
use ottla_partition::Partition;
use ottla_protocol::ResponseError;
use ottla_records::{DirectoryId, NodeId, PartitionId, TopicId};

use crate::broker::LogDirectory;
use crate::groups::OFFSETS_TOPIC;

#[derive(Clone, Default)]
pub struct View {
    pub image: Arc<Image>,
    topics: OrdMap<TopicId, Arc<LocalTopic>>,
}

pub struct LocalTopic {
    pub config: TopicConfig,
    pub is_internal: bool,
    /// By index. `None` where this broker has no replica.
    partitions: Vec<Option<Partition>>,
}

/// How a request names a topic. Newer versions use ids, which a recreated topic does not share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicKey<Name = Arc<str>> {
    Name(Name),
    Id(TopicId),
}

impl TopicKey<&str> {
    pub fn to_owned(&self) -> TopicKey {
        match *self {
            Self::Name(name) => TopicKey::Name(name.into()),
            Self::Id(id) => TopicKey::Id(id),
        }
    }
}

/// The topics that the coordinators keep their state in.
pub fn is_internal(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | "__transaction_state" | "__share_group_state")
}

impl View {
    pub fn topic(&self, key: &TopicKey<impl AsRef<str>>) -> Result<&LocalTopic, ResponseError> {
        let topic = match key {
            TopicKey::Id(id) => self.topics.get(id).ok_or(ResponseError::UnknownTopicId)?,
            TopicKey::Name(name) => (self.image.topic_named(name.as_ref()))
                .and_then(|topic| self.topics.get(&topic.id))
                .ok_or(ResponseError::UnknownTopicOrPartition)?,
        };
        Ok(topic)
    }

    pub fn partition(
        &self,
        key: &TopicKey<impl AsRef<str>>,
        index: i32,
    ) -> Result<&Partition, ResponseError> {
        self.topic(key)?.partition(index)
    }

    /// This broker's replica of each partition of a topic. None at all if there is no such topic.
    pub fn replicas(&self, topic: &str) -> &[Option<Partition>] {
        self.topic(&TopicKey::Name(topic)).map_or(&[], |topic| &topic.partitions)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flat_map(|topic| topic.partitions.iter().flatten())
    }
}

impl LocalTopic {
    pub fn partition(&self, index: i32) -> Result<&Partition, ResponseError> {
        let slot = usize::try_from(index).ok().and_then(|index| self.partitions.get(index));
        slot.ok_or(ResponseError::UnknownTopicOrPartition)?
            .as_ref()
            .ok_or(ResponseError::NotLeaderOrFollower)
    }
}

/// Carries out each new image on this broker's partitions.
pub struct Applier {
    pub node: NodeId,
    pub config: Config,
    pub directories: Vec<LogDirectory>,
    /// What the stores had at the start, until the first image has claimed it.
    pub recovered: BTreeMap<(DirectoryId, PartitionId), Partition>,
    pub view: View,
}

impl Applier {
    /// `image` must hold all that was committed before this broker started: whatever it does not
    /// place here is deleted.
    pub fn apply(&mut self, image: Arc<Image>) -> Arc<View> {
        let earlier = std::mem::replace(&mut self.view.image, image.clone());
        for (before, after) in image.changed_topics(&earlier) {
            let local = before.and_then(|topic| self.view.topics.remove(&topic.id));
            let mut partitions = local.map(|local| local.partitions.clone()).unwrap_or_default();
            if let Some(topic) = after {
                let local = self.place(topic, &mut partitions);
                self.view.topics.insert(topic.id, Arc::new(local));
            }
            partitions.iter().flatten().for_each(Partition::delete);
        }
        std::mem::take(&mut self.recovered).values().for_each(Partition::delete);
        Arc::new(self.view.clone())
    }

    /// Takes from `existing` the partitions that stay, and creates those that are new.
    fn place(&mut self, topic: &Topic, existing: &mut [Option<Partition>]) -> LocalTopic {
        let partitions = topic.iter().map(|(id, placed)| {
            let directory = placed.replica_on(self.node)?.directory;
            let kept = existing.get_mut(id.index as usize).and_then(Option::take);
            let partition =
                kept.or_else(|| self.recovered.remove(&(directory, id))).or_else(|| {
                    let directory = self.directories.iter().find(|known| known.id == directory)?;
                    Some(directory.partitions.create_partition(id))
                })?;
            partition.assign((placed.leader == Some(self.node)).then_some(placed.leader_epoch));
            Some(partition)
        });
        let partitions = partitions.collect();
        LocalTopic {
            config: self.config.topic(&topic.configs),
            is_internal: is_internal(&topic.name),
            partitions,
        }
    }
}
