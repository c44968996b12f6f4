//! A member that speaks the classic protocol.

use futures_util::future::BoxFuture;
use join_group_request::JoinGroupRequestProtocol;
use leave_group_request::MemberIdentity;
use ottla_protocol::{Decodable, Encodable};
use sync_group_request::SyncGroupRequestAssignment;

use super::*;

pub struct Classic {
    pub group: Group,
    /// What it joins with. This holds its member id.
    pub request: JoinGroupRequest,
    pub generation: i32,
}

impl Group {
    /// A consumer of `topic` that has yet to join.
    pub async fn classic(&self, topic: &Topic) -> Classic {
        let request = JoinGroupRequest::default()
            .with_group_id(self.id.clone())
            .with_session_timeout_ms(UNHURRIED_MS)
            .with_rebalance_timeout_ms(UNHURRIED_MS)
            .with_protocol_type(text("consumer"))
            .with_protocols(protocols(&["range"], &subscription(topic)));
        Classic { group: self.duplicate().await, request, generation: -1 }
    }
}

impl Classic {
    pub fn with(mut self, change: impl FnOnce(JoinGroupRequest) -> JoinGroupRequest) -> Self {
        self.request = change(self.request);
        self
    }

    pub fn with_instance(self, id: &str) -> Self {
        self.with(|request| request.with_group_instance_id(Some(text(id))))
    }

    pub fn id(&self) -> StrBytes {
        self.request.member_id.clone()
    }

    /// Sends one request, and takes on the id and the generation that it is given.
    pub async fn join_once(&mut self, version: i16) -> JoinGroupResponse {
        let reply = self.group.ask_at(version, &self.request).await;
        if matches!(status(reply.error_code), Ok(()) | Err(MemberIdRequired)) {
            self.request.member_id = reply.member_id.clone();
            self.generation = reply.generation_id;
        }
        reply
    }

    pub async fn join_at(&mut self, version: i16) -> Result<JoinGroupResponse, ResponseError> {
        let mut reply = self.join_once(version).await;
        if status(reply.error_code) == Err(MemberIdRequired) {
            reply = self.join_once(version).await;
        }
        status(reply.error_code).map(|()| reply)
    }

    pub async fn join(&mut self) -> Result<JoinGroupResponse, ResponseError> {
        self.join_at(*versions(ApiKey::JoinGroup).end()).await
    }

    /// Heartbeats until it hears of a rebalance.
    pub async fn await_rebalance(&self) {
        let told = eventually("a rebalance begins", async || self.heartbeat().await.err()).await;
        assert_eq!(told, RebalanceInProgress);
    }

    pub async fn rejoin_when_told(&mut self) -> JoinGroupResponse {
        self.await_rebalance().await;
        self.join().await.unwrap()
    }

    /// Becomes the only member of a stable group, with `assigned`.
    pub async fn alone_with(mut self, assigned: Bytes) -> Self {
        self.join().await.unwrap();
        assert_eq!(self.sync(&[(self.id(), assigned.clone())]).await, Ok(assigned));
        self
    }

    pub async fn alone(self) -> Self {
        self.alone_with("all".into()).await
    }

    /// As the only member so far, lets `follower` in. The group is stable afterwards.
    pub async fn admit(&mut self, mut follower: Self) -> Self {
        let (_, joined) = tokio::join!(self.rejoin_when_told(), follower.join());
        assert_eq!(joined.unwrap().leader, self.id());
        let shares = [(self.id(), "leader's".into()), (follower.id(), "follower's".into())];
        assert_eq!(self.sync(&shares).await.unwrap(), "leader's");
        assert_eq!(follower.sync(&[]).await.unwrap(), "follower's");
        follower
    }

