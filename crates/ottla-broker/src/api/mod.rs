//! Kafka's APIs: which are served at which versions, and one handler for each. Wire types go no
//! further than this module.

mod api_versions;
mod codes;
mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_acls;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod describe_topic_partitions;
mod fetch;
mod find_coordinator;
mod groups;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod pending;
mod produce;
mod wire;

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use ottla_config::Listener;
use ottla_platform::Lease;
use ottla_protocol::{
    ApiKey, Decodable, DecodeError, EncodeError, Outbox, RequestHeader, ResponseError,
    decode_budget,
};
use tokio::sync::Notify;

pub use fetch::FetchSessions;
pub use pending::Pending;
pub use produce::{PendingProduce, Refusals};

use crate::broker::Broker;
use crate::witness::Peer;

/// All that ApiVersions advertises.
const SERVED: &[(ApiKey, RangeInclusive<i16>)] = &[
    (ApiKey::Produce, 3..=13),
    (ApiKey::Fetch, 4..=18),
    (ApiKey::ListOffsets, 1..=11),
    (ApiKey::Metadata, 0..=13),
    (ApiKey::OffsetCommit, 2..=10),
    (ApiKey::OffsetFetch, 1..=10),
    (ApiKey::FindCoordinator, 0..=6),
    (ApiKey::JoinGroup, 0..=9),
    (ApiKey::Heartbeat, 0..=4),
    (ApiKey::LeaveGroup, 0..=5),
    (ApiKey::SyncGroup, 0..=5),
    (ApiKey::DescribeGroups, 0..=6),
    (ApiKey::ListGroups, 0..=5),
    (ApiKey::ApiVersions, 0..=5),
    (ApiKey::CreateTopics, 2..=7),
    (ApiKey::DeleteTopics, 1..=6),
    (ApiKey::InitProducerId, 0..=5),
    (ApiKey::OffsetForLeaderEpoch, 2..=4),
    (ApiKey::DescribeAcls, 1..=3),
    (ApiKey::DescribeConfigs, 1..=4),
    (ApiKey::DescribeLogDirs, 1..=5),
    (ApiKey::CreatePartitions, 0..=3),
    (ApiKey::DeleteGroups, 0..=3),
    (ApiKey::OffsetDelete, 0..=0),
    (ApiKey::DescribeCluster, 0..=2),
    (ApiKey::ConsumerGroupHeartbeat, 0..=1),
    (ApiKey::ConsumerGroupDescribe, 0..=1),
    (ApiKey::DescribeTopicPartitions, 0..=0),
];

/// What a handler knows besides its request.
pub struct Context {
    pub broker: Arc<Broker>,
    /// The listener that the connection came in on, and our end of the connection.
    pub listener: Listener,
    pub reached: SocketAddr,
    pub peer: Peer,
}

/// A request that ends its connection, since the protocol has no way to answer it.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("{0:?} is not served at version {1}")]
    NotServed(ApiKey, i16),
    #[error("a produce request without acknowledgements failed: {0}")]
    Unacknowledged(ResponseError),
    #[error("too many of its batches are waiting to be sent again")]
    TooManyRefusals,
    #[error(transparent)]
    Encode(#[from] EncodeError),
}

/// Appends a request's batches. Its answer comes later, so that the next request need not wait.
pub async fn produce(
    cx: &Context,
    refusals: &mut Refusals,
    header: RequestHeader,
    body: Bytes,
) -> Result<PendingProduce, RequestError> {
    let request = decode(&header, body)?;
    Ok(produce::begin(&cx.broker, refusals, request, header.api_version, header.correlation_id)
        .await)
}

/// Commits a request's offsets. Its answer comes later too.
pub async fn commit_offsets(
    cx: &Context,
    header: RequestHeader,
    body: Bytes,
) -> Result<Pending, RequestError> {
    let (request, id) = (decode(&header, body)?, header.correlation_id);
    let commit = groups::offset_commit::begin(&cx.broker, request, header.api_version, id).await;
    Ok(Pending::OffsetCommit(commit))
}

/// Answers any other request. Returns the memory that the reply holds until it is sent.
pub async fn serve(
    cx: &Context,
    header: RequestHeader,
    body: Bytes,
    outbox: &mut Outbox,
    hurry: &Notify,
) -> Result<Option<Lease>, RequestError> {
    let (id, version) = (header.correlation_id, header.api_version);
    // Boxed, or each connection would be as large as the largest handler.
    macro_rules! answer {
        ($($handler:ident)::+) => {{
            let request = decode(&header, body)?;
            // It would keep the frame alive.
            drop(header);
            let response = Box::pin($($handler)::+::handle(cx, request, version)).await;
            outbox.push_response(id, &response, version, Vec::new())?
        }};
    }
    match header.api_key {
        ApiKey::Fetch => {
            let request = decode(&header, body)?;
            drop(header);
            let reply = Box::pin(fetch::handle(&cx.broker, request, version, hurry)).await;
            outbox.push_response(id, &reply.response, version, reply.payloads)?;
            return Ok(reply.memory);
        }
        ApiKey::ApiVersions if !is_served(&header) => {
            outbox.push_response(id, &api_versions::unsupported(), 0, Vec::new())?;
        }
        ApiKey::ApiVersions => answer!(api_versions),
        ApiKey::CreatePartitions => answer!(create_partitions),
        ApiKey::CreateTopics => answer!(create_topics),
        ApiKey::DeleteTopics => answer!(delete_topics),
        ApiKey::DescribeAcls => answer!(describe_acls),
        ApiKey::DescribeCluster => answer!(describe_cluster),
        ApiKey::DescribeConfigs => answer!(describe_configs),
        ApiKey::DescribeLogDirs => answer!(describe_log_dirs),
        ApiKey::DescribeTopicPartitions => answer!(describe_topic_partitions),
        ApiKey::FindCoordinator => answer!(find_coordinator),
        ApiKey::InitProducerId => answer!(init_producer_id),
        ApiKey::ListOffsets => answer!(list_offsets),
        ApiKey::Metadata => answer!(metadata),
        ApiKey::OffsetForLeaderEpoch => answer!(offset_for_leader_epoch),
        ApiKey::ConsumerGroupDescribe => answer!(groups::consumer_group_describe),
        ApiKey::ConsumerGroupHeartbeat => answer!(groups::consumer_group_heartbeat),
        ApiKey::DeleteGroups => answer!(groups::delete_groups),
        ApiKey::DescribeGroups => answer!(groups::describe_groups),
        ApiKey::Heartbeat => answer!(groups::heartbeat),
        ApiKey::JoinGroup => answer!(groups::join_group),
        ApiKey::LeaveGroup => answer!(groups::leave_group),
        ApiKey::ListGroups => answer!(groups::list_groups),
        ApiKey::OffsetDelete => answer!(groups::offset_delete),
        ApiKey::OffsetFetch => answer!(groups::offset_fetch),
        ApiKey::SyncGroup => answer!(groups::sync_group),
        other => return Err(RequestError::NotServed(other, version)),
    }
    Ok(None)
}

fn is_served(header: &RequestHeader) -> bool {
    SERVED
        .iter()
        .any(|(key, versions)| *key == header.api_key && versions.contains(&header.api_version))
}

fn decode<R: Decodable>(header: &RequestHeader, mut body: Bytes) -> Result<R, RequestError> {
    if !is_served(header) {
        return Err(RequestError::NotServed(header.api_key, header.api_version));
    }
    Ok(ottla_protocol::decode(&mut body, header.api_version, decode_budget(header.api_key))?)
}
