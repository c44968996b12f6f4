//! A member that speaks the consumer protocol (KIP-848).

use std::collections::BTreeSet;

use consumer_group_heartbeat_request::TopicPartitions;

use super::*;

pub const LEAVE: i32 = -1;
/// A static member means to come back.
pub const LEAVE_FOR_A_WHILE: i32 = -2;

pub struct Consumer {
    pub group: Group,
    /// All that it states about itself, its id and its epoch included.
    pub request: ConsumerGroupHeartbeatRequest,
    /// Topic ids and indexes.
    pub owned: BTreeSet<(Uuid, i32)>,
}

impl Group {
    /// One that has yet to join.
    pub async fn consumer(&self, topics: &[&Topic]) -> Consumer {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.id.clone())
            .with_member_id(Topic::unknown().name.0)
            .with_rebalance_timeout_ms(UNHURRIED_MS)
            .with_subscribed_topic_names(Some(topics.iter().map(|t| t.name.clone()).collect()));
        Consumer { group: self.duplicate().await, request, owned: BTreeSet::new() }
    }
}

impl Consumer {
    pub fn with(
        mut self,
        change: impl FnOnce(ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatRequest,
    ) -> Self {
        self.request = change(self.request);
        self
    }

    pub fn id(&self) -> StrBytes {
        self.request.member_id.clone()
    }

    pub fn epoch(&self) -> i32 {
        self.request.member_epoch
    }

    pub fn indexes(&self) -> Vec<i32> {
        sorted(self.owned.iter().map(|&(_, index)| index))
    }

    /// States everything, as after a lost reply.
    pub fn full_request(&self) -> ConsumerGroupHeartbeatRequest {
        let owned = Vec::from_iter(&self.owned);
        let topics = owned.chunk_by(|a, b| a.0 == b.0).map(|topic| {
            let indexes = topic.iter().map(|(_, index)| *index).collect();
            TopicPartitions::default().with_topic_id(topic[0].0).with_partitions(indexes)
        });
        self.request.clone().with_topic_partitions(Some(topics.collect()))
    }

    /// Says that nothing has changed.
    pub fn bare_request(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group.id.clone())
            .with_member_id(self.id())
            .with_member_epoch(self.epoch())
    }

    /// Reports what it owns, and at once owns what the reply assigns.
    pub async fn heartbeat_at(&mut self, version: i16) -> Result<(), ResponseError> {
        let reply = self.group.ask_at(version, &self.full_request()).await;
        status(reply.error_code)?;
        assert!(reply.member_epoch >= self.epoch().max(1), "{reply:?}");
        self.request.member_epoch = reply.member_epoch;
        self.request.member_id = reply.member_id.unwrap_or_else(|| self.id());
        if let Some(assignment) = reply.assignment {
            let topics = assignment.topic_partitions.iter();
            self.owned =
                topics.flat_map(|t| t.partitions.iter().map(|&i| (t.topic_id, i))).collect();
        }
        Ok(())
    }

    pub async fn heartbeat(&mut self) -> Result<(), ResponseError> {
        self.heartbeat_at(*versions(ApiKey::ConsumerGroupHeartbeat).end()).await
    }

    /// Becomes the only member of a stable group, with `count` partitions.
    pub async fn alone(mut self, count: usize) -> Self {
        share([(&mut self, count)]).await;
        self
    }

    pub async fn leave(&mut self, epoch: i32) -> Result<(), ResponseError> {
        let request = self.bare_request().with_instance_id(self.request.instance_id.clone());
        let reply = self.group.ask(&request.with_member_epoch(epoch)).await;
        status(reply.error_code)?;
        assert_eq!(reply.member_epoch, epoch);
        self.owned.clear();
        Ok(())
    }

    pub fn commit_request(&self, epoch: i32, of: &Partition, offset: i64) -> OffsetCommitRequest {
        let request = self.group.commit_request(&[(of, offset)]);
        request.with_member_id(self.id()).with_generation_id_or_member_epoch(epoch)
    }

    pub async fn commit_in(
        &self,
        epoch: i32,
        of: &Partition,
        offset: i64,
    ) -> Result<(), ResponseError> {
        only(outcomes(self.group.ask(&self.commit_request(epoch, of, offset)).await))
    }

    /// Goes on as the same member at a node that has restarted.
    pub async fn reconnect(&mut self, to: &Client) {
        self.group = to.group(&self.group.id).await;
    }
}

/// Heartbeats until the group is stable and each member owns its count of partitions. On the way,
/// no partition may have two owners.
pub async fn share<const N: usize>(mut members: [(&mut Consumer, usize); N]) {
    eventually("each member owns its share", async || {
        for turn in 0..N {
            members[turn].0.heartbeat().await.unwrap();
            let owned = Vec::from_iter(members.iter().flat_map(|(member, _)| &member.owned));
            assert_eq!(BTreeSet::from_iter(&owned).len(), owned.len(), "two owners: {owned:?}");
        }
        let stable = members[0].0.group.describe_consumer().await.group_state == text("Stable");
        (stable && members.iter().all(|(member, count)| member.owned.len() == *count)).then_some(())
    })
    .await;
}
