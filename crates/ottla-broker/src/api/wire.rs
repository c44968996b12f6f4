//! Our values as several replies carry them.

use ottla_controller::{Committed, ControllerError};
use ottla_metadata::{Broker, Image, Partition};
use ottla_protocol::StrBytes;
use ottla_protocol::messages::{BrokerId, TopicName};
use ottla_records::{NodeId, TopicId};
use uuid::Uuid;

use super::Context;
use super::codes::{Coded, Refusal, refusal};
use crate::view::TopicKey;

/// With no authorizer, all are allowed: a bit for each operation that applies to the resource.
pub const ALL_TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub const ALL_CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;
const OPERATIONS_NOT_ASKED_FOR: i32 = i32::MIN;

pub fn operations(asked_for: bool, allowed: i32) -> i32 {
    if asked_for { allowed } else { OPERATIONS_NOT_ASKED_FOR }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub fn topic_key(name: &TopicName, id: Uuid, by_id: bool) -> TopicKey<&str> {
    if by_id { TopicKey::Id(TopicId(id)) } else { TopicKey::Name(name.as_str()) }
}

pub fn node_ids(brokers: &[BrokerId]) -> Vec<NodeId> {
    brokers.iter().map(|broker| NodeId(broker.0)).collect()
}

/// A partition's replicas, as Metadata and DescribeTopicPartitions list them.
pub struct Replicas {
    pub leader: BrokerId,
    pub assigned: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Replicas {
    pub fn of(partition: &Partition, image: &Image) -> Self {
        let is_online = |replica: &&ottla_metadata::Replica| {
            let broker = image.broker(replica.broker);
            broker.is_some_and(|broker| {
                !broker.fenced && broker.directories.contains(&replica.directory)
            })
        };
        let replicas = partition.replicas.iter();
        Self {
            leader: BrokerId(partition.leader.map_or(-1, |leader| leader.0)),
            assigned: replicas.clone().map(|replica| BrokerId(replica.broker.0)).collect(),
            in_sync: partition.isr.iter().map(|node| BrokerId(node.0)).collect(),
            offline: replicas
                .filter(|replica| !is_online(replica))
                .map(|replica| BrokerId(replica.broker.0))
                .collect(),
        }
    }
}

impl Context {
    /// The brokers that have this connection's listener, each with its host and port there.
    pub(super) fn brokers<'a>(
        &'a self,
        image: &'a Image,
    ) -> impl Iterator<Item = (&'a Broker, StrBytes, i32)> {
        image.brokers().filter_map(|broker| {
            let endpoint = broker.endpoints.get(&self.listener.name)?;
            let reached =
                || (broker.id == self.broker.id).then(|| self.listener.address_for(self.reached).0);
            Some((&**broker, endpoint.host.clone().or_else(reached)?.into(), endpoint.port.into()))
        })
    }

    /// The controller's answer for each of `count` topics, once this broker has acted on it.
    pub(super) async fn per_topic<T, E: Coded>(
        &self,
        answer: Result<Committed<Vec<Result<T, E>>>, ControllerError>,
        count: usize,
    ) -> Vec<Result<T, Refusal>> {
        match answer {
            Ok(committed) => {
                let results = self.broker.caught_up(committed).await;
                results.into_iter().map(|result| result.map_err(refusal)).collect()
            }
            Err(error) => {
                let refusal = refusal(error);
                (0..count).map(|_| Err(refusal.clone())).collect()
            }
        }
    }
}
