//! The requests around a run: making a topic, removing it, and asking whether a broker serves.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use ottla_client::messages::create_partitions_request::CreatePartitionsTopic;
use ottla_client::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use ottla_client::messages::delete_topics_request::DeleteTopicState;
use ottla_client::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use ottla_client::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
    InitProducerIdRequest, ListOffsetsRequest, MetadataRequest, TopicName,
};
use ottla_client::{Connection, ConnectionOptions, Platform, Request, StrBytes};
use ottla_records::{ProducerId, TopicId};
use tokio::runtime::{self, Runtime};

use super::load::{Replies, Shape, Target, check};
use crate::process::poll;

/// Kafka syncs several times for each partition that it makes, and syncs may be slow.
const PATIENCE: Duration = Duration::from_secs(900);
const PATIENCE_MS: i32 = PATIENCE.as_millis() as i32;

/// Kafka refuses a request that needs more than 10,000 metadata records.
const PARTITIONS_AT_ONCE: u32 = 5000;

const CONSUMER: BrokerId = BrokerId(-1);
const LATEST: i64 = -1;

pub struct Admin {
    address: SocketAddr,
    connection: Connection,
    runtime: Runtime,
}

impl Admin {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let options = ConnectionOptions { request_timeout: PATIENCE, ..Default::default() };
        let connection =
            runtime.block_on(Connection::open(&Platform::real(), &address.to_string(), options))?;
        Ok(Self { address, connection, runtime })
    }

    /// Makes a topic, and waits until every partition is served.
    pub fn new_topic(&self, name: &str, count: u32, settings: &[(&str, &str)]) -> Result<TopicId> {
        let mut made = count.min(PARTITIONS_AT_ONCE);
        let topic = self.create_topic(name, made, settings)?;
        while made < count {
            made = count.min(made + PARTITIONS_AT_ONCE);
            self.grow_topic(name, made)?;
        }
        self.await_stored_records(name, count)?;
        Ok(topic)
    }

    /// Makes a topic and its producers' ids.
    pub fn prepare(&self, name: &str, shape: Shape, settings: &[(&str, &str)]) -> Result<Target> {
        let topic = self.new_topic(name, shape.partitions, settings)?;
        let producer_ids =
            (0..shape.connections).map(|_| self.new_producer_id()).collect::<Result<_>>()?;
        Ok(Target { address: self.address, topic, producer_ids, replies: Replies::Kafka })
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        let topic = DeleteTopicState::default().with_name(Some(TopicName(text(name))));
        let request = DeleteTopicsRequest::default().with_topics(vec![topic]);
        let reply = self.send(&request.with_timeout_ms(PATIENCE_MS))?;
        reply.responses.iter().try_for_each(|topic| check(topic.error_code)).context("deleting")
    }

    pub fn await_metadata(&self) -> Result<()> {
        poll("Metadata to name a broker", PATIENCE, || {
            let reply = self.send(&MetadataRequest::default().with_topics(None))?;
            Ok((!reply.brokers.is_empty()).then_some(()))
        })
    }

    /// The sum of the topic's end offsets, as soon as every partition gives one.
    pub fn await_stored_records(&self, name: &str, partitions: u32) -> Result<u64> {
        let queries = (0..partitions.cast_signed()).map(|index| {
            ListOffsetsPartition::default().with_partition_index(index).with_timestamp(LATEST)
        });
        let topic = ListOffsetsTopic::default()
            .with_name(TopicName(text(name)))
            .with_partitions(queries.collect());
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER)
            .with_timeout_ms(PATIENCE_MS)
            .with_topics(vec![topic]);
        poll("every partition to be served", PATIENCE, || {
            let mut records = 0;
            for answer in self.send(&request)?.topics.iter().flat_map(|topic| &topic.partitions) {
                if !is_ready(answer.error_code).context("asking for end offsets")? {
                    return Ok(None);
                }
                records += u64::try_from(answer.offset)?;
            }
            Ok(Some(records))
        })
    }

    fn create_topic(&self, name: &str, count: u32, settings: &[(&str, &str)]) -> Result<TopicId> {
        let settings = settings.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        });
        let topic = CreatableTopic::default()
            .with_name(TopicName(text(name)))
            .with_num_partitions(count.try_into()?)
            .with_replication_factor(1)
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);
        let reply = self.send(&request.with_timeout_ms(PATIENCE_MS))?;
        let created = reply.topics.first().context("CreateTopics answered for no topic")?;
        check(created.error_code)
            .with_context(|| format!("creating a topic: {:?}", created.error_message))?;
        Ok(TopicId(created.topic_id))
    }

    fn grow_topic(&self, name: &str, count: u32) -> Result<()> {
        let topic = CreatePartitionsTopic::default()
            .with_name(TopicName(text(name)))
            .with_count(count.try_into()?)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]);
        let reply = self.send(&request.with_timeout_ms(PATIENCE_MS))?;
        reply.results.iter().try_for_each(|topic| check(topic.error_code)).context("growing")
    }

    fn new_producer_id(&self) -> Result<ProducerId> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(None)
            .with_transaction_timeout_ms(i32::MAX);
        poll("a producer id", PATIENCE, || {
            let reply = self.send(&request)?;
            let ready = is_ready(reply.error_code).context("asking for a producer id")?;
            Ok(ready.then_some(ProducerId(reply.producer_id.0)))
        })
    }

    fn send<R: Request + 'static>(&self, request: &R) -> Result<R::Response> {
        Ok(self.runtime.block_on(async { self.connection.send(request).await })?)
    }
}

/// `false` for an error that passes by itself.
pub fn is_ready(error_code: i16) -> Result<bool> {
    match check(error_code) {
        Err(error) if error.is_retriable() => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}
