//! Requests in their plainest form, for a test to vary. Each fits every version of its API.

use ottla_client::messages::create_partitions_request::CreatePartitionsTopic;
use ottla_client::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use ottla_client::messages::delete_topics_request::DeleteTopicState;
use ottla_client::messages::describe_configs_request::DescribeConfigsResource;
use ottla_client::messages::fetch_request::{FetchPartition, FetchTopic};
use ottla_client::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ottla_client::messages::metadata_request::MetadataRequestTopic;
use ottla_client::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use ottla_client::messages::produce_request::{PartitionProduceData, TopicProduceData};

use super::*;

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;

const TIMEOUT_MS: i32 = PATIENCE.as_millis() as i32;

/// Longer than any test waits, so a fetch that is answered at all was woken.
const FOREVER_MS: i32 = 10 * TIMEOUT_MS;

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: TopicName,
    pub id: Uuid,
}

#[derive(Clone, Debug)]
pub struct Partition {
    pub topic: Topic,
    pub index: i32,
}

impl Topic {
    /// One that no broker has.
    pub fn unknown() -> Self {
        let id = Uuid::from_u128(rand::random());
        Self { name: topic_name(&format!("wire-{}", id.simple())), id }
    }

    pub fn partition(&self, index: i32) -> Partition {
        Partition { topic: self.clone(), index }
    }

    pub fn grow_to(&self, count: i32) -> CreatePartitionsRequest {
        let topic = CreatePartitionsTopic::default().with_name(self.name.clone());
        CreatePartitionsRequest::default()
            .with_topics(vec![topic.with_count(count).with_assignments(None)])
            .with_timeout_ms(TIMEOUT_MS)
    }
}

impl Partition {
    pub fn produce(&self, batch: Bytes) -> ProduceRequest {
        produce([(self, batch)])
    }

    pub fn fetch(&self, offset: i64) -> FetchRequest {
        fetch([(self, offset)])
    }

    pub fn list_offsets(&self, timestamp: i64) -> ListOffsetsRequest {
        let partition = ListOffsetsPartition::default().with_partition_index(self.index);
        let topic = ListOffsetsTopic::default()
            .with_name(self.topic.name.clone())
            .with_partitions(vec![partition.with_timestamp(timestamp)]);
        ListOffsetsRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
    }

    pub fn end_of_epoch(&self, epoch: i32) -> OffsetForLeaderEpochRequest {
        let partition = OffsetForLeaderPartition::default().with_partition(self.index);
        let topic = OffsetForLeaderTopic::default()
            .with_topic(self.topic.name.clone())
            .with_partitions(vec![partition.with_leader_epoch(epoch)]);
        OffsetForLeaderEpochRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_topics(vec![topic])
    }

    /// What Fetch, ListOffsets and OffsetForLeaderEpoch tell a client that believes in `epoch`, at
    /// each version that can carry it.
    pub async fn assert_admits(&self, to: &Client, epoch: i32, as_: Result<(), ResponseError>) {
        let mut fetch = self.fetch(0);
        fetch.topics[0].partitions[0].current_leader_epoch = epoch;
        for version in versions_from(9, ApiKey::Fetch) {
            let code = to.ask_at(version, &fetch).await.sole().error_code;
            assert_eq!(status(code), as_, "Fetch v{version} in epoch {epoch}");
        }
        let mut list = self.list_offsets(LATEST);
        list.topics[0].partitions[0].current_leader_epoch = epoch;
        for version in versions_from(4, ApiKey::ListOffsets) {
            let code = to.ask_at(version, &list).await.sole().error_code;
            assert_eq!(status(code), as_, "ListOffsets v{version} in epoch {epoch}");
        }
        let mut end = self.end_of_epoch(0);
        end.topics[0].partitions[0].current_leader_epoch = epoch;
        for version in versions(ApiKey::OffsetForLeaderEpoch) {
            let code = to.ask_at(version, &end).await.sole().error_code;
            assert_eq!(status(code), as_, "OffsetForLeaderEpoch v{version} in epoch {epoch}");
        }
    }
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

/// With acks=all.
pub fn produce<'a>(batches: impl IntoIterator<Item = (&'a Partition, Bytes)>) -> ProduceRequest {
    let data = batches.into_iter().map(|(to, batch)| {
        (to, PartitionProduceData::default().with_index(to.index).with_records(Some(batch)))
    });
    let topics = by_topic(data).map(|(Topic { name, id }, data)| {
        TopicProduceData::default().with_name(name).with_topic_id(id).with_partition_data(data)
    });
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS);
    request.with_topic_data(topics.collect())
}

