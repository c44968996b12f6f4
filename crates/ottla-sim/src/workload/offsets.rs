//! Committing and fetching a group's offsets.

use ottla_client::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ottla_client::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ottla_client::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetFetchRequest,
};
use ottla_client::{ResponseError, StrBytes};
use ottla_records::{PartitionId, TopicId};

use super::{Client, answered};
use crate::Violation;

/// Who commits. One that is no member has no id, and generation -1.
pub struct Claim {
    pub group: &'static str,
    pub member_id: StrBytes,
    pub generation: i32,
}

impl Claim {
    pub fn outsider(group: &'static str) -> Self {
        Self { group, member_id: StrBytes::default(), generation: -1 }
    }

    pub(super) fn group_id(&self) -> GroupId {
        GroupId(self.group.into())
    }
}

/// Whether the group has told a member that it is out, or behind.
pub(super) fn is_fencing(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        UnknownMemberId
            | IllegalGeneration
            | RebalanceInProgress
            | FencedMemberEpoch
            | StaleMemberEpoch
            | GroupIdNotFound
    )
}

impl Client {
    /// Sends one commit for each partition, all in flight at once. Returns those acknowledged.
    pub async fn commit(
        &mut self,
        claim: &Claim,
        partitions: &[PartitionId],
    ) -> Result<Vec<PartitionId>, Violation> {
        let connection = self.connection().await;
        let send = |&partition: &PartitionId| {
            let offset = self.ledger().committed_offset(claim.group, partition).next();
            (partition, offset, connection.send(&commit_request(claim, partition, offset)))
        };
        let (sent, mut acknowledged): (Vec<_>, _) = (partitions.iter().map(send).collect(), vec![]);
        for (partition, offset, response) in sent {
            let Some(response) = answered(response.await) else { continue };
            match ResponseError::try_from_code(response.topics[0].partitions[0].error_code) {
                None => {
                    self.ledger().committed_offset(claim.group, partition).acknowledged(offset);
                    acknowledged.push(partition);
                }
                Some(error) if is_fencing(error) => {
                    self.ledger().committed_offset(claim.group, partition).refused(offset);
                }
                Some(error) => self.find_coordinator_after(error, claim.group).await?,
            }
        }
        Ok(acknowledged)
    }

    /// Holds each group's offsets against the ledger's.
    pub async fn check_offsets(&mut self) -> Result<(), Violation> {
        let groups = self.ledger().groups();
        for group in groups {
            let newest = self.ledger().newest_offsets(group);
            let fetched = self.fetch_offsets(group).await?;
            for (partition, newest) in newest {
                let offset = fetched.iter().find(|(id, _)| *id == partition).map(|found| found.1);
                self.ledger().committed_offset(group, partition).fetched(offset, newest)?;
            }
        }
        Ok(())
    }

    async fn fetch_offsets(
        &mut self,
        group: &'static str,
    ) -> Result<Vec<(PartitionId, i64)>, Violation> {
        let all = OffsetFetchRequestGroup::default().with_group_id(GroupId(group.into()));
        let request = OffsetFetchRequest::default().with_groups(vec![all.with_topics(None)]);
        let topics = loop {
            let answer = self.ask(&request).await.groups.remove(0);
            match ResponseError::try_from_code(answer.error_code) {
                None => break answer.topics,
                Some(error) => self.find_coordinator_after(error, group).await?,
            }
        };
        let offsets = topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| {
                let index = partition.partition_index.cast_unsigned();
                (PartitionId { topic: TopicId(topic.topic_id), index }, partition.committed_offset)
            })
        });
        Ok(offsets.collect())
    }

    /// There is only one node to find, but the first to ask makes it a coordinator.
    pub(super) async fn find_coordinator_after(
        &mut self,
        error: ResponseError,
        group: &'static str,
    ) -> Result<(), Violation> {
        self.bear(error, "a request to a group").await?;
        let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![group.into()]);
        match ResponseError::try_from_code(self.ask(&request).await.coordinators[0].error_code) {
            None => Ok(()),
            Some(error) => self.bear(error, "FindCoordinator").await,
        }
    }
}

fn commit_request(claim: &Claim, partition: PartitionId, offset: i64) -> OffsetCommitRequest {
    let committed = OffsetCommitRequestPartition::default()
        .with_partition_index(partition.index.cast_signed())
        .with_committed_offset(offset);
    let topic = OffsetCommitRequestTopic::default().with_topic_id(partition.topic.0);
    OffsetCommitRequest::default()
        .with_group_id(claim.group_id())
        .with_member_id(claim.member_id.clone())
        .with_generation_id_or_member_epoch(claim.generation)
        .with_topics(vec![topic.with_partitions(vec![committed])])
}
