//! An idempotent producer, with several requests in flight.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ottla_client::messages::produce_request::{PartitionProduceData, TopicProduceData};
use ottla_client::messages::{InitProducerIdRequest, ProduceRequest, ProduceResponse};
use ottla_client::{Connection, Error, ResponseError};
use ottla_records::{BatchBuilder, Codec, Offset, PartitionId, ProducerId, Timestamp, TopicId};
use rand::RngCore;
use rand::seq::IndexedRandom;

use super::{Client, answered};
use crate::{Invariant, Violation};

/// A broker remembers this many batches of each producer.
const MOST_IN_FLIGHT: usize = 5;

#[derive(Clone, Copy, Debug)]
pub enum Acks {
    Leader = 1,
    All = -1,
}

pub struct Producer {
    client: Client,
    id: ProducerId,
    epoch: i16,
    acks: Acks,
    next_sequences: BTreeMap<PartitionId, i32>,
    /// For each request, oldest first, its batches that are not acknowledged yet.
    unsettled: VecDeque<BTreeMap<PartitionId, Bytes>>,
    /// The responses to the first of those. All are from one connection, or order would be lost.
    in_flight: VecDeque<BoxFuture<'static, Result<ProduceResponse, Error>>>,
    connection: Option<Connection>,
}

impl Producer {
    pub async fn new(mut client: Client, acks: Acks) -> Result<Self, Violation> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let (id, epoch) = loop {
            let response = client.ask(&request).await;
            match ResponseError::try_from_code(response.error_code) {
                None => break (ProducerId(response.producer_id.0), response.producer_epoch),
                Some(error) => client.bear(error, "InitProducerId").await?,
            }
        };
        client.ledger().producer_id_given(id)?;
        let (next_sequences, unsettled, in_flight, connection) = Default::default();
        Ok(Self { client, id, epoch, acks, next_sequences, unsettled, in_flight, connection })
    }

    /// Sends random batches to a few partitions, once there is room for another request.
    pub async fn send(&mut self) -> Result<(), Violation> {
        while self.unsettled.len() == MOST_IN_FLIGHT {
            self.await_oldest().await?;
        }
        let partitions = self.client.ledger().partitions();
        let count = self.client.pick(1..=3);
        let chosen: Vec<_> = partitions.choose_multiple(&mut self.client.random, count).collect();
        let batches = chosen.into_iter().map(|&id| (id, self.next_batch(id))).collect();
        self.unsettled.push_back(batches);
        self.transmit().await;
        Ok(())
    }

    /// Waits until each batch is acknowledged, or its topic is gone.
    pub async fn flush(&mut self) -> Result<(), Violation> {
        while !self.unsettled.is_empty() {
            self.await_oldest().await?;
        }
        Ok(())
    }

    fn next_batch(&mut self, partition: PartitionId) -> Bytes {
        let client = &mut self.client;
        let codec = if client.pick(0..8) == 0 { Codec::Lz4 } else { Codec::Uncompressed };
        // Some span several blocks of the disk, so that a write can be torn within them.
        let longest = if client.pick(0..16) == 0 { 6000 } else { 100 };
        let now = Timestamp(client.platform.clock.unix_millis());
        let sequence = self.next_sequences.entry(partition).or_default();
        let mut builder = BatchBuilder::new(codec);
        builder.producer(self.id, self.epoch, *sequence);
        for _ in 0..client.pick(1..=4) {
            let mut value = vec![0; client.pick(0..=longest)];
            client.random.fill_bytes(&mut value);
            builder.push(now, None, Some(&value));
            *sequence += 1;
        }
        let batch = builder.build();
        client.ledger().log(partition).sent(&batch);
        batch
    }

    /// Sends the requests that are not in flight.
    async fn transmit(&mut self) {
        let connection = match &self.connection {
            Some(connection) => connection,
            None => self.connection.insert(self.client.connection().await),
        };
        for batches in self.unsettled.range(self.in_flight.len()..) {
            self.in_flight.push_back(connection.send(&request(self.acks, batches)).boxed());
        }
    }

    /// Settles the oldest request, or else arranges for it and all later ones to be sent again.
    async fn await_oldest(&mut self) -> Result<(), Violation> {
        self.transmit().await;
        match answered(self.in_flight.pop_front().expect("it was just sent").await) {
            Some(response) => self.settle(response).await?,
            None => self.client.back_off().await,
        }
        if self.unsettled.pop_front_if(|batches| batches.is_empty()).is_none() {
            self.in_flight.clear();
            self.connection = None;
        }
        Ok(())
    }

    async fn settle(&mut self, response: ProduceResponse) -> Result<(), Violation> {
        let batches = &mut self.unsettled[0];
        for results in response.responses {
            let topic = TopicId(results.topic_id);
            for result in results.partition_responses {
                let partition = PartitionId { topic, index: result.index.cast_unsigned() };
                match ResponseError::try_from_code(result.error_code) {
                    None => {
                        let offset = Offset::from_wire(result.base_offset).expect("an offset");
                        let mut ledger = self.client.ledger();
                        ledger.log(partition).acknowledged(&batches[&partition], offset)?;
                    }
                    Some(ResponseError::UnknownTopicId) => {
                        self.client.ledger().found_missing(topic)?;
                    }
                    // Every earlier batch has been acknowledged.
                    Some(ResponseError::OutOfOrderSequenceNumber) => {
                        let detail = format!("{partition} lacks batches of {:?}", self.id);
                        return Invariant::AcknowledgedRecordsStay.broken(detail);
                    }
                    Some(error) => {
                        self.client.bear(error, "Produce").await?;
                        continue;
                    }
                }
                batches.remove(&partition);
            }
        }
        Ok(())
    }
}

fn request(acks: Acks, batches: &BTreeMap<PartitionId, Bytes>) -> ProduceRequest {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (partition, batch) in batches {
        let data = PartitionProduceData::default().with_index(partition.index.cast_signed());
        topics.entry(partition.topic).or_default().push(data.with_records(Some(batch.clone())));
    }
    let topics = topics.into_iter().map(|(topic, partitions)| {
        TopicProduceData::default().with_topic_id(topic.0).with_partition_data(partitions)
    });
    let request = ProduceRequest::default().with_acks(acks as i16).with_timeout_ms(1000);
    request.with_topic_data(topics.collect())
}