/// Outside any session, and without waiting.
pub fn fetch<'a>(positions: impl IntoIterator<Item = (&'a Partition, i64)>) -> FetchRequest {
    let wanted = positions.into_iter().map(|(from, offset)| {
        let wanted = FetchPartition::default().with_partition(from.index).with_fetch_offset(offset);
        (from, wanted.with_partition_max_bytes(8 << 20))
    });
    let topics = by_topic(wanted).map(|(Topic { name, id }, wanted)| {
        FetchTopic::default().with_topic(name).with_topic_id(id).with_partitions(wanted)
    });
    FetchRequest::default().with_topics(topics.collect())
}

/// Makes a fetch wait for its first byte.
pub fn long_poll(fetch: FetchRequest) -> FetchRequest {
    fetch.with_min_bytes(1).with_max_wait_ms(FOREVER_MS)
}

/// Gathers neighbours that belong to one topic.
pub(super) fn by_topic<'a, T>(
    items: impl Iterator<Item = (&'a Partition, T)>,
) -> impl Iterator<Item = (Topic, Vec<T>)> {
    let mut topics: Vec<(Topic, Vec<T>)> = Vec::new();
    for (partition, item) in items {
        match topics.last_mut() {
            Some((topic, items)) if topic.id == partition.topic.id => items.push(item),
            _ => topics.push((partition.topic.clone(), vec![item])),
        }
    }
    topics.into_iter()
}

/// It allows the topics to be created.
pub fn metadata(names: &[&TopicName]) -> MetadataRequest {
    let topic = |&name: &&TopicName| MetadataRequestTopic::default().with_name(Some(name.clone()));
    MetadataRequest::default().with_topics(Some(names.iter().map(topic).collect()))
}

pub fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("wire"))
        .with_client_software_version(text("1.0"))
}

/// A topic with a new name.
pub fn creatable(partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |&(name, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(Topic::unknown().name)
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.iter().map(config).collect())
}

pub fn create_topics(topics: impl Into<Vec<CreatableTopic>>) -> CreateTopicsRequest {
    CreateTopicsRequest::default().with_topics(topics.into()).with_timeout_ms(TIMEOUT_MS)
}

pub fn delete_topics(version: i16, names: &[&TopicName]) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    let names = names.iter().map(|&name| name.clone());
    if version < 6 {
        return request.with_topic_names(names.collect());
    }
    let topics = names.map(|name| DeleteTopicState::default().with_name(Some(name)));
    request.with_topics(topics.collect())
}

/// With no `keys`, it asks for all.
pub fn describe_configs(kind: i8, name: &str, keys: &[&str]) -> DescribeConfigsRequest {
    let keys = (!keys.is_empty()).then(|| keys.iter().copied().map(text).collect());
    let resource = DescribeConfigsResource::default().with_resource_type(kind);
    let resource = resource.with_resource_name(text(name)).with_configuration_keys(keys);
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

/// For an idempotent producer.
pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(TIMEOUT_MS)
}

impl Client {
    /// The coordinator of one key, in the form of the newer versions whichever is used.
    pub async fn find_coordinator(
        &self,
        version: i16,
        key_type: i8,
        key: &str,
    ) -> find_coordinator_response::Coordinator {
        let request = FindCoordinatorRequest::default().with_key_type(key_type);
        if version >= 4 {
            let request = request.with_coordinator_keys(vec![text(key)]);
            return only(self.ask_at(version, &request).await.coordinators);
        }
        let found = self.ask_at(version, &request.with_key(text(key))).await;
        find_coordinator_response::Coordinator::default()
            .with_key(text(key))
            .with_error_code(found.error_code)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    }
}

/// A response about one partition.
pub trait Sole {
    type Answer;

    #[track_caller]
    fn sole(self) -> Self::Answer;
}

impl Sole for ProduceResponse {
    type Answer = produce_response::PartitionProduceResponse;

    fn sole(self) -> Self::Answer {
        only(only(self.responses).partition_responses)
    }
}

impl Sole for FetchResponse {
    type Answer = fetch_response::PartitionData;

    fn sole(self) -> Self::Answer {
        assert_eq!(status(self.error_code), Ok(()));
        let answer = only(only(self.responses).partitions);
        assert!(answer.records.is_some(), "records are never null: {answer:?}");
        answer
    }
}

impl Sole for ListOffsetsResponse {
    type Answer = list_offsets_response::ListOffsetsPartitionResponse;

    fn sole(self) -> Self::Answer {
        only(only(self.topics).partitions)
    }
}

impl Sole for OffsetForLeaderEpochResponse {
    type Answer = offset_for_leader_epoch_response::EpochEndOffset;

    fn sole(self) -> Self::Answer {
        only(only(self.topics).partitions)
    }
}
