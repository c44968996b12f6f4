//! One member of a group, in either protocol. It sends what the Java consumer would, and takes no
//! time to give up or take on a partition.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes};
use ottla_client::messages::consumer_group_heartbeat_request::TopicPartitions;
use ottla_client::messages::consumer_protocol_assignment::TopicPartition;
use ottla_client::messages::join_group_request::JoinGroupRequestProtocol;
use ottla_client::messages::join_group_response::JoinGroupResponseMember;
use ottla_client::messages::leave_group_request::MemberIdentity;
use ottla_client::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use ottla_client::messages::offset_fetch_request::OffsetFetchRequestGroup;
use ottla_client::messages::sync_group_request::SyncGroupRequestAssignment;
use ottla_client::messages::*;
use ottla_client::{Connection, ResponseError, StrBytes};
use ottla_protocol::{Decodable, Encodable};
use tokio::time::{sleep, timeout};

use super::{HEARTBEAT_MS, PATIENCE, SESSION_MS, Topic};
use crate::bench::admin::{is_ready, text};
use crate::bench::load::check;

/// The Java consumer's `retry.backoff.ms` and `max.poll.interval.ms`.
const BACKOFF: Duration = Duration::from_millis(100);
const REBALANCE_TIMEOUT_MS: i32 = 300_000;

const CONSUMER_PROTOCOL_VERSION: i16 = 3;
const JOINING_EPOCH: i32 = 0;
const LEAVING_EPOCH: i32 = -1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// With eager rebalances.
    Classic,
    Consumer,
}

pub struct Member<'a> {
    connection: Connection,
    topic: &'a Topic,
    group: GroupId,
    protocol: Protocol,
    id: StrBytes,
    /// Or its generation.
    epoch: i32,
    owned: Vec<i32>,
    /// How long until its next heartbeat. `None` if it has to join, or has news, at once.
    pause: Option<Duration>,
}

impl<'a> Member<'a> {
    pub fn new(connection: Connection, topic: &'a Topic, group: &str, protocol: Protocol) -> Self {
        let id = match protocol {
            Protocol::Classic => StrBytes::new(),
            Protocol::Consumer => text(&format!("{:022x}", rand::random::<u64>())),
        };
        let (group, owned) = (GroupId(text(group)), Vec::new());
        Self { connection, topic, group, protocol, id, epoch: JOINING_EPOCH, owned, pause: None }
    }

    pub fn owned(&self) -> &[i32] {
        &self.owned
    }

    /// Waits until the group has a coordinator, and that has loaded.
    pub async fn await_coordinator(&self) -> Result<()> {
        let find =
            FindCoordinatorRequest::default().with_coordinator_keys(vec![self.group.0.clone()]);
        let attempts = async {
            loop {
                let found = self.connection.send(&find).await?.coordinators;
                if is_ready(found.first().context("no coordinator was named")?.error_code)?
                    && self.committed().await?.is_some()
                {
                    return Ok(());
                }
                sleep(BACKOFF).await;
            }
        };
        timeout(PATIENCE, attempts).await.context("waiting for a coordinator")?
    }

    /// Takes its next turn in the protocol, which may change what it owns.
    pub async fn step(&mut self) -> Result<()> {
        let pause = self.pause.take();
        if let Some(pause) = pause {
            sleep(pause).await;
        }
        match (self.protocol, pause) {
            (Protocol::Classic, None) => self.join_and_sync().await,
            (Protocol::Classic, Some(_)) => self.classic_heartbeat().await,
            (Protocol::Consumer, _) => self.consumer_heartbeat(pause.is_none()).await,
        }
    }

    /// Returns as soon as it owns something.
    pub async fn await_partitions(&mut self) -> Result<()> {
        let steps = async {
            while self.owned.is_empty() {
                self.step().await?;
            }
            Ok(())
        };
        timeout(PATIENCE, steps).await.context("waiting for an assignment")?
    }

    /// Commits `offset` for each partition that it owns.
    pub async fn commit(&self, offset: i64) -> Result<()> {
        let entry = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let entries = self.owned.iter().map(|&index| entry.clone().with_partition_index(index));
        let topic = OffsetCommitRequestTopic::default().with_topic_id(self.topic.id.0);
        let request = OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id_or_member_epoch(self.epoch)
            .with_topics(vec![topic.with_partitions(entries.collect())]);
        let reply = self.connection.send(&request).await?;
        let mut answers = reply.topics.iter().flat_map(|topic| &topic.partitions);
        answers.try_for_each(|answer| check(answer.error_code)).context("committing")
    }

    /// The committed offsets of what it owns, or `None` while the coordinator is not ready.
    pub async fn committed(&self) -> Result<Option<Vec<i64>>> {
        let request =
            OffsetFetchRequest::default().with_groups(vec![all_offsets(self.group.clone())]);
        let group = self.connection.send(&request).await?.groups.pop().context("no group")?;
        let all = group.topics.iter().flat_map(|topic| &topic.partitions);
        let own = all.filter(|answer| self.owned.contains(&answer.partition_index));
        Ok(is_ready(group.error_code)?.then(|| own.map(|answer| answer.committed_offset).collect()))
    }

