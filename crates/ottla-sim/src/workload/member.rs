//! A member of a group, in either protocol, that commits offsets for what it is assigned.

use ottla_client::messages::consumer_group_heartbeat_request::TopicPartitions as Owned;
use ottla_client::messages::join_group_request::JoinGroupRequestProtocol;
use ottla_client::messages::join_group_response::JoinGroupResponseMember;
use ottla_client::messages::sync_group_request::SyncGroupRequestAssignment;
use ottla_client::messages::{
    ConsumerGroupHeartbeatRequest, HeartbeatRequest, JoinGroupRequest, SyncGroupRequest, TopicName,
};
use ottla_client::{ResponseError, StrBytes};
use ottla_coordinator::consumer_protocol::{
    Assignment, PROTOCOL_TYPE, Subscription, TopicPartitions,
};
use ottla_records::{PartitionId, TopicId};

use super::offsets::is_fencing;
use super::{Claim, Client};
use crate::Violation;

/// A node needs these, for its groups to change as fast as its faults come.
pub const SHORT_GROUP_TIMERS: &[(&str, &str)] = &[
    ("group.min.session.timeout.ms", "500"),
    ("group.consumer.min.session.timeout.ms", "500"),
    ("group.consumer.session.timeout.ms", "500"),
    ("group.consumer.min.heartbeat.interval.ms", "50"),
    ("group.consumer.heartbeat.interval.ms", "50"),
    ("group.consumer.assignment.interval.ms", "20"),
];

/// For its session and for a rebalance.
const TIMEOUT_MS: i32 = 500;

const STRATEGY: &str = "roundrobin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    Consumer,
}

#[derive(Clone, Copy)]
pub struct Topic {
    pub name: &'static str,
    pub id: TopicId,
    pub partitions: u32,
}

pub struct Member {
    client: Client,
    protocol: Protocol,
    topic: Topic,
    /// Its generation or epoch is 0 until it has joined.
    claim: Claim,
    owned: Vec<u32>,
}

impl Member {
    /// Dropping it is a crash, which the group learns of when its session ends.
    pub fn new(mut client: Client, protocol: Protocol, group: &'static str, topic: Topic) -> Self {
        let member_id = match protocol {
            Protocol::Classic => StrBytes::default(),
            Protocol::Consumer => client.pick(0..u64::MAX).to_string().into(),
        };
        let claim = Claim { group, member_id, generation: 0 };
        Self { client, protocol, topic, claim, owned: Vec::new() }
    }

    /// Joins or heartbeats once, and commits. Returns the partitions whose commit was acknowledged.
    pub async fn poll(&mut self) -> Result<Vec<PartitionId>, Violation> {
        let outcome = match self.protocol {
            Protocol::Consumer => self.reconcile().await,
            Protocol::Classic if self.claim.generation == 0 => self.join().await,
            Protocol::Classic => self.heartbeat().await,
        };
        match outcome {
            Ok(()) => {}
            Err(error) if is_fencing(error) || error == ResponseError::MemberIdRequired => {
                (self.claim.generation, self.owned) = (0, Vec::new());
                if self.protocol == Protocol::Classic && error == ResponseError::UnknownMemberId {
                    self.claim.member_id = StrBytes::default();
                }
            }
            Err(error) => self.client.find_coordinator_after(error, self.claim.group).await?,
        }
        let owned = self.owned.iter().map(|&index| PartitionId { topic: self.topic.id, index });
        self.client.commit(&self.claim, &owned.collect::<Vec<_>>()).await
    }

    async fn reconcile(&mut self) -> Result<(), ResponseError> {
        let owned = Owned::default()
            .with_topic_id(self.topic.id.0)
            .with_partitions(self.owned.iter().map(|index| index.cast_signed()).collect());
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.claim.group_id())
            .with_member_id(self.claim.member_id.clone())
            .with_member_epoch(self.claim.generation)
            .with_rebalance_timeout_ms(TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![TopicName(self.topic.name.into())]))
            .with_topic_partitions(Some(Vec::from_iter((!self.owned.is_empty()).then_some(owned))));
        let response = self.client.ask(&request).await;
        status(response.error_code)?;
        self.claim.generation = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let indexes =
                assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions);
            self.owned = indexes.map(i32::cast_unsigned).collect();
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<(), ResponseError> {
        let subscription =
            Subscription { topics: vec![self.topic.name.into()], ..Default::default() };
        let strategy = JoinGroupRequestProtocol::default().with_name(STRATEGY.into());
        let request = JoinGroupRequest::default()
            .with_group_id(self.claim.group_id())
            .with_member_id(self.claim.member_id.clone())
            .with_session_timeout_ms(TIMEOUT_MS)
            .with_rebalance_timeout_ms(TIMEOUT_MS)
            .with_protocol_type(PROTOCOL_TYPE.into())
            .with_protocols(vec![strategy.with_metadata(subscription.encode())]);
        let joined = self.client.ask(&request).await;
        if let Ok(()) | Err(ResponseError::MemberIdRequired) = status(joined.error_code) {
            self.claim.member_id = joined.member_id;
        }
        status(joined.error_code)?;

        let request = SyncGroupRequest::default()
            .with_group_id(self.claim.group_id())
            .with_member_id(self.claim.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(STRATEGY.into()))
            .with_assignments(self.deal(&joined.members));
        let synced = self.client.ask(&request).await;
        status(synced.error_code)?;
        let assignment = Assignment::decode(&synced.assignment).expect("a consumer's assignment");
        self.owned = assignment.partitions.into_iter().flat_map(|topic| topic.partitions).collect();
        self.claim.generation = joined.generation_id;
        Ok(())
    }

    /// Only the leader is told of any members.
    fn deal(&self, members: &[JoinGroupResponseMember]) -> Vec<SyncGroupRequestAssignment> {
        let shares = (0..).zip(members).map(|(first, member)| {
            let partitions = (first..self.topic.partitions).step_by(members.len()).collect();
            let share = TopicPartitions { topic: self.topic.name.into(), partitions };
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id.clone())
                .with_assignment(
                    Assignment { partitions: vec![share], ..Default::default() }.encode(),
                )
        });
        shares.collect()
    }

    async fn heartbeat(&mut self) -> Result<(), ResponseError> {
        let request = HeartbeatRequest::default()
            .with_group_id(self.claim.group_id())
            .with_member_id(self.claim.member_id.clone())
            .with_generation_id(self.claim.generation);
        status(self.client.ask(&request).await.error_code)
    }
}

fn status(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}
