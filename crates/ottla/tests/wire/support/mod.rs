//! What the tests share.

mod batches;
mod client;
mod groups;
mod node;
mod requests;
mod session;
mod socket;

use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::time::Duration;

pub use batches::*;
pub use bytes::Bytes;
pub use client::*;
pub use groups::*;
pub use node::*;
pub use ottla_client::ResponseError::{self, *};
pub use ottla_client::messages::*;
pub use ottla_client::{ApiKey, StrBytes};
pub use ottla_records::Codec;
pub use requests::*;
pub use rustix::process::Signal;
pub use session::*;
pub use socket::*;
use tokio::time::{sleep, timeout};
pub use uuid::Uuid;

/// How long a test waits for what must happen. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The APIs that Ottla serves, each with the versions that Kafka 4.4 advertises.
pub const SERVED: [(ApiKey, RangeInclusive<i16>); 28] = [
    (ApiKey::Produce, 0..=13),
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

/// The versions at which `api` is answered.
pub fn versions(api: ApiKey) -> RangeInclusive<i16> {
    versions_from(if api == ApiKey::Produce { 3 } else { 0 }, api)
}

pub fn versions_from(first: i16, api: ApiKey) -> RangeInclusive<i16> {
    let (_, advertised) = SERVED.into_iter().find(|(key, _)| *key == api).unwrap();
    first.max(*advertised.start())..=*advertised.end()
}

/// An error code, in a form that has a name when an assertion fails.
pub fn status(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

/// What a field that came with version `first` holds at `version`.
pub fn since<T>(first: i16, version: i16, value: T, absent: T) -> T {
    if version >= first { value } else { absent }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

#[track_caller]
pub fn only<T: Debug>(mut items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "expected exactly one: {items:?}");
    items.remove(0)
}

/// Tries until `attempt` gives something.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let attempts = async {
        loop {
            match attempt().await {
                Some(outcome) => return outcome,
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    };
    timeout(PATIENCE, attempts).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

/// Gives a reply that must not come yet the chance to. A slow machine cannot make this fail.
pub async fn assert_waits(reply: &mut (impl Future<Output: Debug> + Unpin)) {
    if let Ok(early) = timeout(Duration::from_millis(150), reply).await {
        panic!("answered without waiting: {early:?}");
    }
}