    pub async fn leave(&self) -> Result<()> {
        let code = match self.protocol {
            Protocol::Classic => {
                let request = LeaveGroupRequest::default()
                    .with_group_id(self.group.clone())
                    .with_members(vec![MemberIdentity::default().with_member_id(self.id.clone())]);
                let reply = self.connection.send(&request).await?;
                reply.members.first().map_or(reply.error_code, |member| member.error_code)
            }
            Protocol::Consumer => {
                self.connection.send(&self.bare_heartbeat(LEAVING_EPOCH)).await?.error_code
            }
        };
        check(code).context("leaving")
    }

    async fn join_and_sync(&mut self) -> Result<()> {
        let topics = vec![self.topic.name.0.clone()];
        let protocol = JoinGroupRequestProtocol::default().with_name(text("range")).with_metadata(
            versioned(&ConsumerProtocolSubscription::default().with_topics(topics))?,
        );
        let request = JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_session_timeout_ms(SESSION_MS.cast_signed())
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![protocol]);
        let joined = self.connection.send(&request).await?;
        (self.id, self.epoch) = (joined.member_id, joined.generation_id);
        if !is_in(joined.error_code).context("joining")? {
            return Ok(());
        }

        let request = SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.epoch)
            .with_protocol_type(joined.protocol_type)
            .with_protocol_name(joined.protocol_name)
            .with_assignments(self.assign(joined.members)?);
        let mut synced = self.connection.send(&request).await?;
        if is_in(synced.error_code).context("syncing")? {
            let version = synced.assignment.try_get_i16()?;
            let topics = ConsumerProtocolAssignment::decode(&mut synced.assignment, version)?;
            self.owned =
                topics.assigned_partitions.into_iter().flat_map(|t| t.partitions).collect();
            self.pause = Some(Duration::from_millis(HEARTBEAT_MS.into()));
        }
        Ok(())
    }

    /// Even ranges. Only the leader is told of any members.
    fn assign(&self, to: Vec<JoinGroupResponseMember>) -> Result<Vec<SyncGroupRequestAssignment>> {
        let count = to.len();
        let start = |rank: usize| (rank * self.topic.partitions as usize / count) as i32;
        let shares = to.into_iter().enumerate().map(|(rank, member)| {
            let range = TopicPartition::default()
                .with_topic(self.topic.name.clone())
                .with_partitions((start(rank)..start(rank + 1)).collect());
            let share = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![range]);
            let entry = SyncGroupRequestAssignment::default().with_member_id(member.member_id);
            Ok(entry.with_assignment(versioned(&share)?))
        });
        shares.collect()
    }

    async fn classic_heartbeat(&mut self) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_generation_id(self.epoch);
        if is_in(self.connection.send(&request).await?.error_code).context("in a heartbeat")? {
            self.pause = Some(Duration::from_millis(HEARTBEAT_MS.into()));
        } else {
            self.owned.clear();
        }
        Ok(())
    }

    async fn consumer_heartbeat(&mut self, has_news: bool) -> Result<()> {
        let mut request = self.bare_heartbeat(self.epoch);
        if self.epoch == JOINING_EPOCH {
            request.rebalance_timeout_ms = REBALANCE_TIMEOUT_MS;
            request.subscribed_topic_names = Some(vec![self.topic.name.clone()]);
        }
        if has_news {
            let topic = TopicPartitions::default().with_topic_id(self.topic.id.0);
            let owned = (!self.owned.is_empty()).then(|| topic.with_partitions(self.owned.clone()));
            request.topic_partitions = Some(Vec::from_iter(owned));
        }
        let reply = self.connection.send(&request).await?;
        check(reply.error_code).context("in a heartbeat")?;
        self.epoch = reply.member_epoch;
        self.pause = Some(Duration::from_millis(reply.heartbeat_interval_ms.try_into()?));
        if let Some(assignment) = reply.assignment {
            let mut assigned =
                Vec::from_iter(assignment.topic_partitions.into_iter().flat_map(|t| t.partitions));
            assigned.sort_unstable();
            if assigned != self.owned {
                (self.owned, self.pause) = (assigned, None);
            }
        }
        Ok(())
    }

    fn bare_heartbeat(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.clone())
            .with_member_epoch(epoch)
    }
}

pub fn all_offsets(of: GroupId) -> OffsetFetchRequestGroup {
    OffsetFetchRequestGroup::default().with_group_id(of).with_topics(None)
}

/// `false` if a classic member has to join again.
fn is_in(error_code: i16) -> Result<bool> {
    match check(error_code) {
        Ok(()) => Ok(true),
        Err(ResponseError::MemberIdRequired | ResponseError::RebalanceInProgress) => Ok(false),
        Err(error) => bail!(error),
    }
}

fn versioned(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = CONSUMER_PROTOCOL_VERSION.to_be_bytes().to_vec();
    message.encode(&mut bytes, CONSUMER_PROTOCOL_VERSION)?;
    Ok(bytes.into())
}
