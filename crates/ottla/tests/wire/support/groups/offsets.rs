//! Committing, fetching and deleting a group's offsets.

use offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};

use super::*;

/// What is fetched for a partition that has no commit.
pub const NO_OFFSET: i64 = -1;

impl Group {
    /// From a consumer that is no member.
    pub fn commit_request(&self, offsets: &[(&Partition, i64)]) -> OffsetCommitRequest {
        let offsets = offsets.iter().map(|&(of, offset)| {
            let entry = OffsetCommitRequestPartition::default().with_partition_index(of.index);
            (of, entry.with_committed_offset(offset))
        });
        let topics = by_topic(offsets).map(|(Topic { name, id }, offsets)| {
            let topic = OffsetCommitRequestTopic::default().with_name(name).with_topic_id(id);
            topic.with_partitions(offsets)
        });
        OffsetCommitRequest::default().with_group_id(self.id.clone()).with_topics(topics.collect())
    }

    pub async fn commit(&self, of: &Partition, offset: i64) -> Result<(), ResponseError> {
        only(outcomes(self.ask(&self.commit_request(&[(of, offset)])).await))
    }

    /// With no `partitions`, it asks for all.
    pub fn offsets_query(&self, partitions: &[&Partition]) -> OffsetFetchRequestGroup {
        let topics =
            by_topic(partitions.iter().map(|&of| (of, of.index))).map(|(topic, indexes)| {
                let wanted = OffsetFetchRequestTopics::default().with_partition_indexes(indexes);
                wanted.with_name(topic.name).with_topic_id(topic.id)
            });
        OffsetFetchRequestGroup::default()
            .with_group_id(self.id.clone())
            .with_topics((!partitions.is_empty()).then(|| topics.collect()))
    }

    pub async fn offset(&self, of: &Partition) -> i64 {
        let fetched = self.fetch_offsets(9, self.offsets_query(&[of])).await.sole();
        assert_eq!(status(fetched.error_code), Ok(()));
        fetched.committed_offset
    }

    /// All that it has committed, in ascending order.
    pub async fn offsets(&self) -> Result<Vec<i64>, ResponseError> {
        let fetched = self.fetch_offsets(9, self.offsets_query(&[])).await;
        status(fetched.error_code).map(|()| sorted_offsets(&fetched))
    }

    /// The outcome for the whole group, and within that the one for the partition.
    pub async fn delete_offset(
        &self,
        of: &Partition,
    ) -> Result<Result<(), ResponseError>, ResponseError> {
        let partition = OffsetDeleteRequestPartition::default().with_partition_index(of.index);
        let topic = OffsetDeleteRequestTopic::default().with_name(of.topic.name.clone());
        let request = OffsetDeleteRequest::default()
            .with_group_id(self.id.clone())
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let reply = self.ask(&request).await;
        status(reply.error_code).map(|()| status(only(only(reply.topics).partitions).error_code))
    }
}

impl Client {
    /// One group's offsets, in the form of the newer versions whichever is used.
    pub async fn fetch_offsets(
        &self,
        version: i16,
        query: OffsetFetchRequestGroup,
    ) -> OffsetFetchResponseGroup {
        if version >= 8 {
            let request = OffsetFetchRequest::default().with_groups(vec![query]);
            return only(self.ask_at(version, &request).await.groups);
        }
        let older = |topic: OffsetFetchRequestTopics| {
            let wanted = OffsetFetchRequestTopic::default().with_name(topic.name);
            wanted.with_partition_indexes(topic.partition_indexes)
        };
        let request = OffsetFetchRequest::default()
            .with_group_id(query.group_id.clone())
            .with_topics(query.topics.map(|topics| topics.into_iter().map(older).collect()));
        let reply = self.ask_at(version, &request).await;
        let topics = reply.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.into_iter().map(|fetched| {
                OffsetFetchResponsePartitions::default()
                    .with_partition_index(fetched.partition_index)
                    .with_committed_offset(fetched.committed_offset)
                    .with_committed_leader_epoch(fetched.committed_leader_epoch)
                    .with_metadata(fetched.metadata)
                    .with_error_code(fetched.error_code)
            });
            let newer = OffsetFetchResponseTopics::default().with_name(topic.name);
            newer.with_partitions(partitions.collect())
        });
        OffsetFetchResponseGroup::default()
            .with_group_id(query.group_id)
            .with_error_code(reply.error_code)
            .with_topics(topics.collect())
    }
}

impl Sole for OffsetFetchResponseGroup {
    type Answer = OffsetFetchResponsePartitions;

    fn sole(self) -> Self::Answer {
        assert_eq!(status(self.error_code), Ok(()));
        only(only(self.topics).partitions)
    }
}

pub fn sorted_offsets(fetched: &OffsetFetchResponseGroup) -> Vec<i64> {
    let partitions = fetched.topics.iter().flat_map(|topic| &topic.partitions);
    sorted(partitions.map(|fetched| fetched.committed_offset))
}

/// In the order of the partitions' indexes.
pub fn outcomes(reply: OffsetCommitResponse) -> Vec<Result<(), ResponseError>> {
    let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
    let codes = sorted(partitions.map(|answer| (answer.partition_index, answer.error_code)));
    codes.into_iter().map(|(_, code)| status(code)).collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