    pub fn sync_request(&self, shares: &[(StrBytes, Bytes)]) -> SyncGroupRequest {
        let shares = shares.iter().cloned().map(|(member, share)| {
            SyncGroupRequestAssignment::default().with_member_id(member).with_assignment(share)
        });
        SyncGroupRequest::default()
            .with_group_id(self.group.id.clone())
            .with_member_id(self.id())
            .with_group_instance_id(self.request.group_instance_id.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.request.protocol_type.clone()))
            .with_protocol_name(Some(self.request.protocols[0].name.clone()))
            .with_assignments(shares.collect())
    }

    pub fn sync(
        &self,
        shares: &[(StrBytes, Bytes)],
    ) -> BoxFuture<'static, Result<Bytes, ResponseError>> {
        let reply = self.group.ask(&self.sync_request(shares));
        Box::pin(async {
            let reply = reply.await;
            status(reply.error_code).map(|()| reply.assignment)
        })
    }

    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest::default()
            .with_group_id(self.group.id.clone())
            .with_member_id(self.id())
            .with_group_instance_id(self.request.group_instance_id.clone())
            .with_generation_id(self.generation)
    }

    pub async fn heartbeat(&self) -> Result<(), ResponseError> {
        status(self.group.ask(&self.heartbeat_request()).await.error_code)
    }

    /// From version 3 the member's outcome is not the request's.
    pub async fn leave_at(&self, version: i16) -> Result<(), ResponseError> {
        let request = LeaveGroupRequest::default().with_group_id(self.group.id.clone());
        if version < 3 {
            let reply = self.group.ask_at(version, &request.with_member_id(self.id())).await;
            return status(reply.error_code);
        }
        let member = MemberIdentity::default()
            .with_member_id(self.id())
            .with_group_instance_id(self.request.group_instance_id.clone());
        let reply = self.group.ask_at(version, &request.with_members(vec![member])).await;
        assert_eq!(status(reply.error_code), Ok(()), "v{version}");
        let left = only(reply.members);
        assert_eq!(left.member_id, self.id());
        status(left.error_code)
    }

    pub async fn leave(&self) -> Result<(), ResponseError> {
        self.leave_at(*versions(ApiKey::LeaveGroup).end()).await
    }

    pub fn commit_request(&self, of: &Partition, offset: i64) -> OffsetCommitRequest {
        self.group
            .commit_request(&[(of, offset)])
            .with_member_id(self.id())
            .with_group_instance_id(self.request.group_instance_id.clone())
            .with_generation_id_or_member_epoch(self.generation)
    }

    pub async fn commit(&self, of: &Partition, offset: i64) -> Result<(), ResponseError> {
        only(outcomes(self.group.ask(&self.commit_request(of, offset)).await))
    }

    /// Goes on as the same member at a node that has restarted.
    pub async fn reconnect(&mut self, to: &Client) {
        self.group = to.group(&self.group.id).await;
    }
}

pub fn protocols(names: &[&str], metadata: &Bytes) -> Vec<JoinGroupRequestProtocol> {
    let protocol = JoinGroupRequestProtocol::default().with_metadata(metadata.clone());
    names.iter().map(|name| protocol.clone().with_name(text(name))).collect()
}

/// Of a consumer that gives up all its partitions before it joins.
pub fn subscription(topic: &Topic) -> Bytes {
    versioned(&ConsumerProtocolSubscription::default().with_topics(vec![topic.name.0.clone()]))
}

pub fn assignment(topic: &Topic, partitions: &[i32]) -> Bytes {
    let assigned = consumer_protocol_assignment::TopicPartition::default()
        .with_topic(topic.name.clone())
        .with_partitions(partitions.to_vec());
    versioned(&ConsumerProtocolAssignment::default().with_assigned_partitions(vec![assigned]))
}

/// The indexes in a consumer's assignment.
pub fn assigned(bytes: &Bytes) -> Vec<i32> {
    let version = i16::from_be_bytes([bytes[0], bytes[1]]);
    let assignment = ConsumerProtocolAssignment::decode(&mut bytes.slice(2..), version).unwrap();
    sorted(assignment.assigned_partitions.into_iter().flat_map(|topic| topic.partitions))
}

fn versioned(message: &impl Encodable) -> Bytes {
    const VERSION: i16 = 3;
    let mut bytes = VERSION.to_be_bytes().to_vec();
    message.encode(&mut bytes, VERSION).unwrap();
    bytes.into()
}
