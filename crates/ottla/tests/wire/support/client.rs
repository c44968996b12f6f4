//! Asking a broker. A request that gets no reply fails the test.

use std::env;
use std::ops::Deref;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ottla_client::messages::create_topics_request::CreatableTopic;
use ottla_client::messages::fetch_response::PartitionData;
use ottla_client::messages::metadata_response::MetadataResponseTopic;
use ottla_client::{Connection, ConnectionOptions, Platform, Request};

use super::*;

/// Whom the tests of Kafka's behaviour ask.
pub enum Broker {
    Own(Box<Node>),
    /// The one at `OTTLA_TEST_BOOTSTRAP`, which all tests share.
    Given(Client),
}

impl Broker {
    pub async fn start() -> Self {
        match env::var("OTTLA_TEST_BOOTSTRAP") {
            Ok(address) => Self::Given(Client { may_lag: true, ..Client::connect(&address).await }),
            Err(_) => Self::Own(Box::new(Node::start().await)),
        }
    }
}

impl Deref for Broker {
    type Target = Client;

    fn deref(&self) -> &Client {
        match self {
            Self::Own(node) => node,
            Self::Given(client) => client,
        }
    }
}

pub struct Client {
    pub connection: Connection,
    /// Kafka acknowledges a change of topics before it serves the result. Ottla must not.
    may_lag: bool,
}

impl Client {
    pub async fn connect(address: &str) -> Self {
        let options = ConnectionOptions { request_timeout: PATIENCE, ..Default::default() };
        let connection = Connection::open(&Platform::real(), address, options).await.unwrap();
        Self { connection, may_lag: false }
    }

    /// A second connection to the same broker.
    pub async fn another(&self) -> Self {
        Self { may_lag: self.may_lag, ..Self::connect(self.address()).await }
    }

    pub async fn socket(&self) -> Socket {
        Socket::connect(self.address()).await
    }

    pub fn address(&self) -> &str {
        self.connection.address()
    }

    /// Sends `request` at once, in the newest version.
    pub fn ask<R: Request + 'static>(&self, request: &R) -> BoxFuture<'static, R::Response> {
        self.ask_at(self.connection.version_for::<R>().unwrap(), request)
    }

    pub fn ask_at<R: Request + 'static>(
        &self,
        version: i16,
        request: &R,
    ) -> BoxFuture<'static, R::Response> {
        let api = ApiKey::try_from(R::KEY).unwrap();
        let reply = self.connection.send_at(version, request);
        reply.map(move |reply| reply.unwrap_or_else(|e| panic!("{api:?} v{version}: {e}"))).boxed()
    }

    /// Checks that an acknowledged change of topics is in effect.
    pub async fn settle(&self, what: &str, in_effect: impl AsyncFn() -> bool) {
        if self.may_lag {
            eventually(what, async || in_effect().await.then_some(())).await;
        } else {
            assert!(in_effect().await, "acknowledged before {what}");
        }
    }

    pub async fn settle_created(&self, partition: &Partition) {
        let served = async || self.offset_at(partition, LATEST).await.is_ok();
        self.settle("the partition is served", served).await;
    }

    pub async fn settle_deleted(&self, topic: &Topic) {
        let gone = async || {
            status(self.describe(&topic.name).await.error_code) == Err(UnknownTopicOrPartition)
                && self.offset_at(&topic.partition(0), LATEST).await == Err(UnknownTopicOrPartition)
        };
        self.settle("the topic is gone", gone).await;
    }

    pub async fn create(&self, topic: CreatableTopic) -> Topic {
        let created = only(self.ask(&create_topics([topic])).await.topics);
        assert_eq!(status(created.error_code), Ok(()), "{:?}", created.error_message);
        let topic = Topic { name: created.name, id: created.topic_id };
        // Kafka starts to lead a topic's partitions in no particular order.
        let first = if self.may_lag { 0 } else { created.num_partitions - 1 };
        for index in first..created.num_partitions {
            self.settle_created(&topic.partition(index)).await;
        }
        topic
    }

    pub async fn new_topic(&self, partitions: i32) -> Topic {
        self.create(creatable(partitions, &[])).await
    }

    /// The partitions of a new topic.
    pub async fn new_partitions<const N: usize>(&self) -> [Partition; N] {
        let topic = self.new_topic(N as i32).await;
        std::array::from_fn(|index| topic.partition(index as i32))
    }

    pub async fn new_partition(&self) -> Partition {
        self.new_partition_with(&[]).await
    }

    pub async fn new_partition_with(&self, configs: &[(&str, &str)]) -> Partition {
        self.create(creatable(1, configs)).await.partition(0)
    }

    pub async fn delete(&self, topic: &Topic) {
        let deleted = only(self.ask_at(5, &delete_topics(5, &[&topic.name])).await.responses);
        assert_eq!(status(deleted.error_code), Ok(()));
        self.settle_deleted(topic).await;
    }

    /// Deletes a topic, and creates one of the same name with one partition.
    pub async fn recreate(&self, topic: &Topic) -> Topic {
        self.delete(topic).await;
        self.create(creatable(1, &[]).with_name(topic.name.clone())).await
    }

    /// A topic's metadata. Asking does not create it.
    pub async fn describe(&self, name: &TopicName) -> MetadataResponseTopic {
        only(self.ask(&metadata(&[name]).with_allow_auto_topic_creation(false)).await.topics)
    }

    pub async fn cluster(&self) -> MetadataResponse {
        self.ask(&metadata(&[])).await
    }

    pub async fn node_id(&self) -> BrokerId {
        only(self.cluster().await.brokers).node_id
    }

    pub async fn leader_epoch(&self, partition: &Partition) -> i32 {
        let partitions = self.describe(&partition.topic.name).await.partitions;
        partitions.iter().find(|p| p.partition_index == partition.index).unwrap().leader_epoch
    }

    pub async fn new_producer(&self) -> Producer {
        // Kafka may still be fetching its first block of ids.
        let granted = eventually("producer ids are handed out", async || {
            let reply = self.ask(&init_producer_id()).await;
            let loading = status(reply.error_code) == Err(CoordinatorLoadInProgress);
            (!loading).then_some(reply)
        });
        let granted = granted.await;
        assert_eq!(status(granted.error_code), Ok(()));
        Producer { id: granted.producer_id.0, epoch: granted.producer_epoch }
    }

    /// The batch's base offset.
    pub async fn produce(&self, to: &Partition, batch: Bytes) -> Result<i64, ResponseError> {
        base_offset(self.ask(&to.produce(batch)).await)
    }

    /// Appends each value as a batch of its own.
    pub async fn append(&self, to: &Partition, values: &[&str]) {
        for value in values {
            self.produce(to, batch(&[value])).await.unwrap();
        }
    }

    pub async fn fetch(&self, from: &Partition, offset: i64) -> PartitionData {
        self.ask(&from.fetch(offset)).await.sole()
    }

    /// All that the partition holds.
    pub async fn values(&self, of: &Partition) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let fetched = self.fetch(of, all.len() as i64).await;
            let more = values(&fetched);
            if more.is_empty() {
                assert_eq!(fetched.high_watermark, all.len() as i64);
                return all;
            }
            all.extend(more);
        }
    }

    pub async fn offset_at(&self, of: &Partition, timestamp: i64) -> Result<i64, ResponseError> {
        let found = self.ask(&of.list_offsets(timestamp)).await.sole();
        status(found.error_code).map(|()| found.offset)
    }
}

/// The outcome of a produce to one partition.
#[track_caller]
pub fn base_offset(response: ProduceResponse) -> Result<i64, ResponseError> {
    let answer = response.sole();
    if answer.error_code != 0 {
        assert_eq!(answer.base_offset, -1, "a refusal names an offset: {answer:?}");
    }
    status(answer.error_code).map(|()| answer.base_offset)
}
